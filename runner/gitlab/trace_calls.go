package gitlab

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

const minChunk = 16 << 10

// appendLog sends the next chunk of the backlog.
func (t *Trace) appendLog() error {
	if err := t.appends.Wait(t.calls); err != nil {
		return err
	}
	first, chunk := t.backlog.next(t.chunkLimit)
	size, err := t.patch(first, chunk)
	if hasStatus(err, http.StatusRequestEntityTooLarge) {
		// That is a proxy's limit: GitLab's own gives 403.
		t.chunkLimit = max(len(chunk)/2, minChunk)
	}
	if err != nil {
		return err
	}
	if lost := t.backlog.settle(size); lost > 0 {
		t.options.Log.Warnf("GitLab has lost %d bytes of the job's log, which goes on without them", lost)
	}
	return nil
}

// findEnd learns the size of GitLab's log. A large offset in place of 0 would fail the job.
func (t *Trace) findEnd() (bool, error) {
	size, err := t.patch(0, nil)
	if err == nil {
		t.backlog.beginAt(size)
	}
	return true, err
}

// patch offers a chunk, and returns the size of GitLab's log afterwards.
func (t *Trace) patch(first int64, chunk []byte) (size int64, err error) {
	end := first + int64(len(chunk))
	answer, err := t.call("trace", call{
		endpoint: "patch_trace", method: http.MethodPatch, body: chunk,
		path: fmt.Sprintf("jobs/%d/trace?debug_trace=%t", t.ticket.ID, t.debug.Load()),
		header: map[string]string{
			"JOB-TOKEN":     t.ticket.Token,
			"Content-Type":  "text/plain",
			"Content-Range": fmt.Sprintf("%d-%d", first, max(first, end-1)),
		},
	})
	if err != nil {
		return 0, err
	}
	switch answer.status {
	case http.StatusAccepted:
		t.advised = cmp.Or(seconds(answer.header.Get("X-GitLab-Trace-Update-Interval")), t.advised)
		return end, t.heed(answer)
	case http.StatusRequestedRangeNotSatisfiable:
		// The range ends with the size, not with the last byte.
		_, last, _ := strings.Cut(answer.header.Get("Range"), "-")
		if size, err := strconv.ParseUint(last, 10, 62); err == nil && int64(size) != first {
			return int64(size), nil
		}
	}
	return 0, answer.jobErr()
}

// update is the body of a job's PUT.
type update struct {
	Token         string     `json:"token"`
	State         string     `json:"state"`
	FailureReason job.Reason `json:"failure_reason,omitempty"`
	ExitCode      int        `json:"exit_code,omitempty"`
	Checksum      string     `json:"checksum,omitempty"`
	Output        *output    `json:"output,omitempty"`
}

type output struct {
	Checksum string `json:"checksum"`
	Bytesize int64  `json:"bytesize"`
}

func (t *Trace) put(body update) (answer, error) {
	body.Token = t.ticket.Token
	return t.call("", jsonCall("update_job", http.MethodPut, fmt.Sprintf("jobs/%d", t.ticket.ID), body))
}

func (t *Trace) keepAlive() error {
	answer, err := t.put(update{State: "running"})
	switch {
	case err != nil:
		return err
	case answer.status != http.StatusOK:
		return answer.jobErr()
	default:
		return t.heed(answer)
	}
}

func (t *Trace) sendResult(failure *job.Failure) (applied bool, err error) {
	body := update{State: "success"}
	if failure != nil {
		body = update{State: "failed", FailureReason: knownReason(failure.Reason, t.ticket.FailureReasons), ExitCode: failure.ExitCode}
	}
	if crc, size, ok := t.backlog.digest(); ok {
		body.Checksum = fmt.Sprintf("crc32:%08x", crc)
		body.Output = &output{Checksum: body.Checksum, Bytesize: size}
	}
	answer, err := t.put(body)
	switch {
	case err != nil:
		return false, err
	case answer.status == http.StatusOK:
		return true, nil
	case answer.status == http.StatusForbidden && isFinal(answer.header.Get("Job-Status")):
		// An earlier attempt got through, and its answer did not.
		return true, nil
	case answer.status == http.StatusAccepted && time.Now().Before(t.ticket.Deadline().Add(job.TokenGrace)):
		// GitLab has noted the result, and applies it on a repeat once it has stored the log.
		t.quietUntil = time.Now().Add(min(max(seconds(answer.header.Get("X-GitLab-Trace-Update-Interval")), time.Second), time.Minute))
		return false, nil
	case answer.status == http.StatusPreconditionFailed:
		return false, errors.Join(answer.err(), t.appendLog())
	default:
		return false, answer.jobErr()
	}
}

func (t *Trace) call(subpath string, call call) (answer, error) {
	if observer := t.client.options.Observer; observer != nil && t.failures.Err() != nil {
		observer.Retried(strings.TrimSuffix("/api/v4/jobs/{id}/"+subpath, "/"), call.method)
	}
	return t.client.do(t.calls, call)
}

// heed acts on the job's state in an answer that was no refusal.
func (t *Trace) heed(answer answer) error {
	status := answer.header.Get("Job-Status")
	if isFinal(status) {
		return fmt.Errorf("%w as %s", ErrJobClosed, status)
	}
	if status == "canceling" {
		select {
		case <-t.canceled:
		default:
			close(t.canceled)
		}
	}
	return nil
}

func isFinal(status string) bool {
	return status == "success" || status == "failed" || status == "canceled"
}

// jobErr is err for a call made under a job's token.
func (a answer) jobErr() error {
	switch status := a.header.Get("Job-Status"); {
	case a.status != http.StatusForbidden:
		return a.err()
	case isFinal(status):
		return fmt.Errorf("%w as %s", ErrJobClosed, status)
	default:
		return fmt.Errorf("%w: %w", ErrJobClosed, a.err())
	}
}

// knownReason gives the nearest reason that this GitLab has. It would store any
// other as unknown_failure, which `retry:when` rules do not expect.
func knownReason(reason job.Reason, known []job.Reason) job.Reason {
	switch {
	case reason == job.ScriptFailure, reason == job.SystemFailure, reason == job.Timeout, slices.Contains(known, reason):
		return reason
	case reason == job.ConfigurationError:
		return job.ScriptFailure
	case reason == job.DependencyFailure:
		return job.SystemFailure
	default:
		return "unknown_failure"
	}
}
