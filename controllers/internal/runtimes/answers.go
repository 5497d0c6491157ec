package runtimes

import (
	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// accepted continues a pass whose write went through. The Shoot is as Gardener returned it, or
// nil if it is gone.
func (p *pass) accepted(shoot *gardener.Shoot) step {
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

// refused continues a pass whose write failed.
func (p *pass) refused(w write, err error) step {
	switch {
	case w == createShoot:
		p.report(createRefused.because(err.Error()))
	case w == deleteShoot && !apierrors.IsConflict(err):
		p.report(deleteRefused)
	case w == patchShoot && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)):
		return p.conclude(updateFailed.because(err.Error()))
	default:
		p.report(p.op.waiting)
	}
	return p.wait(p.settings.Intervals.Retry)
}

// unreadable stands in for decide when Gardener does not answer. Clocks run all the same, or an
// outage would leave Runtimes hanging.
func (p *pass) unreadable(err error) step {
	retry := step{after: p.settings.Intervals.Retry}
	if p.op.timedOut.describesCurrent(p.runtime) {
		return retry
	}
	switch {
	case p.runtime.DeletionTimestamp != nil && !deleting.describes(p.runtime):
		p.report(deleteRefused)
	case p.runtime.Status.State == "" || createRefused.describes(p.runtime):
		p.report(createRefused.because(err.Error()))
	case !p.op.waiting.describes(p.runtime):
		return retry // Nothing is known to be under way.
	}
	p.startClock()
	// One failed read at the deadline must not condemn an operation that has finished.
	if deadline, running := p.deadline(); running && p.now.Sub(deadline) >= retry.after {
		p.timeOut()
	}
	return retry
}
