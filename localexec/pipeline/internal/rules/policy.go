package rules

import (
	"strings"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/expression"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// Ref is what only:refs and except:refs are compared with. A merge request has neither Branch nor Tag.
type Ref struct{ Source, Branch, Tag, ProjectPath string }

// Policy is a job's only and except.
type Policy struct {
	only, except []condition
	definition   tree.Value
}

// ReadPolicy reads a job's only and except. A job whose `only` names no refs is for
// branches and tags. So is one with no `only` at all, unless there are workflow rules.
func ReadPolicy(definition tree.Value, ref Ref, hasWorkflowRules bool) Policy {
	only := definition.Get("only")
	policy := Policy{readClauses(only, ref), readClauses(definition.Get("except"), ref), definition}
	defaultRefs := !only.IsSet() && !hasWorkflowRules || only.Kind == tree.Map && !only.Get("refs").IsSet()
	if defaultRefs && ref.Branch+ref.Tag == "" {
		policy.only = []condition{never}
	}
	return policy
}

// Admits reports whether all clauses of only hold, and none of except.
func (p Policy) Admits(facts Facts) bool {
	return all(p.only, facts) && !anyOf(p.except)(facts)
}

// Explain says why the policy does not admit the job, with the file and the line that decided.
func (p Policy) Explain(facts Facts) string {
	switch only := p.definition.Get("only"); {
	case all(p.only, facts):
		return p.definition.Get("except").Place().String() + ": `except` matches"
	case only.IsSet():
		return only.Place().String() + ": `only` does not match"
	}
	return p.definition.Place().String() + ": a job with no rules is for branches and tags only"
}

func readClauses(v tree.Value, ref Ref) []condition {
	if !v.IsSet() {
		return nil
	}
	if v.Kind != tree.Map {
		return []condition{readRefs(v, ref)}
	}
	var clauses []condition
	for key, clause := range v.Allow("refs", "variables", "changes", "kubernetes").Entries() {
		switch {
		case !clause.IsSet():
		case key == "refs":
			clauses = append(clauses, readRefs(clause, ref))
		case key == "changes":
			clauses = append(clauses, readChanges(clause))
		case key == "variables":
			var tests []condition
			for _, test := range clause.Sequence() {
				tests = append(tests, readIf(test))
			}
			clauses = append(clauses, anyOf(tests))
		case key == "kubernetes":
			clause.OneOf("active")
			clauses = append(clauses, func(facts Facts) bool { return facts.Variables.Get("CI_KUBERNETES_ACTIVE") != "" })
		}
	}
	return clauses
}

func readRefs(v tree.Value, ref Ref) condition {
	matched := false
	for _, entry := range v.Sequence() {
		matched = ref.matches(entry) || matched
	}
	return func(Facts) bool { return matched }
}

func (r Ref) matches(entry tree.Value) bool {
	pattern, project, scoped := strings.Cut(entry.Str(), "@")
	inProject := !scoped || project == r.ProjectPath
	name := r.Branch + r.Tag
	switch {
	case expression.IsPattern(pattern):
		compiled, err := expression.CompilePattern(pattern)
		if err != nil {
			entry.Failf("%w", err)
			return false
		}
		return inProject && name != "" && compiled.MatchString(name)
	case pattern == "branches":
		return inProject && r.Branch != ""
	case pattern == "tags":
		return inProject && r.Tag != ""
	}
	return inProject && (r.hasSource(pattern) || (name != "" && pattern == name))
}

// hasSource takes a source's name in the singular or the plural, as in merge_requests or pushes.
func (r Ref) hasSource(keyword string) bool {
	source := strings.TrimSuffix(r.Source, "_event")
	return keyword == source || keyword == source+"s" || (source == "push" && keyword == "pushes")
}
