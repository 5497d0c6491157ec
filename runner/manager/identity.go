package manager

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// Identity names a runner the same in all its replicas, and fits in a label.
// Running jobs carry it, so it must never change. The token counts only if id is 0.
func Identity(gitlabURL string, id int64, token string) string {
	runner := fmt.Sprintf("id %d", id)
	if id == 0 {
		runner = "token " + token
	}
	sum := sha256.Sum256([]byte(instance(gitlabURL) + "\n" + runner))
	return fmt.Sprintf("%x", sum[:10])
}

// instance is the same for the ways in which people write one GitLab's address.
func instance(gitlabURL string) string {
	address, err := url.Parse(strings.TrimSpace(gitlabURL))
	if err != nil {
		return gitlabURL
	}
	host := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(address.Host), ":443"), ":80")
	return host + strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/ci")
}

// identify asks GitLab for the runner's id. It waits out an outage, as under a
// wrong identity no successor would find this runner's jobs.
func (r *runner) identify() bool {
	for pause := time.Duration(0); r.token.wait(r.pollCtx, pause); {
		identity, err := r.askIdentity()
		if r.pollCtx.Err() != nil {
			break
		}
		pause = r.noteAnswer(err)
		// With an id, a runner whose token has died can still finish the jobs that it finds.
		if !gitlab.Transient(err) && (r.entry.ID != 0 || !errors.Is(err, gitlab.ErrRejected)) {
			r.identity = identity
			r.unverified.Store(err != nil)
			return true
		}
	}
	return false
}

// askIdentity returns the identity from the config if GitLab gives none, also together with an error.
func (r *runner) askIdentity() (string, error) {
	verified, err := r.client.Verify(r.pollCtx, r.entry.Token)
	return Identity(r.entry.URL, cmp.Or(verified.ID, r.entry.ID), r.entry.Token), err
}

// confirmIdentity starts the runner anew if the fallback was wrong, as after a proxy's 404.
func (r *runner) confirmIdentity() {
	identity, err := r.askIdentity()
	if err == nil && identity != r.identity {
		r.manager.restart(r)
	}
	r.unverified.Store(gitlab.Transient(err))
}
