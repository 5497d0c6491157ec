package manager

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// tokenHealth pauses a runner whose token GitLab keeps rejecting. No other fault
// counts: an outage must not keep the runner from jobs for an hour after it.
type tokenHealth struct {
	mu         sync.Mutex
	rejections int
	// resting is done when the pause is over, and nil before the first pause.
	resting context.Context
	endRest context.CancelFunc
}

// noteAnswer takes note of how a call under the runner's token went, and returns the pause that it calls for.
func (r *runner) noteAnswer(err error) time.Duration {
	h := &r.token
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.rejections = 0
		r.gitlabFaults.Succeeded()
		return 0
	}
	pause := max(r.gitlabFaults.Failed(err), gitlab.RetryAfter(err), r.checkInterval())
	if !errors.Is(err, gitlab.ErrRejected) {
		return pause
	}
	if h.rejections++; h.rejections < r.entry.EffectiveUnhealthyRequestsLimit() {
		return pause
	}
	interval := r.entry.EffectiveUnhealthyInterval()
	r.log.Errorf("Asking for no jobs for %s, or until the config is reloaded, because the token was rejected %d times in a row", interval, h.rejections)
	r.metrics.TokenPaused()
	h.rejections = 0
	h.resting, h.endRest = context.WithTimeout(r.pollCtx, interval)
	return 0
}

// wait lasts for the pause, and then for the rest if there is one. It reports whether ctx is still alive.
func (h *tokenHealth) wait(ctx context.Context, pause time.Duration) bool {
	latch.Sleep(ctx, pause)
	h.mu.Lock()
	resting := h.resting
	h.mu.Unlock()
	if resting != nil {
		select {
		case <-resting.Done():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (h *tokenHealth) pardon() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rejections = 0
	if h.endRest != nil {
		h.endRest()
	}
}
