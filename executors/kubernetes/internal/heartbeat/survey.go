package heartbeat

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// State is what is known of a replica.
type State int

// A replica is Unproven until its heartbeat either changes or has been silent for too long.
const (
	Unproven State = iota
	Alive
	Dead
)

// Peer is another replica.
type Peer struct {
	Holder     string
	Namespaces []string
	State      State

	version string
	// Silence counts only while we can see: after an outage of the API server,
	// or a freeze of our own, every heartbeat is old.
	since   time.Time
	surveys int
}

// Surveyor keeps track of the other replicas. It is for one goroutine.
type Surveyor struct {
	heart *Heart
	peers map[string]Peer
}

// Surveyor returns a Surveyor that has seen nothing yet.
func (h *Heart) Surveyor() *Surveyor { return &Surveyor{heart: h} }

// Survey returns the other replicas that have a heartbeat, by holder.
func (s *Surveyor) Survey(ctx context.Context) (map[string]Peer, error) {
	list, err := s.heart.store.objects.List(ctx, metav1.ListOptions{LabelSelector: runnerLabel + "=" + s.heart.runner})
	if err != nil {
		s.peers = nil
		return nil, err
	}
	peers := map[string]Peer{}
	for _, object := range list.Items {
		if holder := object.Labels[HolderLabel]; holder != s.heart.holder {
			peers[holder] = s.peers[holder].next(object.ObjectMeta, time.Now())
		}
	}
	s.peers = peers
	return peers, nil
}

func (p Peer) next(seen metav1.ObjectMeta, now time.Time) Peer {
	if seen.ResourceVersion != p.version {
		state := Alive
		if p.version == "" {
			state = Unproven
		}
		p = Peer{
			Holder: seen.Labels[HolderLabel], Namespaces: strings.Fields(seen.Annotations[namespacesAnnotation]),
			State: state, version: seen.ResourceVersion, since: now,
		}
	}
	p.surveys++
	// Half an interval of slack, so that jitter does not cost a whole one.
	silent := p.surveys > int(silence/Interval) && now.Sub(p.since) >= silence-Interval/2
	if silent || seen.Annotations[leftAnnotation] != "" {
		p.State = Dead
	}
	return p
}

// Bury deletes a dead replica's heartbeat, unless it has beaten again.
func (s *Surveyor) Bury(ctx context.Context, peer Peer) error {
	return s.heart.store.remove(ctx, objectName(peer.Holder),
		metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &peer.version}})
}
