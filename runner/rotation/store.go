package rotation

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
)

const (
	storeTimeout = 10 * time.Second
	// storeInterval is the time between calls while a token is on its way into the store.
	storeInterval = 10 * time.Second
	// claimTime covers a reset and the storing of its token.
	claimTime = resetTimeout + 3*storeTimeout
)

var errClaimed = errors.New("another replica is replacing it")

// Store keeps entries in a place that outlives the process's disk, and that a runner's replicas share.
type Store interface {
	Read(ctx context.Context, runner *config.Runner) (map[string][]byte, error)
	// Update applies change to the latest entries, or fails.
	Update(ctx context.Context, runner *config.Runner, change func(map[string][]byte) error) error
}

// replacement is a runner as it was, and its next token.
type replacement struct {
	runner *config.Runner
	token  config.Token
}

// claim keeps two replicas from replacing one token at once, which would end one of the new ones.
type claim struct {
	Holder string    `json:"holder"`
	At     time.Time `json:"at"`
}

// A token's successor is stored under a hash of that token, and encrypted with another.
// So it is of use only to one who has had the token, and not to all who can read the store.

func entryName(token string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte("name "+token)))
}

func claimName(token string) string { return entryName(token) + ".claim" }

func cipherOf(token string) cipher.AEAD {
	key := sha256.Sum256([]byte("key " + token))
	block, _ := aes.NewCipher(key[:]) // Both fail only for another size of key.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// lastSuccessor follows a token through all of its replacements.
func lastSuccessor(entries map[string][]byte, token string) (last config.Token, found bool) {
	for range entries {
		var next config.Token
		text, err := cipherOf(token).Open(nil, nil, entries[entryName(token)], nil)
		if err != nil || json.Unmarshal(text, &next) != nil {
			break
		}
		last, token, found = next, next.Value, true
	}
	return last, found
}

func (r *Rotator) claimedByOther(entries map[string][]byte, token string) bool {
	var other claim
	_ = json.Unmarshal(entries[claimName(token)], &other)
	return other.Holder != r.holder && time.Since(other.At) < claimTime
}

// claimToken also proves that the store will take the new token.
func (r *Rotator) claimToken(ctx context.Context, runner *config.Runner) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return r.store.Update(ctx, runner, func(entries map[string][]byte) (err error) {
		if entries[entryName(runner.Token)] != nil || r.claimedByOther(entries, runner.Token) {
			return errClaimed
		}
		entries[claimName(runner.Token)], err = json.Marshal(claim{r.holder, time.Now()})
		return err
	})
}

// storeReplacements keeps those that the store does not take for the next call.
func (r *Rotator) storeReplacements(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	r.mu.Lock()
	waiting := r.unstored
	r.unstored = nil
	r.mu.Unlock()
	waiting = slices.DeleteFunc(waiting, func(next replacement) bool {
		old := next.runner.Token
		err := r.store.Update(ctx, next.runner, func(entries map[string][]byte) error {
			text, err := json.Marshal(next.token)
			entries[entryName(old)] = cipherOf(old).Seal(nil, nil, text, nil)
			delete(entries, claimName(old))
			return err
		})
		if err != nil && r.inPod {
			r.log.WithField("runner", next.runner.ShortToken()).Errorf("The runner's new token is only on this pod's disk, so copy it to where the config comes from: %v", err)
		}
		return err == nil
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unstored = append(waiting, r.unstored...)
}

func (r *Rotator) allStored() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.unstored) == 0
}
