package kubernetes

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
)

const (
	// handOverPatience is how long a hand-over waits for a job to become safe.
	handOverPatience, safetyPoll = 20 * time.Second, 10 * time.Millisecond
	// abortPatience is how long an attached helper has to answer an abort.
	abortPatience = 5 * time.Second
	// resultPatience is how long past the deadline a started pod has to deliver its result.
	resultPatience = 15 * time.Second
	// reportMargin is the part of the token's life that is kept for reporting the result.
	reportMargin = 30 * time.Second
)

// supervise returns the context of the job's attempts. It ends with a *job.Failure
// as its cause when the job must end and no helper can be told so.
func (r *run) supervise(caller context.Context) (context.Context, func()) {
	ctx, end := context.WithCancelCause(context.WithoutCancel(caller))
	done := make(chan struct{})
	go func() {
		defer close(done)
		end(r.awaitEnd(ctx, caller))
	}()
	return ctx, func() {
		end(nil)
		<-done
	}
}

func (r *run) awaitEnd(ctx, caller context.Context) error {
	cancel, abort := r.link.Cancel, r.link.Abort
	var unanswered <-chan time.Time
	lastCall := time.After(time.Until(r.lastCall()))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-caller.Done():
			if errors.Is(context.Cause(caller), executors.ErrHandOver) {
				r.awaitSafety(ctx)
			}
			return context.Cause(caller)
		case <-cancel:
			if p := r.placement.Load(); p == nil || !p.mayHaveRun.Load() {
				return errCanceled()
			}
			cancel = nil
		case r.abortReason = <-abort:
			r.aborted.Set()
			if p := r.placement.Load(); p == nil || !p.attached.Load() {
				return r.abortReason
			}
			abort, unanswered = nil, time.After(abortPatience)
		case <-unanswered:
			return r.abortReason
		case <-lastCall:
			return job.Failf(job.SystemFailure, "the runner could not reach the job's pod before the job's token expired")
		}
	}
}

func errCanceled() *job.Failure { return job.Failf(job.Canceled, "canceled") }

func (r *run) awaitSafety(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, safetyPoll, handOverPatience, true,
		func(context.Context) (bool, error) { return r.safe.Load(), nil })
}

// patience is when a job that has not started has waited long enough.
func (r *run) patience() time.Time {
	limit, _ := r.startLimit()
	return limit
}

// startLimit also returns the failure of a job that is still waiting then, less its cause.
func (r *run) startLimit() (time.Time, *job.Failure) {
	ticket, pollTimeout := r.record.Ticket, r.settings.EffectivePollTimeout()
	limit := r.began.Add(pollTimeout)
	failure := job.Failf(job.SystemFailure, "the job did not start within poll_timeout (%s)", pollTimeout)
	if prepare := r.runner.PrepareTimeout; prepare > 0 && ticket.Taken.Add(prepare).Before(limit) {
		limit = ticket.Taken.Add(prepare)
		failure = job.Failf(job.Timeout, "the job did not start within prepare_timeout (%s)", prepare)
	}
	if ticket.Deadline().Before(limit) {
		return ticket.Deadline(), job.TimedOut(ticket.Timeout)
	}
	return limit, failure
}

// tiredOf is the failure of a job whose patience ran out while it waited for something.
func (r *run) tiredOf(what string) *job.Failure {
	_, failure := r.startLimit()
	failure.Message += "; it was waiting for " + what
	return failure
}

// lastCall is when the job must be reported, whatever the cluster does.
func (r *run) lastCall() time.Time {
	return later(r.record.Ticket.Deadline().Add(job.TokenGrace-reportMargin), r.began.Add(reportMargin))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
