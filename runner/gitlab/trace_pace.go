package gitlab

import (
	"cmp"
	"strconv"
	"time"
)

const (
	// eagerTime is the start of a job, in which its log is sent whatever GitLab advises.
	eagerTime = 5 * time.Second
	// logInterval is how long urgent output gathers after a call.
	logInterval = time.Second
	// shortInterval is the time between calls at a job's start, and where an answer has no advice.
	shortInterval = 3 * time.Second
	// longestInterval bounds how late a cancel is seen: GitLab tells of one only in an answer.
	longestInterval = 20 * time.Second
	// relaxedInterval takes its place under TraceOptions.Relaxed.
	relaxedInterval = time.Minute
	// adviceLife is how long a short interval lasts if no append renews it. GitLab gives advice only in
	// answer to an append, so a silent job would never learn that its page was closed.
	adviceLife = time.Minute
)

// advice is the time between calls that GitLab asked for, and when it did.
type advice struct {
	interval time.Duration
	given    time.Time
}

// logPace gives the time between two calls about a job that has output.
func (t *Trace) logPace() time.Duration {
	return t.bounded(cmp.Or(t.advice.Load().interval, shortInterval))
}

// statePace is the same for a silent job.
func (t *Trace) statePace() time.Duration {
	if advised := t.advice.Load(); time.Since(advised.given) > adviceLife {
		return t.bounded(max(advised.interval, longestInterval))
	}
	return t.logPace()
}

func (t *Trace) bounded(interval time.Duration) time.Duration {
	if t.isEager() || t.waitingForLog.Load() {
		return min(interval, shortInterval)
	}
	if t.options.Relaxed {
		return min(interval, relaxedInterval)
	}
	return min(interval, longestInterval)
}

func (t *Trace) isEager() bool { return time.Since(t.began) < eagerTime }

func (a answer) advisedInterval() time.Duration {
	seconds, _ := strconv.ParseUint(a.header.Get("X-GitLab-Trace-Update-Interval"), 10, 31)
	return time.Duration(seconds) * time.Second
}
