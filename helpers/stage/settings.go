package stage

import (
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/featureflags"
)

// On reports whether a feature flag is on for the job.
func (j Job) On(flag featureflags.Flag) bool { return j.Plan.Flags[string(flag)] }

// Bool reads a variable. If it is set to something else, the log says so.
func (j Job) Bool(key string, fallback bool) bool {
	return read(j, key, fallback, "true or false", func(text string) (bool, error) {
		return strconv.ParseBool(strings.ToLower(text))
	})
}

// Int is like Bool, for a whole number.
func (j Job) Int(key string, fallback int) int {
	return read(j, key, fallback, "a whole number", strconv.Atoi)
}

func read[T bool | int](j Job, key string, fallback T, wanted string, parse func(string) (T, error)) T {
	text := strings.TrimSpace(j.Variables.Get(key))
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		j.Log.Warnf("%s=%s is not %s. Using %v.", key, text, wanted, fallback)
		return fallback
	}
	return value
}
