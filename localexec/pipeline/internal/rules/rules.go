// Package rules decides whether a pipeline, a job or an include applies: by
// rules, or by only and except.
package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/expression"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// GitLab's limits on one `changes` or `exists` of a rule.
const maxPatterns, maxRegexpLength = 50, 255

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
	// keywords names each of the conditions.
	keywords []string
}

// condition fails its value's report if it cannot be decided.
type condition func(Facts) bool

var conditionKinds = []struct {
	keyword string
	read    func(tree.Value) condition
}{{"if", readIf}, {"changes", readChanges}, {"exists", readExists}}

// Read reads a rules list. A rule may have the conditions, and the other keywords.
func Read(v tree.Value, others ...string) []Rule {
	if v.IsSet() && v.Kind != tree.List {
		v.Failf(`want a list, found %s: start each rule with "- "`, v.Kind)
	}
	allowed := slices.Concat([]string{"if", "changes", "exists"}, others)
	var list []Rule
	for _, entry := range v.List() {
		rule := Rule{Value: entry.Allow(allowed...)}
		if entry.Kind == tree.Map && len(entry.Pairs) == 0 {
			entry.Failf("a rule is empty: for one that always matches, write `when: on_success`")
		}
		for _, kind := range conditionKinds {
			if value := entry.Get(kind.keyword); value.IsSet() {
				if max(len(value.Items), len(value.Get("paths").Items)) > maxPatterns {
					value.Failf("it has more than %d patterns: split the rule in two", maxPatterns)
				}
				rule.conditions, rule.keywords = append(rule.conditions, kind.read(value)), append(rule.keywords, kind.keyword)
			}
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

// Explain says why First admits nothing, with the file and the line that decided.
func Explain(v tree.Value, list []Rule, facts Facts) string {
	const mostNamed = 5
	var unmet []string
	for _, rule := range list {
		i := slices.IndexFunc(rule.conditions, func(holds condition) bool { return !holds(facts) })
		if i < 0 {
			return fmt.Sprintf("%s: this rule matches, and says `when: never`", rule.Place())
		}
		if len(unmet) < mostNamed {
			unmet = append(unmet, fmt.Sprintf("`%s` at %s", rule.keywords[i], rule.Get(rule.keywords[i]).Place()))
		}
	}
	if len(list) > mostNamed {
		unmet = append(unmet, fmt.Sprint(len(list)-mostNamed, " more"))
	}
	return fmt.Sprintf("%s: no rule matches (%s)", v.Place(), cmp.Or(strings.Join(unmet, ", "), "the list is empty"))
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
