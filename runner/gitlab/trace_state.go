package gitlab

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
)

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

func (t *Trace) put(ctx context.Context, body update) (answer, error) {
	body.Token = t.ticket.Token
	return t.state.do(ctx, jsonCall("update_job", http.MethodPut, fmt.Sprintf("jobs/%d", t.ticket.ID), body))
}

// watchState asks for the job's state whenever no answer has told it for an interval.
func (t *Trace) watchState(ctx context.Context) {
	for ctx.Err() == nil {
		interval := t.statePace()
		if t.sendable() > 0 && !t.log.heldUp.Load() {
			interval += logInterval // A chunk that is due at the same time saves this call.
		}
		if since := t.sinceStateSeen(); since < interval {
			latch.Sleep(ctx, min(interval-since, shortInterval)) // The pace can change meanwhile.
		} else if t.state.persist(ctx, 0, t.keepAlive) != nil {
			return
		}
	}
}

func (t *Trace) keepAlive(ctx context.Context) (bool, error) {
	answer, err := t.put(ctx, update{State: "running"})
	switch {
	case err != nil:
		return false, err
	case answer.status != http.StatusOK:
		return false, answer.jobErr()
	default:
		return true, t.readJobStatus(answer)
	}
}

func (t *Trace) sendResult(ctx context.Context, failure *job.Failure) (applied bool, err error) {
	body := update{State: "success"}
	if failure != nil {
		body = update{State: "failed", FailureReason: knownReason(failure.Reason, t.ticket.FailureReasons), ExitCode: failure.ExitCode}
	}
	if crc, size, ok := t.log.backlog.digest(); ok {
		body.Checksum = fmt.Sprintf("crc32:%08x", crc)
		body.Output = &output{Checksum: body.Checksum, Bytesize: size}
	}
	answer, err := t.put(ctx, body)
	switch {
	case err != nil:
		return false, err
	case answer.status == http.StatusOK:
		return true, nil
	case answer.status == http.StatusForbidden && isFinal(answer.header.Get("Job-Status")):
		// An earlier attempt got through, and its answer did not.
		return true, nil
	case answer.status == http.StatusAccepted && time.Now().Before(t.tokenExpiry()):
		// GitLab has noted the result, and applies it on a repeat once it has stored the log.
		t.state.quietUntil = time.Now().Add(min(max(answer.advisedInterval(), time.Second), time.Minute))
		return false, nil
	case answer.status == http.StatusPreconditionFailed:
		// GitLab finds fault with the log. With no checksum, it takes the result as it is.
		t.log.backlog.forgetChecksum()
		return false, answer.err()
	default:
		return false, answer.jobErr()
	}
}

// readJobStatus acts on the job's state in an answer that was no refusal.
func (t *Trace) readJobStatus(answer answer) error {
	t.stateSeen.Store(new(time.Now()))
	status := answer.header.Get("Job-Status")
	if isFinal(status) {
		return fmt.Errorf("%w as %s", ErrJobClosed, status)
	}
	if status == "canceling" {
		t.canceled.Set()
	}
	return nil
}

func (t *Trace) sinceStateSeen() time.Duration { return time.Since(*t.stateSeen.Load()) }

func isFinal(status string) bool {
	return status == "success" || status == "failed" || status == "canceled"
}

// jobErr is err for a call made under a job's token. Only GitLab's own 403 closes the job.
// For a wrong token or a log past its limit, that has no Job-Status, and is known by its body.
func (a answer) jobErr() error {
	switch status := a.header.Get("Job-Status"); {
	case a.status != http.StatusForbidden:
		return a.err()
	case isFinal(status):
		return fmt.Errorf("%w as %s", ErrJobClosed, status)
	case status != "" || strings.HasPrefix(a.message(), "403 Forbidden"):
		return fmt.Errorf("%w: %w", ErrJobClosed, a.err())
	default:
		return fmt.Errorf("%w, which seems to come from a proxy or firewall", a.err())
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
