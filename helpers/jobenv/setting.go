package jobenv

import (
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/featureflags"
)

// Number reads a whole number. One out of range is moved into it.
func Number(j Job, key string, fallback, low, high int64) int64 {
	text := strings.TrimSpace(j.Variables.Get(key))
	if text == "" {
		return fallback
	}
	given, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		j.Log.Warnf("%s is ignored: %q is not a whole number", key, text)
		return fallback
	}
	number := min(max(given, low), high)
	if number != given {
		j.Log.Warnf("%s must be from %d to %d: using %d", key, low, high, number)
	}
	return number
}

// Attempts reads how often something is tried.
func Attempts(j Job, key string) int { return int(Number(j, key, 1, 1, 10)) }

// Duration reads a span of time, and gives 0 for none.
func Duration(j Job, key string) time.Duration {
	text := strings.TrimSpace(j.Variables.Get(key))
	if text == "" {
		return 0
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		j.Log.Warnf("%s is ignored: %q is not a duration such as 90s or 1h30m", key, text)
		return 0
	}
	return duration
}

// Flag reports whether a feature flag is on.
func Flag(j Job, flag featureflags.Flag) bool { return j.Plan.Flags[string(flag)] }

// TransferFlag is Flag for the flags of transfers, of which GitLab Runner reads
// the value that scripts see. So a job has the last word on those.
func TransferFlag(j Job, flag featureflags.Flag) bool {
	if on, err := strconv.ParseBool(j.Variables.Get(string(flag))); err == nil {
		return on
	}
	return Flag(j, flag)
}

// Unneeded tells a job that sets a buffer's size that there is no such buffer.
func Unneeded(j Job, key string) {
	if j.Variables.Get(key) != "" {
		j.Log.Warnf("%s has no effect, because files are streamed through small buffers of a fixed size: remove it", key)
	}
}
