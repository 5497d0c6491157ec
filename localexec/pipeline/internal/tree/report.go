package tree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/spelling"
)

// Report gathers what reading a configuration has to say. It keeps only the
// first error, so a reader may carry on with zero values and look once, at the end.
type Report struct {
	err   error
	notes []string
	noted map[string]bool
	// suspicion is something in a file's text that may be behind an error.
	suspicion string
}

// Failf records an error, unless there is one already.
func (r *Report) Failf(at Position, format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", at, fmt.Errorf(format, args...))
	}
}

// Notef records a remark, unless the same words were recorded for another place.
func (r *Report) Notef(at Position, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.noted[text] {
		return
	}
	if r.noted == nil {
		r.noted = map[string]bool{}
	}
	r.noted[text] = true
	r.notes = append(r.notes, at.String()+": "+text)
}

// Suspect records what may be behind a later error, unless something is recorded already.
func (r *Report) Suspect(text string) { r.suspicion = cmp.Or(r.suspicion, text) }

// Failed reports whether there is an error.
func (r *Report) Failed() bool { return r.err != nil }

// Err returns the first error.
func (r *Report) Err() error {
	if r.err != nil && r.suspicion != "" {
		return fmt.Errorf("%w (%s)", r.err, r.suspicion)
	}
	return r.err
}

// Notes returns the remarks, in order.
func (r *Report) Notes() []string { return r.notes }

// Advice says what to write in place of a wrong name.
func Advice(name string, choices []string) string {
	const mostListed = 12
	if nearest, _ := spelling.Nearest(name, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	switch {
	case len(choices) == 0:
		return "there is none to choose from"
	case len(choices) > mostListed:
		choices = append(slices.Clone(choices[:mostListed]), "...")
	}
	return "choose from " + strings.Join(choices, ", ")
}

// Cycle spells out the loop that name closes, when path led to it.
func Cycle(path []string, name string) string {
	return strings.Join(slices.Concat(path[slices.Index(path, name):], []string{name}), " -> ")
}
