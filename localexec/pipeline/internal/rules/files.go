package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// Project is a repository on the server, at a ref. The zero Project is the working tree.
type Project struct{ Path, Ref string }

// Files answers `changes` and `exists`. It remembers its answers, as the same
// rules tend to be reused by many jobs.
type Files struct {
	// List returns all files of a project, in order.
	List func(Project) ([]string, error)
	// Changed returns, in order, the files that differ from a ref or, with none, that the event
	// changes. When there is nothing to compare with, known is false.
	Changed func(compareTo string) (paths []string, known bool, err error)

	answers map[question]bool
}

type question struct {
	changes   bool
	project   Project
	compareTo string
	pattern   string
	isRegexp  bool
}

func readChanges(v tree.Value) condition {
	if v.Kind != tree.Map {
		v.Sequence()
	}
	patterns, isRegexp := readPatterns(v, "compare_to")
	return func(facts Facts) bool {
		expand := facts.expander(v)
		q := question{changes: true, compareTo: expand(v.Get("compare_to").Str()), isRegexp: isRegexp}
		return facts.Files.matchAny(v, q, patterns, expand)
	}
}

func readExists(v tree.Value) condition {
	patterns, isRegexp := readPatterns(v, "project", "ref")
	return func(facts Facts) bool {
		expand := facts.expander(v)
		q := question{project: facts.Project, isRegexp: isRegexp}
		if project := v.Get("project"); project.IsSet() {
			q.project = Project{expand(project.Str()), expand(v.Get("ref").Str())}
		}
		return facts.Files.matchAny(v, q, patterns, expand)
	}
}

func readPatterns(v tree.Value, others ...string) (patterns []string, isRegexp bool) {
	if v.Kind != tree.Map {
		return v.Strings(), false
	}
	v.Allow(append(others, "paths", "regexp")...)
	if v.Get("regexp").IsSet() == v.Get("paths").IsSet() {
		v.Failf("set either paths or regexp")
	}
	if pattern := v.Get("regexp"); pattern.IsSet() {
		if len(pattern.Str()) > maxRegexpLength {
			pattern.Failf("it has more than %d characters: split the rule in two", maxRegexpLength)
		}
		return []string{pattern.Str()}, true
	}
	return v.Get("paths").Texts(), false
}

func (f Facts) expander(v tree.Value) func(string) string {
	known := sync.OnceValue(func() *variables.Expander { return variables.NewExpander(f.Variables) })
	return func(text string) string {
		if !strings.Contains(text, "$") {
			return text
		}
		text = variables.Substitute(text, known().Lookup)
		if err := known().Err(); err != nil {
			v.Failf("%w", err)
		}
		return text
	}
}

func (f *Files) matchAny(v tree.Value, q question, patterns []string, expand func(string) string) bool {
	if f.answers == nil {
		f.answers = map[question]bool{}
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		q.pattern = expand(pattern)
		if _, ok := f.answers[q]; !ok && !v.Failed() {
			var err error
			if f.answers[q], err = f.answer(q); err != nil {
				v.Failf("%w", err)
			}
		}
		return f.answers[q]
	})
}

func (f *Files) answer(q question) (bool, error) {
	var paths []string
	var err error
	known := true
	if q.changes {
		paths, known, err = f.Changed(q.compareTo)
	} else {
		paths, err = f.List(q.project)
	}
	if err != nil {
		return false, err
	}
	if !q.isRegexp {
		matches, err := anyMatches(q.pattern, !q.changes, paths)
		return matches || !known, err
	}
	compiled, err := regexp.Compile(q.pattern)
	if err != nil {
		return false, fmt.Errorf("only RE2 patterns are read here, without lookahead: %w", err)
	}
	return !known || slices.ContainsFunc(paths, compiled.MatchString), nil
}
