package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/heartbeat"
)

const (
	beatTimeout     = 10 * time.Second
	maxConnectPause = 15 * time.Second
)

// health is whether new jobs should be taken.
type health struct {
	// doubted asks for a new look at the Role, after it refused a job something.
	doubted atomic.Bool

	mu      sync.Mutex
	problem error
	settled bool // the jobs that were there at start-up are accounted for
	// unsettled is why they are not, if that is more than a matter of time.
	unsettled error
	changed   chan struct{}
}

func newHealth() *health { return &health{changed: make(chan struct{})} }

func (h *health) set(problem error) { h.update(func() { h.problem = problem }) }

func (h *health) settle() { h.update(func() { h.settled, h.unsettled = true, nil }) }

func (h *health) setUnsettled(why error) {
	h.update(func() {
		if !h.settled {
			h.unsettled = why
		}
	})
}

func (h *health) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *health) await(ctx context.Context) error {
	for {
		h.mu.Lock()
		problem, settled, changed := cmp.Or(h.problem, h.unsettled), h.settled, h.changed
		h.mu.Unlock()
		if problem != nil || settled {
			return problem
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tend connects, starts what the Role allows, and keeps checking on the cluster.
// Adoption and the warm pool end with hiring, the rest with life.
func (e *executor) tend(life, hiring context.Context) {
	var ok bool
	if e.access, ok = e.awaitAccess(life); !ok {
		return
	}
	e.equip()
	close(e.connected)
	e.health.set(nil)

	if e.tracker != nil {
		e.background.Go(func() { e.tracker.Run(life) })
	}
	if e.pool != nil {
		e.background.Go(func() { e.pool.run(hiring) })
	}
	e.health.set(e.beat(life))
	e.background.Go(func() {
		defer e.health.settle()
		if e.heart != nil {
			e.watchPeers(hiring)
		}
	})
	for sleep(life, heartbeat.Interval) {
		problem := e.beat(life)
		if problem == nil && e.health.doubted.Swap(false) {
			_, problem = e.checkAccess(life)
			e.health.doubted.Store(problem != nil)
		}
		e.health.set(problem)
	}
}

func (e *executor) awaitAccess(ctx context.Context) (access, bool) {
	for pause := time.Second; ; pause = min(2*pause, maxConnectPause) {
		a, err := e.checkAccess(ctx)
		if err == nil {
			return a, true
		}
		e.health.set(err)
		if !sleep(ctx, pause) {
			return access{}, false
		}
	}
}

func (e *executor) checkAccess(ctx context.Context) (access, error) {
	a, err := e.askAccess(ctx)
	if err != nil {
		return a, e.unreachable(err)
	}
	// Jobs that choose their namespace or bring their token may have rights that we cannot see.
	elsewhere := e.settings.NamespaceOverwriteAllowed != "" || e.settings.BearerTokenOverwriteAllowed
	if !a.can(runJobs) && !elsewhere {
		return a, e.lack(a, runJobs)
	}
	return a, nil
}

func (e *executor) equip() {
	for _, ability := range e.access.wanted {
		forReplicas := ability == handOver || ability == reapPods || ability == useLeases || ability == keepWarm
		if !e.access.can(ability) && (e.replicated || !forReplicas) {
			e.log.Warnf("Few rights: %v", e.lack(e.access, ability))
		}
	}
	if e.access.can(watchPods) {
		e.tracker = e.client.NewTracker(e.home, e.selector())
	}
	if e.replicated && e.access.can(handOver) {
		store := heartbeat.Secrets(e.client, e.home)
		if e.access.can(useLeases) {
			store = heartbeat.Leases(e.client, e.home)
		}
		e.heart = heartbeat.New(store, e.identity, e.holder)
	}
	if e.replicated && e.access.can(keepWarm) {
		e.pool = newPool(e)
	}
}

// beat also proves that the API server answers.
func (e *executor) beat(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, beatTimeout)
	defer stop()
	if e.heart != nil {
		if err := e.heart.Beat(ctx); err != nil {
			return e.unreachable(err)
		}
		if e.access.can(useLeases) {
			return nil
		}
	}
	return e.unreachable(e.client.Ping(ctx))
}

func (e *executor) unreachable(err error) error {
	if err == nil {
		return nil
	}
	if wait := diagnosis.Delay(err); wait == nil || wait.Cause != diagnosis.APIServer {
		return fmt.Errorf("the cluster at %s refuses the runner in namespace %s: %w", e.client.Host(), e.home, err)
	}
	return fmt.Errorf("cannot reach the cluster at %s; check its address and the runner's credentials: %w", e.client.Host(), err)
}

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
