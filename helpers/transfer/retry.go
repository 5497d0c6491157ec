package transfer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 500 * time.Millisecond
	longestPause = 15 * time.Second
)

// Retry repeats try, with growing pauses, while its errors are of a kind that
// passes. It gives up once patience has gone by since the first of them.
func (c *Client) Retry(ctx context.Context, patience time.Duration, try func() error) error {
	var giveUp time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try()
		switch {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil || !transient(err):
			return err
		case giveUp.IsZero():
			giveUp = time.Now().Add(patience)
		}
		// Jitter keeps the jobs that an outage held up from all coming back at once.
		wait := pause - rand.N(pause/4)
		if e, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, e.retryAfter)
		}
		if wait > time.Until(giveUp) {
			return err
		}
		c.log.Warnf("%v. Trying again in %s", err, wait.Round(100*time.Millisecond))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return fmt.Errorf("%w (the last try: %w)", context.Cause(ctx), err)
		}
	}
}
