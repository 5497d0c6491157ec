package pipeline

import (
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

var (
	// topLevelDefaults may stand at the top of the file, in place of under `default`.
	topLevelDefaults = []string{"image", "services", "cache", "before_script", "after_script"}
	globalKeywords   = slices.Concat(topLevelDefaults, []string{"default", "include", "stages", "variables", "workflow"})
	defaultKeywords  = slices.Concat(topLevelDefaults, []string{"artifacts", "hooks", "id_tokens", "identity", "interruptible", "retry", "tags", "timeout"})

	// serverKeywords are for GitLab to act on.
	serverKeywords = []string{"pages", "publish", "tags", "interruptible", "manual_confirmation"}

	jobKeywords = slices.Concat(defaultKeywords, serverKeywords, []string{
		"script", "stage", "variables", "extends", "inherit", "inputs",
		"rules", "only", "except", "when", "start_in", "allow_failure",
		"needs", "dependencies", "parallel", "environment", "coverage", "resource_group",
		"trigger", "release", "secrets", "dast_configuration", "run",
	})
)

func noteIgnored(v tree.Value, keywords ...string) {
	for _, keyword := range keywords {
		if value := v.Get(keyword); value.IsSet() {
			value.Notef("%s is ignored: only a GitLab server acts on it", keyword)
		}
	}
}

// unsupported says why a job has nothing that can run here.
func unsupported(definition tree.Value) string {
	switch trigger := definition.Get("trigger"); {
	case definition.Get("run").IsSet():
		return "run: this runner does not run steps; use script"
	case trigger.IsSet() && !trigger.Get("include").IsSet():
		return "trigger: only GitLab can start another project's pipeline"
	case !trigger.IsSet() && !definition.Get("script").IsSet():
		return "needs: only GitLab knows the status of another project's pipeline"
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
	if timeout := section.Get("timeout"); timeout.IsSet() {
		timeout.Notef("default:timeout holds here, but GitLab's reference says that GitLab ignores it: set it in each job")
	}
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
	if definition.Get("trigger").IsSet() {
		return definition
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
