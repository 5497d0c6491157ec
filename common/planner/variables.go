package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// variables is the list of definitions after its one pass of expansion.
type variables struct {
	// Expander substitutes the expanded values in other texts.
	*job.Expander

	// all has one entry for each definition, and final one for each key.
	all, final job.Variables
	// shared is what every container but the helper starts with.
	shared []job.Env

	// These two mark a variable also if it only refers to a marked one.
	private, setByJob map[string]bool
}

func expandAll(definitions []definition) *variables {
	unexpanded := make(job.Variables, len(definitions))
	private, setByJob := map[string]bool{}, map[string]bool{}
	for i, d := range definitions {
		unexpanded[i] = d.Variable
		private[d.Key], setByJob[d.Key] = isPrivate(d.Variable), d.origin == fromJob
	}

	vs := &variables{Expander: job.NewExpander(unexpanded), private: map[string]bool{}, setByJob: map[string]bool{}}
	tempDir := unexpanded.Get(job.TempDirVariable)
	for _, d := range definitions {
		v := d.Variable
		vs.private[v.Key] = isPrivate(v) || !v.Raw && !v.File && job.Refers(v.Value, private)
		vs.setByJob[v.Key] = d.origin == fromJob || !v.Raw && job.Refers(v.Value, setByJob)
		if !v.Raw {
			v.Value = vs.expandVariable(v, nil)
		}
		vs.all = append(vs.all, v)

		if d.origin != fromFlags && (v.Public || d.origin != fromJob) {
			if v.File {
				v.Value = path.Join(tempDir, v.Key)
			}
			vs.shared = append(vs.shared, job.Env{Key: v.Key, Value: v.Value, Private: vs.private[v.Key]})
		}
	}
	vs.final = lastOfEach(vs.all, func(v job.Variable) string { return v.Key })
	vs.Define(vs.final)
	return vs
}

// isPrivate is about what a reference yields, which for a file is only its path.
func isPrivate(v job.Variable) bool { return !v.File && (v.Masked || !v.Public) }

// settings start the names of the variables that the runner reads itself.
var settings = []string{"KUBERNETES_", "FF_", "CI_DEBUG_", "GIT_CLONE_PATH", "GIT_STRATEGY", "DOCKER_AUTH_CONFIG", fallbackKeyVariable, plan.PortVariable}

func (vs *variables) expandVariable(v job.Variable, more map[string]string) string {
	if slices.ContainsFunc(settings, func(start string) bool { return strings.HasPrefix(v.Key, start) }) {
		return vs.ExpandWith(v.Value, more)
	}
	return vs.ExpandValue(v.Value, more)
}

// lastOfEach keeps, in order, the items whose key does not come again.
func lastOfEach[List ~[]T, T any](list List, key func(T) string) List {
	var kept List
	seen := make(map[string]bool, len(list))
	for _, item := range slices.Backward(list) {
		if !seen[key(item)] {
			seen[key(item)] = true
			kept = append(kept, item)
		}
	}
	slices.Reverse(kept)
	return kept
}
