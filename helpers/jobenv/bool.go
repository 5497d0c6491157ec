package jobenv

import (
	"strconv"
	"strings"
)

// Bool reads true or false, in any letter case.
func Bool(j Job, key string, fallback bool) bool {
	text := strings.TrimSpace(j.Variables.Get(key))
	if text == "" {
		return fallback
	}
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		j.Log.Warnf("%s is ignored: %q is neither true nor false", key, text)
		return fallback
	}
	return value
}
