package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/latch"
)

// Retry repeats try, with growing pauses, while its errors are of a kind that
// passes. It gives up once patience has gone by since the first of them.
func (c *Client) Retry(ctx context.Context, patience time.Duration, try func() error) error {
	var giveUp time.Time
	// The jitter keeps the jobs that an outage held up from all coming back at once.
	// With it, the longest pause is 15 s.
	pauses := backoff.ExponentialBackOff{InitialInterval: 400 * time.Millisecond, Multiplier: 2, MaxInterval: 12 * time.Second, RandomizationFactor: 0.25}
	for {
		err := try()
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil || !transient(err):
			return err
		case giveUp.IsZero():
			giveUp = time.Now().Add(patience)
		}
		wait := pauses.NextBackOff()
		if e, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, e.retryAfter)
		}
		if wait > time.Until(giveUp) {
			return err
		}
		c.log.Warnf("%v. Trying again in %s", err, wait.Round(100*time.Millisecond))
		if !latch.Sleep(ctx, wait) {
			return fmt.Errorf("%w (the last try: %w)", context.Cause(ctx), err)
		}
	}
}
