package gitlab

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/retryafter"
)

// ErrRejected means that GitLab does not take a runner's or a registration token.
var ErrRejected = errors.New("GitLab rejects the token")

// No call waits longer than this for a Retry-After, as a job's token would die meanwhile.
const longestRetryAfter = 5 * time.Minute

// statusError is an answer with an unexpected status.
type statusError struct {
	status     int
	detail     string
	requestID  string
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("GitLab answers %d %s", e.status, http.StatusText(e.status))) + e.detail
}

// RequestID finds the call in GitLab's logs.
func (e *statusError) RequestID() string { return e.requestID }

func (a answer) err() error {
	wait := min(retryafter.Wait(a.header, time.Now()), longestRetryAfter)
	return &statusError{status: a.status, detail: a.detail(), requestID: a.header.Get("X-Request-Id"), retryAfter: wait}
}

// runnerErr is err for a call made under a runner's token. Only GitLab's own answer rejects the token.
func (a answer) runnerErr() error {
	switch {
	case a.status != http.StatusForbidden && a.status != http.StatusUnprocessableEntity:
		return a.err()
	case !a.isGitLabsRefusal():
		return fmt.Errorf("%w, which seems to come from a proxy or firewall", a.err())
	}
	return fmt.Errorf("%w (%d %s%s): check url and token, or register the runner again", ErrRejected, a.status, http.StatusText(a.status), a.detail())
}

// isGitLabsRefusal recognizes GitLab's own answer by its wording or its fields. JSON alone proves nothing, as some proxies send it too.
func (a answer) isGitLabsRefusal() bool {
	var credentials Credentials
	return strings.HasPrefix(a.message(), "403 Forbidden") || strings.Contains(a.message(), "orphaned") ||
		json.Unmarshal(a.body, &credentials) == nil && credentials.Token != ""
}

func (a answer) detail() string {
	if to, err := url.Parse(a.header.Get("Location")); err == nil && a.status/100 == 3 {
		return fmt.Sprintf(", and points to %s://%s%s: set url to GitLab's own address", to.Scheme, to.Host, to.EscapedPath())
	}
	message := strings.TrimLeft(strings.TrimPrefix(a.message(), fmt.Sprintf("%d %s", a.status, http.StatusText(a.status))), " -")
	if message == "" {
		return ""
	}
	return fmt.Sprintf(": %.300s", message)
}

// message is the text of an error in GitLab's JSON. Proxies answer in HTML, which says no more than the status.
func (a answer) message() string {
	var body struct{ Message, Error json.RawMessage }
	_ = json.Unmarshal(a.body, &body)
	return strings.Join(strings.Fields(strings.Trim(cmp.Or(string(body.Message), string(body.Error)), `"`)), " ")
}

// RetryAfter returns how long GitLab asked to be left alone, or zero.
func RetryAfter(err error) time.Duration {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.retryAfter
	}
	return 0
}

// Transient reports whether the call that gave err may work if it is repeated.
func Transient(err error) bool {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		status := refusal.status
		return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusConflict || status == http.StatusTooManyRequests
	}
	return errors.Is(err, errUnreachable)
}

var errUnreachable = errors.New("cannot reach GitLab")

func (c *Client) unreachable(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	var cure string
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		cure = ": name GitLab's CA in tls-ca-file"
	} else if strings.Contains(err.Error(), "tls: certificate required") { // The alert's type is not exported.
		cure = ": set tls-cert-file and tls-key-file"
	}
	return fmt.Errorf("%w at %s: %w%s", errUnreachable, c.shownURL, err, cure)
}
