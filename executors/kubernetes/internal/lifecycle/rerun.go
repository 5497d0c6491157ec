package lifecycle

// A job that has consented runs again when the platform takes its pod. Two pods never run it
// at once, unless the first one's node is given up, and at most one of them uploads.

import (
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

var platformCauses = []job.Cause{job.CauseEvicted, job.CausePreempted, job.CauseNodeLost, job.CausePodDeleted}

// forcedStop is more than a kubelet takes to kill a pod that was deleted by force.
const forcedStop = 5 * time.Second

func (t *turn) wouldRerun(failure *job.Failure) bool {
	s := &t.s
	return failure != nil && slices.Contains(platformCauses, failure.Cause) && s.Reruns < s.MaxReruns &&
		!s.Attempt.Uploads && !s.Attempt.Passed && !s.Stop.wanted() && !s.RecordGone && t.now.Before(s.Ticket.Deadline())
}

// wouldRerunAfter is false for a script that had failed before its pod was told to stop.
func (t *turn) wouldRerunAfter(result *wire.Result) bool {
	failedByItself := result.Failure != nil && result.Failure.Reason == job.ScriptFailure && !result.Disrupted
	if failedByItself || result.Sealed && !result.Rerun {
		return false
	}
	return t.wouldRerun(t.s.Attempt.Pod.Explain(result, *t.s.Ticket, t.now))
}

// endOrRerun is for a lost pod that may have run the job. A rerun waits until that pod has ended, or its node is given up.
func (t *turn) endOrRerun(cause *job.Failure) {
	s, a := &t.s, &t.s.Attempt
	var pause time.Duration
	switch {
	case t.leavesFailedWorkspace():
		t.dropWorkspace(workspaces.Broken, a.Result.Failure.Message)
		return
	case a.Result != nil && a.Result.Rerun && !s.Stop.Cancel.IsZero():
		t.end(job.Failf(job.Canceled, "canceled"))
		return
	case a.Result == nil && !t.wouldRerun(cause), a.Result != nil && !t.wouldRerunAfter(a.Result):
		t.end(cause)
		return
	case a.Pod.ScriptsEnded():
	case a.Stream.Phase == Attached:
		return
	case a.Vanished || a.Deleted:
		pause = forcedStop
	case cause.Cause != job.CauseNodeLost:
		return
	}
	s.Reruns, s.Began = s.Reruns+1, t.now
	t.newPod(Replace{Why: cause.Message, Rerun: true, Requests: a.Pod.Requests(), Usage: a.Usage}, pause)
}

// answerUpload has the record say that the job cannot run again, before it allows an upload.
func (t *turn) answerUpload() (allowed, settled bool) {
	a := &t.s.Attempt
	switch {
	case a.Uploading == nil:
		return false, false
	case t.wouldRerunAfter(a.Uploading), a.Workspace.Held && blamesWorkspace(a.Uploading):
		return false, true
	case !a.Uploads && t.s.Reruns < t.s.MaxReruns:
		a.Uploads = true
		t.enqueue(t.save())
	}
	// An outage of the API server must not cost a job its artifacts.
	return true, !pending[Save](t.s.Calls) || t.reached(a.UploadingAt.Add(maxStatusLag))
}
