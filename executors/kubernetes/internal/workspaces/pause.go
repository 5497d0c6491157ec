package workspaces

import "time"

const firstPause, longestPause = 2 * time.Minute, 30 * time.Minute

// pause keeps jobs from making new claims while those fail, so that they do not all wait for the same cause.
// The zero value holds nobody back.
type pause struct {
	why string
	// length doubles with each failure that comes after it has passed.
	length       time.Duration
	since, until time.Time
}

func (p pause) after(why string, now time.Time) pause {
	if now.Sub(p.since) < p.length {
		return p // another of the jobs that tried together
	}
	length := min(max(2*p.length, firstPause), longestPause)
	return pause{why, length, now, now.Add(length)}
}

func (p pause) holds(now time.Time) bool { return now.Before(p.until) }

// tried holds other jobs back while one finds out whether the cause has passed.
func (p pause) tried(now time.Time, wait time.Duration) pause {
	if p.length > 0 {
		p.until = now.Add(wait + wait/2)
	}
	return p
}

// stale means that no job has met the cause for so long that it may be forgotten.
func (p pause) stale(now time.Time) bool { return now.Sub(p.until) > longestPause }
