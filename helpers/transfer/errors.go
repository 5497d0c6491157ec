package transfer

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/retryafter"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

const (
	maxReply   = 1 << 20
	maxMessage = 500
)

// query is the part of a signed URL that is a secret.
var query = regexp.MustCompile(`\?[^\s"]*=[^\s"]*`)

// StatusError is an answer that is no success.
type StatusError struct {
	Code int
	// Redirected means that another server answered than the one that was asked.
	Redirected bool
	// Location is where a redirect that was not followed points.
	Location *url.URL

	host, message string
	retryAfter    time.Duration
}

func newStatusError(asked *http.Request, response *http.Response) *StatusError {
	e := &StatusError{Code: response.StatusCode, host: response.Request.URL.Host}
	e.Redirected = e.host != asked.URL.Host || response.Request.URL.Path != asked.URL.Path
	e.Location, _ = response.Location()
	e.retryAfter = retryafter.Wait(response.Header, time.Now())
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxReply))
	e.message = Explain(body)
	return e
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.host, e.Code, http.StatusText(e.Code))
	if e.message != "" && !strings.HasSuffix(text, e.message) {
		text += ": " + e.message
	}
	return text
}

// Status gives the HTTP status behind an error, or 0.
func Status(err error) int {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e.Code
	}
	return 0
}

// Explain picks the cause out of an error page of GitLab's or an object store's.
// It takes no more, because stores quote the request's signature in other fields.
func Explain(body []byte) string {
	var text string
	var gitlab struct{ Message, Error json.RawMessage }
	var store struct{ Code, Message string }
	switch {
	case json.Unmarshal(body, &gitlab) == nil:
		text = cmp.Or(string(gitlab.Message), string(gitlab.Error))
		_ = json.Unmarshal([]byte(text), &text) // An object stays as it is.
	case xml.Unmarshal(body, &store) == nil:
		message, _, _ := strings.Cut(store.Message, "\n")
		text = strings.Trim(store.Code+": "+message, ": ")
	}
	text = query.ReplaceAllString(strings.Join(strings.Fields(text), " "), "")
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
}

// networkError is a request that got no answer, or only part of one.
type networkError struct {
	host  string
	cause error
}

func newNetworkError(host string, err error) *networkError {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
		if last, err := url.Parse(wrapper.URL); err == nil {
			host = cmp.Or(last.Host, host)
		}
	}
	return &networkError{host, err}
}

func (e *networkError) Unwrap() error { return e.cause }

func (e *networkError) Error() string {
	text := e.host + ": " + query.ReplaceAllString(e.cause.Error(), "")
	if _, ok := errors.AsType[*tls.CertificateVerificationError](e.cause); ok {
		text += ": give the runner the authority with tls-ca-file, or mount it at " + jobenv.MountedCA + " or where SSL_CERT_FILE points"
	}
	return text
}

// permanent is true when one side has rejected the other's certificate.
func (e *networkError) permanent() bool {
	_, rejected := errors.AsType[*tls.CertificateVerificationError](e.cause)
	alert, ok := errors.AsType[*net.OpError](e.cause)
	return rejected || errors.Is(e.cause, http.ErrSchemeMismatch) ||
		ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate")
}

type againError struct {
	error
	after time.Duration
}

func (e againError) Unwrap() error { return e.error }

// Again marks an error as worth another try.
func Again(err error) error { return againError{error: err} }

// AgainAfter is Again with a pause of at least that length.
func AgainAfter(err error, pause time.Duration) error { return againError{err, pause} }

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error as not worth another try.
func Final(err error) error { return finalError{err} }

// MayPass reports whether another try may succeed.
func MayPass(err error) bool {
	if _, ok := errors.AsType[finalError](err); ok {
		return false
	}
	if _, ok := errors.AsType[againError](err); ok {
		return true
	}
	if e, ok := errors.AsType[*networkError](err); ok {
		return !e.permanent()
	}
	code := Status(err)
	return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests ||
		code >= http.StatusInternalServerError && code != http.StatusNotImplemented
}
