package gitlab

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/runner/internal/retry"
)

var errRetryLimit = errors.New("job_status_final_update_retry_limit is reached")

// caller makes one kind of a job's calls, one at a time. Each kind has its own
// pauses, so that one that fails or hangs holds no other up.
type caller struct {
	trace *Trace
	// route is the calls' path in metrics.
	route      string
	failing    atomic.Bool
	pauses     func() time.Duration
	quietUntil time.Time

	stopLoop context.CancelFunc
	loop     sync.WaitGroup
}

func (t *Trace) newCaller(route string) *caller {
	return &caller{trace: t, route: route, stopLoop: func() {}}
}

// start runs a loop of calls in the background, until stop.
func (c *caller) start(loop func(context.Context)) {
	ctx, stop := context.WithCancel(c.trace.calls)
	c.stopLoop = stop
	c.loop.Go(func() { loop(ctx) })
}

func (c *caller) stop() {
	c.stopLoop()
	c.loop.Wait()
}

func (c *caller) do(ctx context.Context, call call) (answer, error) {
	client := c.trace.client
	if observer := client.options.Observer; observer != nil && c.failing.Load() {
		observer.Retried(c.route, call.method)
	}
	return client.do(ctx, call.withToken("JOB-TOKEN", c.trace.ticket.Token))
}

// step makes a call, and reports whether it was the last that is needed.
type step func(context.Context) (done bool, err error)

// persist repeats a step until it is done, or has failed as often as attempts, if that is set.
// Only GitLab's own refusal or the token's age ends a job: all other faults may pass.
func (c *caller) persist(ctx context.Context, attempts int, next step) error {
	t := c.trace
	var pause time.Duration
	for failed := 0; ; {
		if closed := context.Cause(t.calls); errors.Is(closed, ErrJobClosed) {
			return closed
		}
		if !latch.Sleep(ctx, max(pause, time.Until(c.quietUntil))) {
			return context.Cause(ctx)
		}
		done, err := next(ctx)
		switch {
		case err == nil:
			c.succeeded()
			if pause = 0; done {
				return nil
			}
		case errors.Is(err, ErrJobClosed):
			t.closeJob(err)
			return err
		case ctx.Err() != nil || t.calls.Err() != nil:
			return errors.Join(context.Cause(ctx), context.Cause(t.calls), err)
		case time.Now().After(t.tokenExpiry()):
			err = fmt.Errorf("%w: its token expired while calls to GitLab were failing: %w", ErrJobClosed, err)
			t.closeJob(err)
			return err
		default:
			if failed++; failed == attempts {
				return fmt.Errorf("%w: %w", errRetryLimit, err)
			}
			pause = c.failed(err)
			c.quietUntil = time.Now().Add(RetryAfter(err))
		}
	}
}

// failed returns the pause before the next attempt.
func (c *caller) failed(err error) time.Duration {
	if !c.failing.Swap(true) {
		c.pauses = retry.Pauses()
	}
	c.trace.failures.Failed(err)
	return c.pauses()
}

func (c *caller) succeeded() {
	c.failing.Store(false)
	if t := c.trace; !t.log.failing.Load() && !t.state.failing.Load() {
		t.failures.Succeeded()
	}
}
