package replicas

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// quietPoll is how often Secrets are listed while nothing points to another replica.
const quietPoll = 30 * time.Second

// A peer is unproven until its heartbeat either changes or has been silent for too long.
type state int

const (
	unproven state = iota
	alive
	dead
)

// peer is another replica.
type peer struct {
	holder     string
	kind       cluster.Kind
	namespaces []string
	state      state

	version string
	// Silence counts only while we can see: after an outage of the API server,
	// or a freeze of our own, every heartbeat is old.
	since time.Time
	looks int
}

// next takes a heartbeat from a list that was asked for and answered at these times.
func (p peer) next(kind cluster.Kind, seen metav1.ObjectMeta, asked, answered time.Time) peer {
	if seen.ResourceVersion != p.version {
		state := alive
		if p.version == "" {
			state = unproven
		}
		p = peer{
			holder: seen.Labels[pod.HolderLabel], kind: kind, namespaces: strings.Fields(seen.Annotations[namespacesAnnotation]),
			state: state, version: seen.ResourceVersion, since: answered,
		}
	}
	p.looks++
	// Half an interval of slack, so that jitter does not cost a whole one.
	silent := p.looks > int(silence/Interval) && asked.Sub(p.since) >= silence-Interval/2
	if silent || seen.Annotations[leftAnnotation] != "" {
		p.state = dead
	}
	return p
}

// peers are the other replicas that have a heartbeat of either kind: Roles change while replicas run.
type peers struct {
	replica       Replica
	known         []peer
	listedSecrets time.Time
	// vanished are the namespaces of heartbeats that have gone since the last sweep. A replica that
	// cannot read a dead one's jobs may have deleted its heartbeat all the same.
	vanished []string
}

func (ps *peers) find(holder string) (peer, bool) {
	for _, p := range ps.known {
		if p.holder == holder {
			return p, true
		}
	}
	return peer{}, false
}

func (ps *peers) of(wanted func(peer) bool) (found []peer) {
	for _, p := range ps.known {
		if wanted(p) {
			found = append(found, p)
		}
	}
	return found
}

// glance lists only the kinds of which a heartbeat is likely. hinted means that another replica has pods.
func (ps *peers) glance(ctx context.Context, hinted func() bool) error {
	r := ps.replica
	return ps.look(func(kind cluster.Kind) ([]metav1.ObjectMeta, error) {
		switch {
		case kind == cluster.Leases && r.Kind == cluster.Leases:
			return r.Group.listLeases(ctx, r)
		case len(ps.of(func(p peer) bool { return p.kind == kind })) > 0,
			kind == r.Kind && (r.Now().Sub(ps.listedSecrets) >= quietPoll || hinted()):
			return ps.list(ctx, kind)
		}
		return nil, nil
	})
}

// survey finds every heartbeat that exists when it is called.
func (ps *peers) survey(ctx context.Context) error {
	return ps.look(func(kind cluster.Kind) ([]metav1.ObjectMeta, error) { return ps.list(ctx, kind) })
}

func (ps *peers) list(ctx context.Context, kind cluster.Kind) ([]metav1.ObjectMeta, error) {
	r := ps.replica
	found, err := r.API.List(ctx, kind, r.Home, runnerLabel+"="+r.Runner)
	if kind != r.Kind && apierrors.IsForbidden(err) {
		return nil, nil
	}
	if kind == cluster.Secrets && err == nil {
		ps.listedSecrets = r.Now()
	}
	return found, err
}

func (ps *peers) look(list func(cluster.Kind) ([]metav1.ObjectMeta, error)) error {
	r := ps.replica
	var known []peer
	for _, kind := range []cluster.Kind{cluster.Leases, cluster.Secrets} {
		asked := r.Now()
		heartbeats, err := list(kind)
		if err != nil {
			for i, p := range ps.known {
				ps.known[i] = peer{holder: p.holder, kind: p.kind, namespaces: p.namespaces}
			}
			return err
		}
		for _, heartbeat := range heartbeats {
			if holder := heartbeat.Labels[pod.HolderLabel]; holder != r.Holder && heartbeat.Labels[runnerLabel] == r.Runner {
				last, _ := ps.find(holder)
				known = append(known, last.next(kind, heartbeat, asked, r.Now()))
			}
		}
	}
	for _, last := range ps.known {
		if !slices.ContainsFunc(known, func(p peer) bool { return p.holder == last.holder }) {
			ps.vanished = append(ps.vanished, last.namespaces...)
		}
	}
	ps.known = known
	return nil
}

// deleteHeartbeat removes a dead peer's heartbeat, unless it has beaten again.
func (ps *peers) deleteHeartbeat(ctx context.Context, p peer) error {
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &p.version}}
	err := ps.replica.API.Delete(ctx, p.kind, ps.replica.Home, heartbeatName(p.holder), unchanged)
	if err == nil {
		ps.known = ps.of(func(other peer) bool { return other.holder != p.holder })
	}
	return ignoreChanged(err)
}

func ignoreChanged(err error) error {
	return cluster.Ignore(cluster.Ignore(err, apierrors.IsNotFound), apierrors.IsConflict)
}
