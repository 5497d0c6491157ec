// Package expression evaluates the conditions of rules:if and only:variables.
package expression

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Lookup finds a variable.
type Lookup func(name string) (string, bool)

// Expression is a parsed condition.
type Expression struct{ root term }

// Holds evaluates the condition. It fails only if a variable holds a broken pattern.
func (e Expression) Holds(variables Lookup) (bool, error) {
	s := scope{variables: variables}
	holds := e.root(&s).truthy()
	return holds && s.err == nil, s.err
}

type scope struct {
	variables Lookup
	err       error
}

type term func(*scope) value

// value is null when zero.
type value struct {
	defined bool
	text    string
	isFalse bool
	pattern *regexp.Regexp
}

func text(s string) value { return value{defined: true, text: s} }

func boolean(b bool) value { return value{defined: true, text: strconv.FormatBool(b), isFalse: !b} }

func (v value) truthy() bool { return strings.TrimSpace(v.text) != "" && !v.isFalse }

func (v value) equals(other value) bool { return v.defined == other.defined && v.text == other.text }

func (s *scope) matches(subject, pattern value) bool {
	switch {
	case pattern.pattern != nil:
		return pattern.pattern.MatchString(subject.text)
	case !pattern.defined:
		return false
	case !IsPattern(pattern.text):
		// GitLab documents this: with no pattern on the right, it looks for the left side in it.
		return strings.Contains(pattern.text, subject.text)
	}
	compiled, err := CompilePattern(pattern.text)
	if err != nil {
		s.err = err
		return false
	}
	return compiled.MatchString(subject.text)
}

var patternSyntax = regexp.MustCompile(`(?s)^/(.*)/([ismU]*)$`)

// IsPattern reports whether the text has the form /pattern/flags.
func IsPattern(text string) bool { return patternSyntax.MatchString(text) }

// CompilePattern compiles a text for which IsPattern holds.
func CompilePattern(text string) (*regexp.Regexp, error) {
	parts := patternSyntax.FindStringSubmatch(text)
	source := parts[1]
	if parts[2] != "" {
		source = "(?" + parts[2] + ")" + source
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("%s is not an RE2 pattern: %w", text, err)
	}
	return compiled, nil
}
