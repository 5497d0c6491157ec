package rotation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// The parts of a token's life after which it is replaced.
const (
	due        = 0.75
	lastChance = 0.95 // if the next start might not find the new one
)

// longestSleep lets the schedule follow a clock that was set, or a host that slept.
const longestSleep = 10 * time.Minute

// Run replaces tokens as they fall due, until the context ends, and calls reload
// after each. Wait for it to return: it never drops a token that is on its way.
func (r *Rotator) Run(ctx context.Context, reload func()) {
	notBefore := map[string]time.Time{}
	looked := map[string]time.Time{}
	for ctx.Err() == nil {
		sleep := longestSleep
		r.storeReplacements(ctx)
		for _, runner := range r.current() {
			// Another machine's GitLab Runner may be using the token of an entry that is not served here.
			if runner.CheckExecutor() != nil || r.wasReplaced(runner) {
				continue
			}
			r.moveToConfig(runner)
			if interval := r.lookInterval(runner); interval > 0 {
				if time.Since(looked[runner.Token]) >= interval {
					if looked[runner.Token] = time.Now(); r.useSuccessor(ctx, runner) {
						reload()
						continue
					}
				}
				sleep = min(sleep, time.Until(looked[runner.Token].Add(interval)))
			}
			if !expires(runner) {
				continue
			}
			next := later(after(runner, due), notBefore[runner.Token])
			if !time.Now().Before(next) {
				next = time.Now().Add(pause(runner.TokenExpiresAt))
				if token, ok := r.attempt(ctx, runner); ok {
					// A clock that is far off would make the new token due at once.
					notBefore[token.Value] = time.Now().Add(pause(token.ExpiresAt))
					reload()
				}
				notBefore[runner.Token] = next
			}
			sleep = min(sleep, time.Until(next))
		}
		if r.inPod && !r.allStored() {
			sleep = min(sleep, storeInterval)
		}
		select {
		case <-ctx.Done():
		case <-r.changed:
		case <-time.After(sleep):
		}
	}
}

func (r *Rotator) current() []*config.Runner {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.runners)
}

// wasReplaced holds for an entry that shares its token with one that was just dealt with.
func (r *Rotator) wasReplaced(runner *config.Runner) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, replaced := r.newest[runner.Token]
	return replaced
}

// moveToConfig moves a token from its fallback file to a config that can be written again.
func (r *Rotator) moveToConfig(runner *config.Runner) {
	token := config.Token{Value: runner.Token, ObtainedAt: runner.TokenObtainedAt, ExpiresAt: runner.TokenExpiresAt}
	if written := r.Written(runner); written != runner.Token && r.save(written, token) == nil {
		r.log.WithField("runner", runner.ShortToken()).Infof("The runner's token is now in %s", r.path)
	}
}

func (r *Rotator) attempt(ctx context.Context, runner *config.Runner) (config.Token, bool) {
	log := r.log.WithField("runner", runner.ShortToken())
	expiry := runner.TokenExpiresAt.Format(time.RFC3339)
	if runner.Flags().On(featureflags.DisableAutomaticTokenRotation) {
		log.Warnf("The runner's token expires at %s, and %s is on: run 'gitlab-runner reset-token'", expiry, featureflags.DisableAutomaticTokenRotation)
		return config.Token{}, false
	}
	err := r.claimToken(ctx, runner)
	if errors.Is(err, errClaimed) {
		r.Suspect(runner.Token)
		return config.Token{}, false
	}
	if err != nil && !r.inPod {
		err = config.CheckWritable(r.path)
	}
	if err != nil && time.Now().Before(after(runner, lastChance)) {
		log.Warnf("The runner's token expires at %s, and is not replaced yet because the next start would not find the new one: %v", expiry, err)
		return config.Token{}, false
	}
	token, err := r.Rotate(ctx, runner)
	switch {
	case err != nil && !errors.Is(err, ErrNotSaved):
		log.Errorf("The runner's token expires at %s, and could not be replaced: %v", expiry, err)
		return config.Token{}, false
	case r.allStored():
		log.Info("The runner's token was replaced. The cluster keeps the new one for the next start")
	case err != nil:
		log.Errorf("The runner's token was replaced, but %v", err)
	default:
		log.Infof("The runner's token was replaced in %s. Update any Secret that holds the old one", r.path)
	}
	return token, true
}

func expires(runner *config.Runner) bool {
	return runner.Token != "" && runner.TokenExpiresAt.Year() > 1
}

// after returns when a part of the token's life has passed. A token of unknown
// age is taken to live for a day.
func after(runner *config.Runner, part float64) time.Time {
	life := 24 * time.Hour
	if runner.TokenObtainedAt.Year() > 1 {
		life = max(runner.TokenExpiresAt.Sub(runner.TokenObtainedAt), 0)
	}
	return runner.TokenExpiresAt.Add(-time.Duration(float64(life) * (1 - part)))
}

// pause is the time between attempts, which leaves room for several more before the expiry.
func pause(expiry time.Time) time.Duration {
	if left := time.Until(expiry); left > 0 {
		return min(max(left/10, time.Second), time.Hour)
	}
	return time.Hour
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
