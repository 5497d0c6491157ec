package rotation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
)

// suspectTime is how long the store is watched for the successor of a token that may have been replaced.
const suspectTime = 10 * time.Minute

// Successor finds the token that an earlier pod or another replica got in place of the runner's.
// The error says why there may be a later one than it has found.
func (r *Rotator) Successor(ctx context.Context, runner *config.Runner) (_ config.Token, found bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	entries, err := r.store.Read(ctx, runner)
	if err != nil {
		return config.Token{}, false, fmt.Errorf("the Secret of rotated tokens cannot be read: %w", err)
	}
	token, found := lastSuccessor(entries, runner.Token)
	if r.claimedByOther(entries, cmp.Or(token.Value, runner.Token)) {
		err = errClaimed
	}
	return token, found, err
}

// Suspect has Run look for a token's successor, as when GitLab rejects it.
func (r *Rotator) Suspect(token string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspected[token] = time.Now()
	r.wake()
}

// lookInterval is the time between two looks for a successor, or zero for no look.
func (r *Rotator) lookInterval(runner *config.Runner) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case runner.Token != "" && time.Since(r.suspected[runner.Token]) < suspectTime:
		return storeInterval
	case expires(runner):
		return longestSleep
	}
	return 0
}

func (r *Rotator) useSuccessor(ctx context.Context, runner *config.Runner) bool {
	token, found, err := r.Successor(ctx, runner)
	if err != nil {
		r.log.WithError(err).Debug("The cluster may have a newer token")
	}
	if found {
		_ = r.use(runner, token) // The store has it, whatever becomes of the disk.
		r.log.WithField("runner", runner.ShortToken()).Info("Using the token that an earlier pod or another replica got")
	}
	return found
}
