package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
)

const maxConnectPause = 15 * time.Second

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

// awaitAccess asks what the Role allows until that is enough. It is false if ctx ends first.
func (e *executor) awaitAccess(ctx context.Context) bool {
	pauses := wait.Backoff{Duration: time.Second, Factor: 2, Cap: maxConnectPause, Steps: math.MaxInt}
	for {
		var err error
		if e.access, err = e.checkAccess(ctx); err == nil {
			return true
		}
		e.health.set(err)
		if !latch.Sleep(ctx, pauses.Step()) {
			return false
		}
	}
}

func (e *executor) askAccess(ctx context.Context) (rbac.Access, error) {
	ctx, stop := context.WithTimeout(ctx, replicas.BeatTimeout)
	defer stop()
	access, err := rbac.Ask(ctx, e.runner, e.client.Refused)
	return access, e.unreachable(err)
}

func (e *executor) checkAccess(ctx context.Context) (rbac.Access, error) {
	access, err := e.askAccess(ctx)
	// Jobs that choose their namespace or bring their token may have rights that we cannot see.
	if elsewhere := e.settings.NamespaceOverwriteAllowed != "" || e.settings.BearerTokenOverwriteAllowed; err != nil || elsewhere {
		return access, err
	}
	return access, access.Lack(rbac.RunJobs)
}

func (e *executor) keepBeating(ctx context.Context, replica replicas.Replica) {
	for latch.Sleep(ctx, replicas.UntilNextBeat(time.Now())) {
		problem := e.beat(ctx, replica)
		if problem == nil && e.health.doubted.Swap(false) {
			_, problem = e.checkAccess(ctx)
			e.health.doubted.Store(problem != nil)
		}
		e.health.set(problem)
	}
}

// beat also proves that the API server answers.
func (e *executor) beat(ctx context.Context, replica replicas.Replica) error {
	ctx, stop := context.WithTimeout(ctx, replicas.BeatTimeout)
	defer stop()
	if e.heartbeat != nil {
		if err := e.heartbeat.Beat(ctx); err != nil {
			return e.unreachable(err)
		}
	}
	return e.unreachable(replica.Group.Probe(ctx, replica, e.client.Ping))
}

func (e *executor) unreachable(err error) error {
	if err == nil {
		return nil
	}
	if podstatus.Delay(err).Cause != podstatus.APIServer {
		return fmt.Errorf("the cluster at %s refuses the runner in namespace %s: %w", e.client.Host(), e.home, err)
	}
	return fmt.Errorf("cannot reach the cluster at %s; check its address and the runner's credentials: %w", e.client.Host(), err)
}
