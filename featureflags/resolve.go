package featureflags

import (
	"fmt"
	"strconv"
)

const (
	fromTable       = "[runners.feature_flags]"
	fromJob         = "the job's variables"
	fromEnvironment = "the runner's environment"
	fromDefault     = "the default"
)

var defaults = func() map[Flag]bool {
	values := map[Flag]bool{}
	for _, d := range All() {
		values[d.Flag] = d.Default
	}
	return values
}()

// Set is the value of every flag. The zero Set holds the defaults.
type Set struct {
	chosen map[Flag]choice
}

type choice struct {
	on     bool
	source string
}

// Resolve decides each flag from, highest first: the [runners.feature_flags]
// table, the job's variables, the runner's `environment`, and the default.
// A lookup may be nil. The warnings are for the job's log.
func Resolve(table map[string]bool, jobVariable, environment func(string) (string, bool)) (Set, []string) {
	set := Set{chosen: map[Flag]choice{}}
	var warnings []string
	for _, d := range All() {
		if on, ok := table[string(d.Flag)]; ok {
			set.chosen[d.Flag] = choice{on, fromTable}
			continue
		}
		text, source := lookUp(d.Flag, jobVariable, environment)
		if source == "" {
			continue
		}
		on, err := strconv.ParseBool(text)
		operators, _ := lookUp(d.Flag, nil, environment)
		turnedOn, _ := strconv.ParseBool(operators)
		switch {
		case d.StaysOn && turnedOn:
			set.chosen[d.Flag] = choice{true, fromEnvironment}
			if !on {
				warnings = append(warnings, fmt.Sprintf("%s in %s has no effect: %s turns it on", d.Flag, source, fromEnvironment))
			}
		case d.TableOnly:
			warnings = append(warnings, fmt.Sprintf("%s in %s has no effect: set it in %s", d.Flag, source, fromTable))
		case err != nil:
			// The text stays out of the warning: it may be a masked variable's.
			warnings = append(warnings, fmt.Sprintf("%s in %s is neither true nor false, so its default applies: %t", d.Flag, source, d.Default))
		default:
			set.chosen[d.Flag] = choice{on, source}
			if d.Unsupported != "" && on != d.Default {
				warnings = append(warnings, fmt.Sprintf("%s is not supported. %s", d.Flag, d.Unsupported))
			}
		}
	}
	return set, warnings
}

func lookUp(flag Flag, jobVariable, environment func(string) (string, bool)) (text, source string) {
	if jobVariable != nil {
		if text, ok := jobVariable(string(flag)); ok {
			return text, fromJob
		}
	}
	if environment != nil {
		if text, ok := environment(string(flag)); ok {
			return text, fromEnvironment
		}
	}
	return "", ""
}

// On reports whether the flag is on.
func (s Set) On(flag Flag) bool {
	if c, ok := s.chosen[flag]; ok {
		return c.on
	}
	return defaults[flag]
}

// Chosen reports whether the flag was set, and does not just have its default.
func (s Set) Chosen(flag Flag) bool {
	_, ok := s.chosen[flag]
	return ok
}

// Source names what decided the flag, in words that can follow "by" or "from".
func (s Set) Source(flag Flag) string {
	if c, ok := s.chosen[flag]; ok {
		return c.source
	}
	return fromDefault
}

// Values returns every flag by name, as jobs see them.
func (s Set) Values() map[string]bool {
	values := make(map[string]bool, len(defaults))
	for flag := range defaults {
		values[string(flag)] = s.On(flag)
	}
	return values
}
