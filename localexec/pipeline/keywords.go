package pipeline

import (
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

var (
	// topLevelDefaults may stand at the top of the file, in place of under `default`.
	topLevelDefaults = []string{"image", "services", "cache", "before_script", "after_script"}
	globalKeywords   = slices.Concat(topLevelDefaults, []string{"default", "include", "stages", "variables", "workflow"})
	defaultKeywords  = slices.Concat(topLevelDefaults, []string{"artifacts", "hooks", "id_tokens", "interruptible", "retry", "tags", "timeout"})

	// serverKeywords change nothing in a job's pod.
	serverKeywords = []string{"environment", "pages", "publish", "coverage", "tags", "interruptible", "resource_group", "manual_confirmation"}
	// unsupportedKeywords keep a job from running, for these reasons.
	unsupportedKeywords = []struct{ keyword, reason string }{
		{"trigger", "only GitLab can start another pipeline"},
		{"release", "only GitLab can make a release"},
		{"secrets", "only GitLab can vouch for the job to a secret store"},
		{"id_tokens", "only GitLab can sign ID tokens"},
		{"identity", "only GitLab can vouch for the job to a cloud"},
		{"dast_configuration", "only GitLab has the DAST profiles"},
		{"run", "this runner does not run steps; use script"},
	}

	jobKeywords = slices.Concat(defaultKeywords, serverKeywords, []string{
		"script", "stage", "variables", "extends", "inherit", "inputs",
		"rules", "only", "except", "when", "start_in", "allow_failure",
		"needs", "dependencies", "parallel",
		"trigger", "release", "secrets", "identity", "dast_configuration", "run",
	})
)

func noteIgnored(v tree.Value, keywords ...string) {
	for _, keyword := range keywords {
		if value := v.Get(keyword); value.IsSet() {
			value.Notef("%s is passed over: only a GitLab server acts on it", keyword)
		}
	}
}

func unsupported(definition tree.Value) string {
	for _, entry := range unsupportedKeywords {
		if value := definition.Get(entry.keyword); value.IsSet() && (value.Kind != tree.Map || len(value.Pairs) > 0) {
			return entry.keyword + ": " + entry.reason
		}
	}
	return ""
}

// isGlobal tells keywords from jobs. GitLab reserves neither default nor workflow: with a script, they are jobs.
func isGlobal(name string, v tree.Value) bool {
	return slices.Contains(globalKeywords, name) && (name != "default" && name != "workflow" || !isJob(v))
}

// global returns the value of a keyword that may be a job's name instead.
func (r *reader) global(keyword string) tree.Value {
	v := r.root.Get(keyword)
	if !isGlobal(keyword, v) {
		return v.With(&tree.Node{At: v.At})
	}
	return v
}

func (r *reader) readDefaults() []tree.Pair {
	section := r.global("default").Allow(defaultKeywords...)
	defaults := slices.Clone(section.Pairs)
	for _, keyword := range topLevelDefaults {
		if value := r.root.Get(keyword); value.IsSet() {
			if section.Get(keyword).IsSet() {
				value.Failf("it is set here and under default: keep the one under default")
			}
			pair, _ := r.root.Lookup(keyword)
			defaults = append(defaults, pair)
		}
	}
	return defaults
}

// withDefaults fills in the keywords that the job inherits, and has not set.
func (r *reader) withDefaults(definition tree.Value) tree.Value {
	choice := definition.Get("inherit").Allow("default", "variables").Get("default")
	if choice.Kind == tree.List {
		for _, keyword := range choice.List() {
			keyword.OneOf(defaultKeywords...)
		}
	}
	inherits := readInheritance(choice)
	pairs := slices.Clone(definition.Pairs)
	for _, pair := range r.defaults {
		if inherits(pair.Key) && !definition.Get(pair.Key).IsSet() {
			pairs = append(pairs, pair)
		}
	}
	return definition.With(tree.NewMap(definition.At, pairs))
}

// readInheritance reads true, false or a list of names.
func readInheritance(v tree.Value) func(name string) bool {
	if v.Kind == tree.List {
		names := v.Strings()
		return func(name string) bool { return slices.Contains(names, name) }
	}
	all := v.BoolOr(true)
	return func(string) bool { return all }
}
