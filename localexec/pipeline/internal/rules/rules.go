// Package rules decides whether a pipeline, a job or an include applies: by
// rules, or by only and except.
package rules

import (
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/expression"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// Facts are what conditions ask about.
type Facts struct {
	// Variables are as they were written: an `if` sees no nested expansion.
	Variables job.Variables
	Files     *Files
	// Project is where `exists` looks by default.
	Project Project
}

// Rule is one entry of a rules list. Its Value holds the keywords that are not conditions.
type Rule struct {
	tree.Value
	conditions []condition
}

// condition fails its value's report if it cannot be decided.
type condition func(Facts) bool

// Read reads a rules list. A rule may have the conditions, and the other keywords.
func Read(v tree.Value, others ...string) []Rule {
	if v.IsSet() && v.Kind != tree.List {
		v.Failf(`want a list, found %s: start each rule with "- "`, v.Kind)
	}
	allowed := slices.Concat([]string{"if", "changes", "exists"}, others)
	var list []Rule
	for _, entry := range v.List() {
		rule := Rule{Value: entry.Allow(allowed...)}
		if test := entry.Get("if"); test.IsSet() {
			rule.conditions = append(rule.conditions, readIf(test))
		}
		if changes := entry.Get("changes"); changes.IsSet() {
			rule.conditions = append(rule.conditions, readChanges(changes))
		}
		if exists := entry.Get("exists"); exists.IsSet() {
			rule.conditions = append(rule.conditions, readExists(exists))
		}
		list = append(list, rule)
	}
	return list
}

// First returns the first rule whose conditions all hold, unless it says `when: never`.
func First(list []Rule, facts Facts) (Rule, bool) {
	for _, rule := range list {
		if !rule.Failed() && all(rule.conditions, facts) {
			return rule, rule.Get("when").Str() != "never"
		}
	}
	return Rule{}, false
}

func all(conditions []condition, facts Facts) bool {
	return !slices.ContainsFunc(conditions, func(holds condition) bool { return !holds(facts) })
}

func anyOf(conditions []condition) condition {
	return func(facts Facts) bool {
		return slices.ContainsFunc(conditions, func(holds condition) bool { return holds(facts) })
	}
}

func never(Facts) bool { return false }

func readIf(v tree.Value) condition {
	parsed, err := expression.Parse(v.Str())
	if err != nil {
		v.Failf("%w", err)
		return never
	}
	return func(facts Facts) bool {
		holds, err := parsed.Holds(facts.Variables.Lookup)
		if err != nil {
			v.Failf("%w", err)
		}
		return holds
	}
}
