package lifecycle

// This file has every way in which a job can end under this runner. There are three:
// finishWithHelper, end, and leave. After the first two, release removes the job's objects, at once or after a hold.

import (
	"cmp"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// finishWithHelper is the usual end: the helper has closed the log, and all of it has been passed on.
func (t *turn) finishWithHelper() {
	t.s.Phase = Done
	t.setCalls()
	t.do(Finish{Failure: t.s.Attempt.Result.Failure})
}

// end is for a job whose helper cannot close the log. A result that the helper had reached stands.
// The verdict is stored first, which proves that the job is still ours, and binds any successor.
func (t *turn) end(failure *job.Failure) {
	s, a := &t.s, &t.s.Attempt
	if s.Phase >= Ending {
		return
	}
	if a.Passed && a.Result == nil && !s.Stop.wanted() {
		a.Result = &wire.Result{}
	}
	if a.Result != nil && !a.Result.Rerun {
		t.warn("The pod ended before the runner had read its log, so the end of the log may be missing")
		failure = t.explainWithSize()
	}
	s.Phase, s.Verdict, s.EndedAt = Ending, &wire.Result{Failure: failure}, t.now
	t.do(HangUp{})
	t.setCalls()
	if !s.RecordGone {
		t.enqueue(t.save())
	}
	if a.Ran != No && a.Result == nil && !a.Vanished && !a.Deleted && !a.Pod.Over() {
		// A script may be running, and must not wait for GitLab to take the result.
		t.enqueue(DeletePod{t.grace(Short)})
	}
}

// awaitVerdictSaved lets no outage of the API server hold a result back until it is useless.
func (t *turn) awaitVerdictSaved() {
	s := &t.s
	stopped := s.Stop.wanted()
	if !s.Calls.idle() && !t.reached(t.reportDeadline()) && (!stopped || !t.reached(s.EndedAt.Add(stopPatience))) {
		return
	}
	s.Phase = Done
	t.setCalls()
	t.do(Finish{Failure: s.Verdict.Failure, CloseLog: true, ShowEvents: !stopped && s.Attempt.Result == nil})
}

// leave makes this runner let go of the job, with no result.
func (t *turn) leave(how Leave) {
	t.s.Phase, t.s.Calls = Gone, Calls{}
	t.do(how)
}

// checkEndings looks for a reason to end the job. The first that it finds counts.
func (t *turn) checkEndings() {
	for _, check := range []func(*turn){(*turn).checkPodLost, (*turn).checkAbort, (*turn).checkCancel, (*turn).checkStart, (*turn).checkNodeLost, (*turn).checkResultOverdue} {
		if check(t); t.s.Phase >= Ending {
			return
		}
	}
	if t.reached(t.reportDeadline()) {
		t.end(job.Failf(job.SystemFailure, "the runner could not reach the job's pod before the job's token expired"))
	}
}

// checkPodLost: the pod has ended or gone, or is going without having begun.
func (t *turn) checkPodLost() {
	if !t.hasPod() {
		return
	}
	a := &t.s.Attempt
	graceEnds := a.Pod.GraceEnds()
	switch {
	case !a.Started && a.Pod.StartInterrupted() != nil && t.neverRan():
		t.replace(a.Pod.StartInterrupted())
	case a.Pod.Over() && !a.Started && a.Pod.Obstacle() != nil && a.Pod.Disruption() == nil:
		t.end(a.Pod.Obstacle().Failure)
	case a.Pod.Over():
		if a.Ran != No {
			a.Result = cmp.Or(a.Result, a.Pod.TerminationResult(t.s.Ticket.Timeout))
		}
		t.replace(a.Pod.Lost(*t.s.Ticket, t.now))
	case (a.Vanished || a.Deleted) && a.savesOutputs():
		// The kubelet will end the stream in a moment, and the artifacts may be in GitLab by then.
	case a.Vanished, a.Deleted, !graceEnds.IsZero() && t.neverRan():
		t.replace(a.Pod.Deleted())
	case a.Pod.Unclaimed() && a.Ran == No:
		t.replace(job.Failf(job.SystemFailure, "the job's last runner ended before it had claimed its warm pod"))
	case !graceEnds.IsZero() && a.Stream.Phase != Attached && t.overdue(graceEnds.Add(deletionPatience)):
		t.endOrRerun(a.Pod.Deleted())
	case a.Pod.Deleted().Cause == job.CauseNodeLost && a.Stream.Phase != Attached && t.overdue(a.Stream.DownSince.Add(quietOutage)):
		t.endOrRerun(a.Pod.Deleted()) // No kubelet is left to use the grace period.
	}
}

// checkAbort: an attached helper gets a moment to close the log.
func (t *turn) checkAbort() {
	stop := t.s.Stop
	if stop.AbortReason != nil && (t.s.Attempt.Stream.Phase != Attached || t.reached(stop.Abort.Add(abortPatience))) {
		t.end(stop.AbortReason)
	}
}

// checkCancel: a script that may be running is canceled through the helper, so that
// after_script runs. If no stream can be had, deleting the pod stops it.
func (t *turn) checkCancel() {
	a, canceled := &t.s.Attempt, t.s.Stop.Cancel
	if canceled.IsZero() || a.Stream.Phase == Attached {
		return
	}
	failure := job.Failf(job.Canceled, "canceled")
	switch {
	case a.Ran == No:
	case !a.Scheduled && !t.overdue(canceled):
		return
	case a.Scheduled && !t.overdue(later(canceled, later(a.Stream.DownSince, a.Looks.Failed)).Add(cancelPatience)):
		return
	case a.Started:
		failure.Message += "; the runner had no stream to the pod, so it deleted the pod, and after_script did not run"
	}
	t.end(failure)
}

// checkStart: the pod cannot start, or the job has waited too long for it or for its first stream.
func (t *turn) checkStart() {
	a := &t.s.Attempt
	if !t.hasPod() || a.EverAttached {
		return
	}
	if a.Started && !t.awaitsProbe() {
		// An inherited job may have run for hours, and has until its timeout.
		if !a.Inherited && t.overdue(later(t.startDeadline(), later(a.Stream.DownSince, a.Looks.Failed).Add(resultPatience))) {
			t.end(t.startTimeoutError(podstatus.Wait{For: t.streamWait()}))
		}
		return
	}
	if t.tryNextPullPolicy() {
		return
	}
	if obstacle := a.Pod.Obstacle(); obstacle != nil {
		if obstacle.Container != a.Obstacle {
			a.Obstacle, a.ObstacleAt = obstacle.Container, t.now
		}
		if obstacle.Grace == 0 || t.overdue(earlier(a.ObstacleAt.Add(obstacle.Grace), t.startDeadline())) {
			t.end(obstacle.Failure)
		}
	} else if t.overdue(t.startDeadline()) {
		t.end(t.startTimeoutError(a.Pod.Pending()))
	}
}

// checkNodeLost: neither Kubernetes nor the runner has reached the job's node for node_timeout.
func (t *turn) checkNodeLost() {
	a := &t.s.Attempt
	if t.s.Phase < Running || a.Stream.Phase == Attached || !a.Pod.NodeLost() {
		a.NodeLostAt = time.Time{}
		return
	}
	if t.once(&a.NodeLostAt); t.overdue(a.NodeLostAt.Add(t.limits.NodeTimeout)) {
		lost := job.Failf(job.SystemFailure, "node %s was lost: it did not answer within node_timeout (%s)", a.Pod.Node(), t.limits.NodeTimeout)
		t.endOrRerun(lost.Because(job.CauseNodeLost))
	}
}

// checkResultOverdue: the job's timeout has passed, and the helper has not said so.
func (t *turn) checkResultOverdue() {
	a := &t.s.Attempt
	awaited := t.s.Phase == Running || t.s.Phase == Explaining && a.Stream.Phase != Attached
	if !awaited || !t.overdue(later(t.s.Ticket.Deadline(), later(a.Since, a.Looks.Failed)).Add(resultPatience)) {
		return
	}
	failure := a.Pod.Unreachable(t.s.Ticket.Timeout)
	if a.Stream.Phase != Attached {
		failure.Message += "; the runner was waiting for " + t.streamWait()
	}
	t.end(failure)
}

func (t *turn) streamWait() string {
	if problem := t.s.Attempt.Stream.Problem; problem != nil && problem.Wait.For != "" {
		return problem.Wait.For
	}
	return "a stream to the pod"
}

// checkStreamProblem: the helper cannot be run or understood, or the Role allows no stream.
// A right that is refused to a job which has had a stream may come back.
func (t *turn) checkStreamProblem(mayPass bool) {
	a := &t.s.Attempt
	if problem := a.Stream.Problem; !mayPass && (problem.Grace == 0 || !a.EverAttached) {
		t.end(problem.Failure)
	}
}

// giveUpOnCall: planning failed, the cluster refused what the job needs, or the job has waited too long.
// A call that the job can do without is dropped if it is refused.
func (t *turn) giveUpOnCall(call Call, failed CallFailed, mayPass bool) bool {
	s, problem := &t.s, failed.Problem
	optional := is[DeleteOldPods](call) || is[DeletePod](call) && s.Phase == Explaining || is[Save](call) && s.Attempt.BoundSaved
	switch {
	case s.Phase == Releasing && (!mayPass || !t.now.Before(s.Began.Add(t.limits.CleanupTimeout))):
		s.Leftovers = true
		t.skipCall()
	case s.Phase == Ending && (!mayPass || failed.Intact && is[Save](call)), optional && !mayPass, is[ReportService](call):
		t.skipCall()
	case s.Phase >= Ending, optional && s.Phase != Placing:
		return false
	case !mayPass, problem.MaxTries > 0 && s.Calls.Tries.Retry.Count >= problem.MaxTries:
		t.end(problem.Failure)
	case problem.Wait.Cause != "" && !t.now.Before(t.startDeadline()):
		t.end(t.startTimeoutError(problem.Wait))
	default:
		return false
	}
	return true
}

// endWithoutPlan: the job was taken over with neither its plan nor its payload.
func (t *turn) endWithoutPlan() {
	t.end(job.Failf(job.SystemFailure, "the job was too big to be stored in the cluster, and its runner ended before the pod had it"))
}

// recordGone: a job that has begun goes on, but another runner may have run one that has not.
func (t *turn) recordGone() {
	t.s.RecordGone = true
	t.skipCall()
	if !t.s.Attempt.BoundSaved {
		t.endWithoutRecord()
	}
}

func (t *turn) endWithoutRecord() {
	t.end(job.Failf(job.SystemFailure, "the job's Secret was deleted"))
}

// takenOver: the record or the helper knows of a later holder. A result that has been given stands.
func (t *turn) takenOver() {
	if t.s.Phase < Done || t.s.Phase == Held {
		t.leave(Leave{TakenOver: true})
	}
}

// checkHandOver leaves the job as soon as a successor could finish it. One that none could is aborted.
func (t *turn) checkHandOver() {
	s := &t.s
	switch {
	case s.Stop.HandOver.IsZero() || s.Stop.AbortReason != nil:
	case s.Attempt.ToldOfOutage && pending[Save](s.Calls) && !t.reached(s.Stop.HandOver.Add(stopPatience)):
		// A successor needs the place of that line.
	case !s.RecordGone && (s.Recoverable || s.Attempt.HelperHasPlan):
		t.leave(Leave{})
	case t.reached(s.Stop.HandOver.Add(handOverPatience)):
		s.Stop.Abort, s.Stop.AbortReason = t.now, job.Failf(job.Interrupted, "the runner was told to stop before it could store the job for another runner to take over")
	}
}

// checkHoldOver: the pod has had its time or is of no more use, or a successor is to keep it.
func (t *turn) checkHoldOver() {
	switch s := &t.s; {
	case !t.canHaveShell() || t.reached(s.Debug.HeldUntil):
		t.release()
	case !s.Stop.HandOver.IsZero() && (s.Calls.idle() || t.reached(s.Stop.HandOver.Add(stopPatience))):
		t.leave(Leave{})
	}
}

// release deletes the record last, so that after a crash it still names all the rest.
func (t *turn) release() {
	if t.s.Phase < Releasing {
		t.s.Phase, t.s.Began = Releasing, t.now
		t.setCalls(append(t.returnUnused(), DeletePod{t.grace(Configured)}, DeleteRecord{})...)
	}
}

func (t *turn) grace(usual Grace) Grace {
	pod := t.s.Attempt.Pod
	if ends := pod.GraceEnds(); pod.NodeLost() || !ends.IsZero() && t.now.Sub(ends) >= deletionPatience {
		return None
	}
	return usual
}
