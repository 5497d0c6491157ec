package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const maxParallel = 200

// instance is one of the jobs that a definition makes. Without `parallel`, its index is 0.
type instance struct {
	name         string
	index, total int
	matrix       job.Variables
}

func readInstances(name string, parallel tree.Value) []instance {
	if !parallel.IsSet() {
		return []instance{{name: name, total: 1}}
	}
	var instances []instance
	if parallel.Kind != tree.Map {
		total := parallel.Int(1, maxParallel)
		for i := range total {
			instances = append(instances, instance{name: fmt.Sprintf("%s %d/%d", name, i+1, total), index: i + 1, total: total})
		}
		return instances
	}
	combinations := readMatrix(parallel.Allow("matrix").Require("matrix"))
	for i, matrix := range combinations {
		values := make([]string, len(matrix))
		for k, v := range matrix {
			values[k] = v.Value
		}
		next := instance{name + ": [" + strings.Join(values, ", ") + "]", i + 1, len(combinations), matrix}
		if same := slices.IndexFunc(instances, func(other instance) bool { return other.name == next.name }); same >= 0 {
			parallel.Notef("two jobs of the matrix are named %q, and the later one replaces the earlier", next.name)
			instances[same] = next
		} else {
			instances = append(instances, next)
		}
	}
	return instances
}

// readMatrix lists the combinations of each entry, with the last variable changing fastest.
func readMatrix(matrix tree.Value) []job.Variables {
	var all []job.Variables
	for _, entry := range matrix.Sequence() {
		combinations := []job.Variables{nil}
		for key, values := range entry.Entries() {
			choices := values.List()
			if len(choices) == 0 {
				values.Failf(`it has no value: give it some, or [""] for an empty one`)
			}
			if len(all)+len(combinations)*len(choices) > maxParallel {
				matrix.Failf("it makes more than %d jobs: drop some values, or split the job", maxParallel)
				return nil
			}
			var longer []job.Variables
			for _, combination := range combinations {
				for _, choice := range choices {
					longer = append(longer, append(slices.Clone(combination), job.Variable{Key: key, Value: choice.Scalar(), Public: true}))
				}
			}
			combinations = longer
		}
		if len(entry.Pairs) == 0 {
			entry.Failf("want variables, as in `- OS: [linux, darwin]`")
			return nil
		}
		all = append(all, combinations...)
	}
	return all
}
