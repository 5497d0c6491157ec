// Package rotation replaces runner tokens before they expire.
//
// GitLab ends the old token as it hands out the new one, so the new one must
// not be lost. It goes into the config, and into a Store, where a pod with a new
// disk and other replicas find it. A token is replaced on time only if the next
// start would find its successor. Otherwise it is used until it is nearly dead
// anyway. If the config cannot be written, a fallback file takes the new one.
package rotation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
)

// resetTimeout bounds a call that a stop must not cut short.
const resetTimeout = 30 * time.Second

// ErrNotSaved means that GitLab has replaced a token, and the config still has the old one.
var ErrNotSaved = errors.New("the new token is not in the config")

// Reset asks GitLab for a runner's next token.
type Reset func(context.Context, *config.Runner) (config.Token, error)

// Rotator looks after the tokens of one config file. It is safe for concurrent use.
type Rotator struct {
	path  string
	log   logrus.FieldLogger
	reset Reset
	store Store
	// inPod means that the disk may not outlast the process.
	inPod bool
	// holder tells this process's claims from those of other replicas.
	holder   string
	fallback fallbackDirs
	changed  chan struct{}

	mu      sync.Mutex
	runners []*config.Runner
	// written maps each token in use to the one that the config file has in its place.
	written map[string]string
	// newest is, for each token that was replaced, the last of its successors.
	newest map[string]config.Token
	// suspected maps each token that may have been replaced elsewhere to when we last saw a sign of that.
	suspected map[string]time.Time
	// unstored are the rotations that the store has not taken yet, oldest first.
	unstored []replacement
}

// New returns a Rotator for the config at path.
func New(path string, log logrus.FieldLogger, reset Reset, store Store) *Rotator {
	return &Rotator{
		path: path, log: log, reset: reset, fallback: fallbackDirsFor(path), changed: make(chan struct{}, 1),
		store: store, inPod: os.Getenv("KUBERNETES_SERVICE_HOST") != "", holder: rand.Text(),
		written: map[string]string{}, newest: map[string]config.Token{}, suspected: map[string]time.Time{},
	}
}

// Apply puts in the tokens that the file does not have yet, and notes when each
// expires. Call it on each config that was loaded, before its use.
func (r *Rotator) Apply(cfg *config.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runners = nil
	for _, runner := range cfg.Runners {
		written := runner.Token
		token, replaced := r.newest[written]
		if !replaced {
			token, replaced = r.fallback.read(written)
		}
		if replaced {
			runner.Token, runner.TokenObtainedAt, runner.TokenExpiresAt = token.Value, token.ObtainedAt, token.ExpiresAt
		}
		r.written[runner.Token] = written
		r.runners = append(r.runners, new(*runner))
	}
	r.wake()
}

func (r *Rotator) wake() { latch.Signal(r.changed) }

// Written returns the token that stands for a runner in the file.
func (r *Rotator) Written(runner *config.Runner) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.written[runner.Token], runner.Token)
}

// Rotate replaces a runner's token now. With ErrNotSaved, the token is good.
func (r *Rotator) Rotate(ctx context.Context, runner *config.Runner) (config.Token, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resetTimeout)
	defer cancel()
	token, err := r.reset(ctx, runner)
	if err != nil {
		return config.Token{}, err
	}
	err = r.use(runner, token)
	r.mu.Lock()
	r.unstored = append(r.unstored, replacement{runner, token})
	r.mu.Unlock()
	r.storeReplacements(context.WithoutCancel(ctx))
	return token, err
}

// use puts a token in the place of the runner's, in memory and on the disk.
func (r *Rotator) use(runner *config.Runner, token config.Token) error {
	written := r.Written(runner)
	r.remember(runner.Token, written, token)
	err := r.save(written, token)
	if err == nil {
		return nil
	}
	path, fallbackErr := r.fallback.write(written, token)
	if fallbackErr != nil {
		return fmt.Errorf("%w, nor in any fallback file: %w", ErrNotSaved, errors.Join(err, fallbackErr))
	}
	return fmt.Errorf("%w: %w. It is in %s, where this runner finds it: copy it to where the config comes from", ErrNotSaved, err, path)
}

// remember records a rotation, also for a config that was read before it and is applied after it.
func (r *Rotator) remember(old, written string, token config.Token) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for earlier, successor := range r.newest {
		if successor.Value == old {
			r.newest[earlier] = token
		}
	}
	r.newest[old], r.newest[written], r.written[token.Value] = token, token, written
	for i, runner := range r.runners {
		if runner.Token == old {
			runner = new(*runner)
			runner.Token, runner.TokenObtainedAt, runner.TokenExpiresAt = token.Value, token.ObtainedAt, token.ExpiresAt
			r.runners[i] = runner
		}
	}
}

func (r *Rotator) save(written string, token config.Token) error {
	if err := config.ReplaceToken(r.path, written, token); err != nil {
		return err
	}
	r.fallback.remove(written)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written[token.Value] = token.Value
	return nil
}
