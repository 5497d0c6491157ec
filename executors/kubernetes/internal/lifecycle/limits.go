package lifecycle

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// The limits of a job's usual path that the config does not set. Those of reruns and sizing are in their files.
const (
	firstRetryPause = 250 * time.Millisecond
	maxReplacements = 5
	// replacementPause keeps a node that refuses every pod from using up the replacements at once.
	replacementPause = time.Second
	// quietStart is how long an ordinary start goes without comment.
	quietStart = 3 * time.Second
	roomPause  = 2 * time.Second

	// A pod that cannot be watched is read this often while it is young, and while its result is explained.
	youth, youthfulPoll, explainingPoll = 5 * time.Second, 250 * time.Millisecond, 500 * time.Millisecond
	// A watch can stall, so a pod that has no stream is read after this long without news.
	pendingPoll, detachedPoll = 15 * time.Second, 3 * time.Second
	lookPause                 = time.Second

	// The kubelet takes a second or two to report what the helper sees at once.
	statusLag, maxStatusLag = 2 * time.Second, 8 * time.Second
	// outputLag is how long the last lines of other containers may be on their way.
	outputLag = time.Second

	// quietOutage is how long a running job may have no stream before its log says so.
	quietOutage = time.Minute
	// cancelPatience is how long a cancel waits for a stream before the pod is deleted.
	cancelPatience = 10 * time.Second
	// abortPatience is how long an attached helper has to answer an abort.
	abortPatience = 5 * time.Second
	// stopPatience is how long a canceled or aborted job waits for the API server before it is reported.
	stopPatience = 5 * time.Second
	// handOverPatience is how long a hand-over waits until a successor could finish the job.
	handOverPatience = 15 * time.Second
	// deletionPatience is how long after its grace period a silent pod counts as gone.
	deletionPatience = 10 * time.Second
	// resultPatience is how long past the deadline a started pod has to deliver its result.
	resultPatience = 15 * time.Second
	// reportMargin is the part of the token's life that is kept for reporting the result.
	reportMargin = 30 * time.Second
)

// Limits are those that the config sets.
type Limits struct {
	PollTimeout, PrepareTimeout, PollInterval, MaxRetryPause, CleanupTimeout, NodeTimeout, WorkspaceWait time.Duration
}

// LimitsOf reads an entry.
func LimitsOf(runner *config.Runner) Limits {
	k := &runner.Kubernetes
	return Limits{
		PollTimeout: k.EffectivePollTimeout(), PrepareTimeout: runner.PrepareTimeout, PollInterval: k.EffectivePollInterval(),
		MaxRetryPause: k.EffectiveRetryBackoffMax(), CleanupTimeout: k.EffectiveCleanupResourcesTimeout(), NodeTimeout: k.EffectiveNodeTimeout(),
		WorkspaceWait: k.Workspaces.EffectiveWait(),
	}
}

// startDeadline is when a job that has not started has waited long enough.
func (t *turn) startDeadline() time.Time {
	deadline := earlier(t.s.Began.Add(t.limits.PollTimeout), t.s.Ticket.Deadline())
	if t.limits.PrepareTimeout > 0 && t.s.Reruns == 0 && !t.s.DroppedWorkspace {
		return earlier(deadline, t.s.Ticket.Taken.Add(t.limits.PrepareTimeout))
	}
	return deadline
}

// startTimeoutError names the limit that set the startDeadline, and what the job was waiting for.
func (t *turn) startTimeoutError(wait podstatus.Wait) *job.Failure {
	failure := job.Failf(job.Timeout, "the job did not start within prepare_timeout (%s)", t.limits.PrepareTimeout)
	switch deadline := t.startDeadline(); {
	case deadline.Equal(t.s.Began.Add(t.limits.PollTimeout)):
		failure = job.Failf(job.SystemFailure, "the job did not start within poll_timeout (%s)", t.limits.PollTimeout)
	case deadline.Equal(t.s.Ticket.Deadline()):
		failure = job.TimedOut(t.s.Ticket.Timeout)
	}
	failure.Message += "; it was waiting for " + wait.For
	return failure.Because(wait.FailureCause())
}

// reportDeadline is when the job must be reported, whatever the cluster does.
func (t *turn) reportDeadline() time.Time {
	return later(t.s.Ticket.Deadline().Add(job.TokenGrace-reportMargin), t.s.Began.Add(reportMargin))
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
