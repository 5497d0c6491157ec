package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// maxProblems keeps the report short and quick if the file is not a config at all.
const maxProblems = 500

// Problem is something wrong in a config, and where it stands.
type Problem struct {
	File string
	// Line and Column count from 1. They are 0 where no place can be given.
	Line, Column int
	Message      string

	// fatal problems stop the file from loading.
	fatal bool
}

// String has the form that editors and CI systems link to.
func (p Problem) String() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: %s", p.File, p.Message)
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
}

// report collects the problems of one document.
type report struct {
	file     string
	doc      *tomldoc.Document
	problems []Problem
	failures int
}

func (r *report) warn(at *tomldoc.Node, format string, args ...any) {
	if !r.full() {
		r.add(at, false, fmt.Sprintf(format, args...))
		if r.full() {
			r.add(at, false, fmt.Sprintf("there are over %d problems, and the rest are not listed", maxProblems))
		}
	}
}

func (r *report) fail(at *tomldoc.Node, format string, args ...any) {
	if r.failures++; r.failures <= maxProblems {
		r.add(at, true, fmt.Sprintf(format, args...))
	}
}

func (r *report) full() bool { return len(r.problems) >= maxProblems }

func (r *report) add(at *tomldoc.Node, fatal bool, message string) {
	problem := Problem{File: r.file, Message: message, fatal: fatal}
	if r.doc != nil {
		problem.Line, problem.Column = r.doc.Position(at.Offset)
	}
	r.problems = append(r.problems, problem)
}

func (r *report) line(node *tomldoc.Node) int {
	if r.doc == nil {
		return 0
	}
	line, _ := r.doc.Position(node.Offset)
	return line
}

// sorted returns the problems in the order of the file, each once.
func (r *report) sorted() []Problem {
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return slices.Compact(r.problems)
}

// outcome splits the problems into warnings and an error.
func (r *report) outcome() (warnings []Problem, err error) {
	var failures []error
	for _, problem := range r.sorted() {
		if problem.fatal {
			failures = append(failures, errors.New(problem.String()))
		} else {
			warnings = append(warnings, problem)
		}
	}
	return warnings, errors.Join(failures...)
}
