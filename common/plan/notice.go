package plan

import "time"

// leastSaving is kept of any notice that is twice as long. In one below shortestNotice, nothing could be saved.
const leastSaving, shortestNotice = 10 * time.Second, 3 * time.Second

// SavingTime is how long before the end of a notice the script is stopped, so that the job can save its work.
func SavingTime(notice time.Duration) time.Duration {
	switch {
	case notice < shortestNotice:
		return 0
	case notice < 2*leastSaving:
		return notice / 3
	}
	return max(notice/3, leastSaving)
}
