package rotation

import (
	"context"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
)

// suspectTime is how long the store is watched for the successor of a token that may have been replaced.
const suspectTime = 10 * time.Minute

// Successor finds the token that an earlier pod or another replica got in place of the runner's.
func (r *Rotator) Successor(ctx context.Context, runner *config.Runner) (config.Token, bool) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	entries, err := r.store.Read(ctx, runner)
	if err != nil {
		r.log.WithError(err).Debug("Cannot look for a newer token in the cluster")
	}
	return lastSuccessor(entries, runner.Token)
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
	token, found := r.Successor(ctx, runner)
	if found {
		_ = r.use(runner, token) // The store has it, whatever becomes of the disk.
		r.log.WithField("runner", runner.ShortToken()).Info("Using the token that an earlier pod or another replica got")
	}
	return found
}
