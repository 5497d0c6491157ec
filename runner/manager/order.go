package manager

import (
	"context"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors"
)

const orderTimeout = 10 * time.Second

// followOrders does what `gitlab-runner drain` asks, until the runner is retired.
func (r *runner) followOrders() {
	// All entries look at the same moment, when they can share an answer.
	for latch.Sleep(r.pollCtx, time.Until(time.Now().Truncate(executors.OrderInterval).Add(executors.OrderInterval))) {
		if err := r.obeyOrder(); err != nil {
			r.log.WithError(err).Debug("Cannot tell whether the runner is drained")
		}
	}
}

// obeyOrder treats the start or end of a drain like a change of the entry. That withdraws
// the open requests for jobs, and removes or fills the warm pool.
func (r *runner) obeyOrder() error {
	order, err := r.readOrder(orderTimeout)
	switch {
	case err != nil:
		return err
	case order == executors.Stop:
		r.log.Warn("Stopped by 'gitlab-runner drain --uninstall': this runner takes no jobs until its next start")
		r.retire()
	case (order != executors.TakeJobs) != r.drained.Load():
		r.manager.restart(r)
	}
	return nil
}

func (r *runner) readOrder(timeout time.Duration) (executors.Order, error) {
	ctx, cancel := context.WithTimeout(r.pollCtx, timeout)
	defer cancel()
	// A drain that cannot ask GitLab for the runner's id names it by its token.
	byToken, release := Identity(r.entry.URL, 0, r.entry.Token), r.manager.options.Release
	return r.manager.options.ReadOrder(ctx, &r.entry.Kubernetes,
		r.identity, byToken, executors.InRelease(r.identity, release), executors.InRelease(byToken, release))
}
