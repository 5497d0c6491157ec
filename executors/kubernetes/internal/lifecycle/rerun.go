package lifecycle

// A job that has consented runs again when the platform takes its pod. Two pods never run it
// at once, unless the first one's node is given up, and at most one of them uploads.

import (
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
)

var platformCauses = []job.Cause{job.CauseEvicted, job.CausePreempted, job.CauseNodeLost, job.CausePodDeleted}

func (t *turn) wouldRerun(failure *job.Failure) bool {
	s := &t.s
	return failure != nil && slices.Contains(platformCauses, failure.Cause) && s.Reruns < s.MaxReruns &&
		!s.Attempt.Uploads && !s.Attempt.Passed && !s.Stop.wanted() && !s.RecordGone && t.now.Before(s.Ticket.Deadline())
}

// endOrRerun is for a lost pod that may have run the job. A rerun waits until that pod has ended.
func (t *turn) endOrRerun(cause *job.Failure, ended bool) {
	s, result := &t.s, t.s.Attempt.Result
	why := cause
	if result != nil {
		why = s.Attempt.Pod.Explain(result, *s.Ticket, t.now)
	}
	switch closed := result != nil && result.Sealed && !result.Rerun; {
	case closed || !t.wouldRerun(why):
		t.end(cause)
	case ended:
		s.Reruns, s.Began = s.Reruns+1, t.now
		t.newPod(Replace{Why: cause.Message, Rerun: true}, 0)
	}
}

// answerUpload returns nil while there is no answer. Before a yes, the record says that the job cannot run again.
func (t *turn) answerUpload() *bool {
	a := &t.s.Attempt
	switch {
	case a.Uploading == nil:
		return nil
	case t.wouldRerun(a.Pod.Explain(a.Uploading, *t.s.Ticket, t.now)):
		return new(false)
	case !a.Uploads && t.s.Reruns < t.s.MaxReruns:
		a.Uploads = true
		t.enqueue(t.save())
	}
	// An outage of the API server must not cost a job its artifacts.
	if pending[Save](t.s.Calls) && !t.reached(a.UploadingAt.Add(maxStatusLag)) {
		return nil
	}
	return new(true)
}
