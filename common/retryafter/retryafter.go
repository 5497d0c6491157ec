// Package retryafter reads how long a server asks to be left alone.
package retryafter

import (
	"errors"
	"net/http"
	"strconv"
	"time"
)

// Wait reads Retry-After, in seconds or as a date, or else GitLab's RateLimit-ResetTime.
// It is zero if neither asks for a wait.
func Wait(header http.Header, now time.Time) time.Duration {
	for _, name := range []string{"Retry-After", "RateLimit-ResetTime"} {
		text := header.Get(name)
		// A number that is out of range gives the largest one, which is 68 years.
		if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
			return time.Duration(seconds) * time.Second
		}
		if date, err := http.ParseTime(text); err == nil {
			return max(date.Sub(now), 0)
		}
	}
	return 0
}
