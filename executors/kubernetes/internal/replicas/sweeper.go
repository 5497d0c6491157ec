package replicas

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Sweeps that nothing calls for come secondSweep after one that dealt with trouble, and then ever less
// often, up to idleSweep: a write that got no answer can still take effect after it was looked for.
const (
	secondSweep = 15 * time.Second
	idleSweep   = 10 * time.Minute
)

// Hooks connect a Sweeper to its executor.
type Hooks struct {
	// Adopt takes jobs over. After an error, the sweep is made again.
	Adopt func(ctx context.Context, orphans []jobstore.Entry) error
	// OthersHavePods costs no call.
	OthersHavePods func() bool
	Reaped         func(kind cluster.Kind, name types.NamespacedName)
	// Failed hears of what went wrong with one job or namespace, which holds up no other.
	Failed func(error)
}

// Sweeper watches the other replicas, has the jobs that nobody holds adopted, and
// deletes what belongs to no job. It is for one goroutine.
type Sweeper struct {
	heartbeat *Heartbeat
	hooks     Hooks
	// kinds are those that the Role lets it list, and grace is that of the pods that it deletes.
	kinds []cluster.Kind
	grace int64
	peers peers

	due, lastTrouble time.Time
	failing          bool
	pauses           wait.Backoff
	// handled holds the heartbeats of the dead that the last sweep knew of, by version.
	handled map[string]bool
	swept   bool
}

// NewSweeper returns one whose first Step sweeps.
func NewSweeper(heartbeat *Heartbeat, listPods bool, graceSeconds int64, hooks Hooks) *Sweeper {
	s := &Sweeper{heartbeat: heartbeat, hooks: hooks, kinds: []cluster.Kind{cluster.Secrets}, grace: graceSeconds, peers: peers{replica: heartbeat.replica}}
	if listPods {
		s.kinds = []cluster.Kind{cluster.Pods, cluster.Secrets}
	}
	return s
}

// Step is called every Interval. settled means that the jobs which other replicas
// had at start-up are accounted for: those of a dead one count against our limits.
func (s *Sweeper) Step(ctx context.Context) (settled bool, err error) {
	own := s.heartbeat.duties()
	var gone []peer
	if !own.draining {
		if err := s.peers.glance(ctx, s.hooks.OthersHavePods); err != nil {
			return false, err
		}
		gone = s.peers.of(func(p peer) bool { return p.state == dead })
		for _, namespace := range s.peers.vanished {
			s.heartbeat.Hold(types.NamespacedName{Namespace: namespace})(false) // which has it swept
		}
		s.peers.vanished, own = nil, s.heartbeat.duties()
	}
	newlyDead := slices.ContainsFunc(gone, func(p peer) bool { return !s.handled[p.version] })
	timeHasCome := !s.heartbeat.replica.Now().Before(s.due)
	if newlyDead || timeHasCome && !own.draining || len(own.unswept) > 0 && (timeHasCome || !s.failing) {
		if err := s.sweep(ctx, own, gone); err != nil {
			return false, err
		}
	}
	// A peer that died during the sweep has its turn at the next step.
	unsure := s.peers.of(func(p peer) bool {
		return len(p.namespaces) > 0 && (p.state == unproven || p.state == dead && !s.handled[p.version])
	})
	return s.swept && len(unsure) == 0, nil
}

// sweep returns an error only if the configured namespace cannot be listed.
func (s *Sweeper) sweep(ctx context.Context, own duties, gone []peer) error {
	r := s.heartbeat.replica
	namespaces := slices.AppendSeq(own.visited, maps.Keys(own.unswept))
	for _, p := range gone {
		namespaces = append(namespaces, p.namespaces...)
	}
	slices.Sort(namespaces)
	namespaces = slices.DeleteFunc(slices.Compact(namespaces), func(namespace string) bool { return namespace == r.Home })

	// A record is older than the objects that it names, so the records are listed last.
	var objects []object
	var errs []error
	for _, namespace := range namespaces {
		listed, err := s.list(ctx, namespace)
		objects, errs = append(objects, listed...), append(errs, cluster.Ignore(err, apierrors.IsForbidden))
	}
	listed, err := s.list(ctx, r.Home)
	if err != nil {
		return err
	}
	// A holder's heartbeat is older than its objects, so this survey knows them all.
	if err := s.peers.survey(ctx); err != nil {
		return err
	}
	found := sortOut(append(objects, listed...), func(name types.NamespacedName, holder string) bool {
		if holder == r.Holder {
			return !s.heartbeat.Holds(name)
		}
		p, beats := s.peers.find(holder)
		return !own.draining && (!beats || p.state == dead)
	}, r.Now())

	errs = append(errs, s.hooks.Adopt(ctx, found.orphans))
	for _, leftover := range found.leftovers {
		errs = append(errs, s.reap(ctx, leftover))
	}
	s.handled, s.swept = map[string]bool{}, true
	for _, p := range gone {
		s.handled[p.version] = true
		// A heartbeat owns its holder's records and lists their namespaces, so it goes last.
		if now, _ := s.peers.find(p.holder); now.state == dead && errors.Join(errs...) == nil && !found.undecided {
			errs = append(errs, s.peers.deleteHeartbeat(ctx, p))
		}
	}
	if len(gone) > 0 || len(own.unswept) > 0 || s.failing {
		s.lastTrouble = r.Now()
	}
	s.schedule(errors.Join(errs...), found.undecided)
	if !s.failing {
		s.heartbeat.swept(own)
	}
	return nil
}

func (s *Sweeper) schedule(err error, undecided bool) {
	now := s.heartbeat.replica.Now()
	if err != nil {
		s.hooks.Failed(err)
	}
	if !s.failing {
		s.pauses = wait.Backoff{Duration: Interval / 2, Factor: 2, Cap: time.Minute, Steps: math.MaxInt}
	}
	if s.failing = err != nil || undecided; s.failing {
		s.due = now.Add(s.pauses.Step())
	} else {
		s.due = now.Add(min(max(now.Sub(s.lastTrouble), secondSweep), idleSweep))
	}
}

// list returns nothing unless it has all: without its Secret, a pod would look like a leftover.
func (s *Sweeper) list(ctx context.Context, namespace string) (objects []object, err error) {
	r := s.heartbeat.replica
	for _, kind := range s.kinds {
		listed, err := r.API.List(ctx, kind, namespace, pod.RunnerLabel+"="+r.Runner)
		if err != nil {
			return nil, err
		}
		for _, meta := range listed {
			// The same runner may be configured with another namespace too, whose records we do not see.
			if home, known := meta.Annotations[pod.HomeAnnotation]; !known || home == r.Home {
				objects = append(objects, object{kind, meta})
			}
		}
	}
	return objects, nil
}

// reap leaves an object that has changed, as a warm pod does when it is claimed, to the next sweep.
func (s *Sweeper) reap(ctx context.Context, o object) error {
	err := s.heartbeat.replica.API.Delete(ctx, o.kind, o.meta.Namespace, o.meta.Name, metav1.DeleteOptions{
		GracePeriodSeconds: &s.grace, Preconditions: &metav1.Preconditions{ResourceVersion: &o.meta.ResourceVersion},
	})
	if err == nil {
		s.hooks.Reaped(o.kind, jobstore.NameOf(o.meta))
	}
	return cluster.Ignore(cluster.Ignore(err, apierrors.IsNotFound), apierrors.IsForbidden)
}
