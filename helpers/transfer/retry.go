package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/latch"
)

// minTries are made however long each takes to fail.
const minTries = 4

// Retry repeats try, with growing pauses, while its errors are of a kind that passes. It gives up
// once pauses, silence and refused tries have used up patience. A try that gets further than any
// before it starts the count anew.
func (c *Client) Retry(ctx context.Context, patience time.Duration, try func() error) error {
	// The jitter keeps the jobs that an outage held up from all coming back at once.
	// With it, the longest pause is 15 s.
	pauses := backoff.ExponentialBackOff{InitialInterval: 400 * time.Millisecond, Multiplier: 2, MaxInterval: 12 * time.Second, RandomizationFactor: 0.25}
	var furthest int64
	var lost time.Duration
	for tries := 1; ; tries++ {
		idleSince, before := time.Now(), c.Moved()
		err := try()
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil || !MayPass(err):
			return err
		}
		var asked time.Duration
		if e, ok := errors.AsType[againError](err); ok {
			asked = e.after
		}
		if e, ok := errors.AsType[*StatusError](err); ok {
			asked = max(asked, e.retryAfter)
		} else if moved := c.Moved() - before; moved > 0 {
			if idleSince = *c.lastMoved.Load(); moved > furthest+furthest/100 {
				furthest, lost, tries = moved, 0, 1
				pauses.Reset()
			}
		}
		wait := max(pauses.NextBackOff(), asked)
		if lost += time.Since(idleSince) + wait; lost > patience && (tries >= minTries || asked > patience) {
			return err
		}
		c.log.Warnf("%v. Trying again in %s", err, wait.Round(100*time.Millisecond))
		if !latch.Sleep(ctx, wait) {
			return fmt.Errorf("%w (the last try: %w)", context.Cause(ctx), err)
		}
	}
}
