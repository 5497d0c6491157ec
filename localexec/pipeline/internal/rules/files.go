package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// Project is a repository on the server, at a ref. The zero Project is the working tree.
type Project struct{ Path, Ref string }

// Files answers `changes` and `exists`. It remembers its answers, as the same
// rules tend to be reused by many jobs.
type Files struct {
	// List returns all files of a project.
	List func(Project) ([]string, error)
	// Changed returns the files that differ from a ref or, with none, that the event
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
		return []string{pattern.Str()}, true
	}
	return v.Get("paths").Strings(), false
}

func (f Facts) expander(v tree.Value) func(string) string {
	return func(text string) string {
		if !strings.Contains(text, "$") {
			return text
		}
		expanded, err := variables.Expand(f.Variables)
		if err != nil {
			v.Failf("%w", err)
		}
		return variables.Substitute(text, expanded.Lookup)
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
	matches := glob(q.pattern, !q.changes)
	if q.isRegexp {
		compiled, err := regexp.Compile(q.pattern)
		if err != nil {
			return false, fmt.Errorf("only RE2 patterns are read here, without lookahead: %w", err)
		}
		matches = compiled.MatchString
	}
	if q.changes {
		paths, known, err := f.Changed(q.compareTo)
		return !known || slices.ContainsFunc(paths, matches), err
	}
	paths, err := f.List(q.project)
	return slices.ContainsFunc(paths, matches), err
}

// In GitLab's globs, ** crosses folders only when a slash follows it.
var starsWithoutSlash = regexp.MustCompile(`\*{2,}([^/*]|$)`)

func glob(pattern string, foldersMatch bool) func(string) bool {
	pattern = starsWithoutSlash.ReplaceAllString(pattern, "*$1")
	if foldersMatch && strings.HasSuffix(pattern, "/") {
		pattern += "**/*"
	}
	return func(path string) bool {
		matches, err := doublestar.Match(pattern, path)
		return path == pattern || (err == nil && matches)
	}
}
