package runtimes

import (
	"errors"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// accepted continues a pass whose write went through. The Shoot is as Gardener returned it, or
// nil if it is gone.
func (p *pass) accepted(sent step, shoot *gardener.Shoot) step {
	defer p.clearFailedCall()
	if sent.recordOnly {
		return p.waitForResync()
	}
	p.runtime.Status.Recovering = false
	if p.runtime.DeletionTimestamp == nil {
		// Whatever the status said was about the time before this write.
		p.report(p.op.waiting)
		return p.follow(shoot)
	}
	p.report(deleting)
	if shoot == nil {
		return p.decide(nil)
	}
	return p.wait(p.op.poll)
}

// refused continues a pass whose write failed. Only an invalid patch is not tried again: Gardener
// answers 403 or 500 for some things that a cloud profile or a project lacks, and may yet get.
func (p *pass) refused(sent step, err error) step {
	switch w := sent.write; {
	case sent.recordOnly:
	case w == createShoot:
		p.report(createRefused.because(err.Error()))
	case w == deleteShoot && !apierrors.IsConflict(err):
		p.report(deleteRefused)
	case w == patchShoot && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		defer p.clearFailedCall()
		return p.conclude(updateFailed.because(err.Error()))
	case w == patchShoot && !temporary(err):
		p.report(patchRefused.because(err.Error()))
	default:
		p.report(p.op.waiting)
	}
	p.reportFailedCall(string(sent.write), err)
	return p.wait(p.settings.Intervals.Retry)
}

// temporary tells a busy or unreachable Gardener from one that says no.
func temporary(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return !answered || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// unreadable is called in place of decide when Gardener does not answer. Timeouts still run, or an
// outage would leave Runtimes waiting for ever.
func (p *pass) unreadable(err error) step {
	retry := step{after: p.settings.Intervals.Retry}
	// Last, so that kubectl shows its message.
	defer p.reportFailedCall("read", err)
	if p.op.timedOut.describesCurrent(p.runtime) {
		return retry
	}
	switch {
	case p.runtime.DeletionTimestamp != nil && !deleting.describes(p.runtime):
		p.report(deleteRefused)
	case p.runtime.Status.State == "" || createRefused.describes(p.runtime):
		p.report(createRefused.because(err.Error()))
	case p.runtime.Status.State == runtimev1.StateReady && !p.settled() && !p.dirty():
		p.report(p.op.waiting) // An edit cannot be sent.
	case !p.op.waiting.describes(p.runtime) && !patchRefused.describes(p.runtime):
		return retry // Nothing is known to be under way.
	}
	p.startClock()
	// A single failed read at the deadline must not fail an operation that has finished.
	if deadline, running := p.deadline(); running && p.now.Sub(deadline) >= retry.after {
		p.timeOut()
	}
	return retry
}
