package lifecycle

import (
	"time"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

func (t *turn) notePod(event Event) {
	if !t.hasPod() {
		return
	}
	a := &t.s.Attempt
	var asked time.Time
	switch e := event.(type) {
	case LookFailed:
		a.Looks.InFlight, a.Looks.Failed = false, t.now
		return
	case PodGone:
		asked, a.Vanished = e.Asked, true
	case PodSeen:
		asked, a.Deleted = e.Asked, a.Deleted || e.Deleted
		t.seePod(e.Pod)
		if !asked.IsZero() {
			t.doubtInheritedStart(e.Pod)
		}
	}
	if a.Looks.Heard = t.now; !asked.IsZero() {
		a.Looks.InFlight, a.Looks.Asked = false, asked
	}
}

func (t *turn) seePod(pod podstatus.Facts) {
	a := &t.s.Attempt
	if pod.OlderThan(a.Pod) {
		return
	}
	a.Pod = pod.WithOwnLimits(t.s.OwnMemoryLimits)
	if !a.Scheduled && pod.Scheduled() {
		a.Scheduled = true
		t.countStep("scheduled")
	}
	a.Accepted = a.Accepted || pod.Accepted()
	if !a.Started && pod.Started() {
		a.Started, a.Stream.DownSince = true, t.now
	}
	if a.Started && a.SelfStart {
		a.Ran = Yes
	}
}

// doubtInheritedStart takes a current reading. No runner greets a pod that has not started or been claimed,
// so the log is still the runner's to write. Nothing has run either, unless the pod can start by itself.
func (t *turn) doubtInheritedStart(pod podstatus.Facts) {
	a := &t.s.Attempt
	if !a.Inherited || a.Ungreeted || !pod.Unclaimed() && (a.Started || !pod.NeverStarted()) {
		return
	}
	a.Ungreeted = true
	t.do(WriteDirectly{})
	if !a.SelfStart {
		a.Ran = No // only format 1 binds such a pod
	}
}

// look reads the pod when a limit calls for it, or when news is overdue.
func (t *turn) look() {
	a := &t.s.Attempt
	if t.s.Watched && !a.Looks.Watching {
		a.Looks.Watching = true
		t.do(Watch{})
	}
	if a.Looks.InFlight {
		return
	}
	due, wanted := t.now, t.needsLook || a.Looks.Asked.IsZero() && a.Inherited
	if interval, polled := t.pollInterval(); polled && !wanted {
		due, wanted = a.Looks.Heard.Add(interval), true
	}
	if wanted && t.reached(later(due, a.Looks.Failed.Add(lookPause))) {
		a.Looks.InFlight = true
		t.do(Look{})
	}
}

func (t *turn) pollInterval() (interval time.Duration, polled bool) {
	a, watched := &t.s.Attempt, t.s.Watched
	switch {
	case watched && a.Stream.Phase == Attached:
		return 0, false
	case t.s.Phase == Held:
		return pendingPoll, !watched
	case !a.Started && !t.s.Stop.Cancel.IsZero():
		return lookPause, true
	case watched && a.Started:
		return detachedPoll, true
	case watched:
		return pendingPoll, true
	case t.s.Phase == Explaining && a.Explained == nil:
		return explainingPoll, true
	case !a.Started && t.now.Sub(a.Since) < youth:
		return youthfulPoll, true
	}
	return t.limits.PollInterval, true
}

// overdue reports that a limit has passed, and that the pod has been read since.
func (t *turn) overdue(limit time.Time) bool {
	if !t.reached(limit) {
		return false
	}
	read := !t.s.Attempt.Looks.Asked.Before(limit)
	t.needsLook = t.needsLook || !read
	return read
}
