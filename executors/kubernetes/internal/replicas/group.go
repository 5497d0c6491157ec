package replicas

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// Group is what the entries of one process share in one namespace, so that forty
// idle ones cost the API server no more than one.
type Group struct {
	leases cached[[]metav1.ObjectMeta]
	ping   cached[struct{}]

	mu    sync.Mutex
	first string
	// open has the runner of each holder that still takes jobs over.
	open map[string]string
}

// NewGroup takes the maker of locks that its replicas have.
func NewGroup(newLock func() sync.Locker) *Group {
	g := &Group{open: map[string]string{}}
	g.leases.lock, g.ping.lock = newLock(), newLock()
	return g
}

func (g *Group) join(r Replica) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open[r.Holder] = r.Runner
}

func (g *Group) leave(holder string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, holder)
	if g.first == holder {
		g.first = ""
	}
}

// runners are named in each of the group's heartbeats, since most idle entries have none of their own.
func (g *Group) runners() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(g.open)))
}

// keepsHeartbeat picks the one entry whose heartbeat stays while it is idle. Most processes have
// no other, and so a job's record is their first write after GitLab's hand-out.
func (g *Group) keepsHeartbeat(holder string, wanted bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wanted && g.first == "" {
		g.first = holder
	}
	return g.first == holder
}

// Probe shows whether the API server answers. Where Leases are listed anyway, it costs no call.
func (g *Group) Probe(ctx context.Context, r Replica, ping func(context.Context) error) (err error) {
	if r.Kind == cluster.Leases {
		_, err = g.listLeases(ctx, r)
	} else {
		_, err = g.ping.get(ctx, r.Now, func(ctx context.Context) (struct{}, error) { return struct{}{}, ping(ctx) })
	}
	return err
}

// listLeases returns the heartbeats of all runners.
func (g *Group) listLeases(ctx context.Context, r Replica) ([]metav1.ObjectMeta, error) {
	return g.leases.get(ctx, r.Now, func(ctx context.Context) ([]metav1.ObjectMeta, error) {
		return r.API.List(ctx, cluster.Leases, r.Home, runnerLabel)
	})
}

// UntilNextBeat makes all entries act at the same moment, when they can share an answer.
func UntilNextBeat(now time.Time) time.Duration { return now.Truncate(Interval).Add(Interval).Sub(now) }

// cached is an answer that serves all who ask within half an Interval.
type cached[T []metav1.ObjectMeta | struct{}] struct {
	lock  sync.Locker
	asked time.Time
	value T
	err   error
}

func (c *cached[T]) get(ctx context.Context, now func() time.Time, call func(context.Context) (T, error)) (T, error) {
	wanted := now()
	c.lock.Lock()
	defer c.lock.Unlock()
	if wanted.Sub(c.asked) < Interval/2 {
		return c.value, c.err
	}
	// One entry's stop must not become the answer for the others.
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), BeatTimeout)
	defer stop()
	c.asked = now()
	c.value, c.err = call(ctx)
	return c.value, c.err
}
