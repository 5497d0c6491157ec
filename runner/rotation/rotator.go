// Package rotation replaces runner tokens before they expire.
//
// GitLab ends the old token as it hands out the new one, so the new one must
// not be lost. A token is therefore replaced on time only if the config can be
// written. Otherwise it is used until it is nearly dead anyway, and the new one
// goes to a spare file, from which later loads and later processes take it.
package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
)

// resetTimeout bounds a call that a stop must not cut short.
const resetTimeout = 30 * time.Second

// ErrNotSaved means that GitLab has replaced a token, and the config still has the old one.
var ErrNotSaved = errors.New("the new token is not in the config")

// Reset asks GitLab for a runner's next token.
type Reset func(context.Context, *config.Runner) (config.Token, error)

// Rotator looks after the tokens of one config file. It is safe for concurrent use.
type Rotator struct {
	path    string
	log     logrus.FieldLogger
	reset   Reset
	spares  spares
	changed chan struct{}

	mu      sync.Mutex
	runners []*config.Runner
	// written is, for each token in use, the one that the file had in its place.
	written map[string]string
	// newest is, for each token that was replaced, the last of its successors.
	newest map[string]config.Token
}

// New returns a Rotator for the config at path.
func New(path string, log logrus.FieldLogger, reset Reset) *Rotator {
	return &Rotator{
		path: path, log: log, reset: reset, spares: sparesFor(path), changed: make(chan struct{}, 1),
		written: map[string]string{}, newest: map[string]config.Token{},
	}
}

// Apply puts in the tokens that the file does not have yet, and notes when each
// expires. Call it on each config that was loaded, before its use.
func (k *Rotator) Apply(cfg *config.Config) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runners = nil
	for _, runner := range cfg.Runners {
		written := runner.Token
		token, replaced := k.newest[written]
		if !replaced {
			token, replaced = k.spares.read(written)
		}
		if replaced {
			runner.Token, runner.TokenObtainedAt, runner.TokenExpiresAt = token.Value, token.ObtainedAt, token.ExpiresAt
		}
		k.written[runner.Token] = written
		k.runners = append(k.runners, new(*runner))
	}
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Written returns the token that stands for a runner in the file.
func (k *Rotator) Written(runner *config.Runner) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return cmp.Or(k.written[runner.Token], runner.Token)
}

// Rotate replaces a runner's token now. With ErrNotSaved, the token is good.
func (k *Rotator) Rotate(ctx context.Context, runner *config.Runner) (config.Token, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resetTimeout)
	defer cancel()
	token, err := k.reset(ctx, runner)
	if err != nil {
		return config.Token{}, err
	}
	written := k.Written(runner)
	k.remember(runner.Token, written, token)
	if err = k.save(written, token); err == nil {
		return token, nil
	}
	spare, spareErr := k.spares.write(written, token)
	if spareErr != nil {
		return token, fmt.Errorf("%w, nor in any spare file: %w", ErrNotSaved, errors.Join(err, spareErr))
	}
	return token, fmt.Errorf("%w: %w. It is in %s, where this runner finds it: copy it to where the config comes from", ErrNotSaved, err, spare)
}

// remember also serves a config that was read before the rotation and is applied after it.
func (k *Rotator) remember(old, written string, token config.Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for earlier, successor := range k.newest {
		if successor.Value == old {
			k.newest[earlier] = token
		}
	}
	k.newest[old], k.newest[written], k.written[token.Value] = token, token, written
	for i, runner := range k.runners {
		if runner.Token == old {
			runner = new(*runner)
			runner.Token, runner.TokenObtainedAt, runner.TokenExpiresAt = token.Value, token.ObtainedAt, token.ExpiresAt
			k.runners[i] = runner
		}
	}
}

func (k *Rotator) save(written string, token config.Token) error {
	if err := config.ReplaceToken(k.path, written, token); err != nil {
		return err
	}
	k.spares.remove(written)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.written[token.Value] = token.Value
	return nil
}
