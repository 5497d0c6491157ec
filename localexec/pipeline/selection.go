package pipeline

import (
	"fmt"
	"slices"
)

// Selection is the part of a pipeline that is to run.
type Selection struct {
	// Jobs are in the order of the file.
	Jobs []*Job
	// Named holds those that were asked for, by their own name or by their matrix's.
	Named map[*Job]bool
}

// Select picks the named jobs and what they need, or with no names, all jobs. A
// job without `needs` needs those of earlier stages whose artifacts it would get.
func (p *Pipeline) Select(names []string) (Selection, error) {
	if len(names) == 0 {
		return Selection{Jobs: p.Jobs}, nil
	}
	jobs := newIndex(p.Jobs)
	named, picked := map[*Job]bool{}, map[*Job]bool{}
	for _, name := range names {
		switch {
		case len(jobs[name]) > 0:
		case slices.Contains(p.omitted, name):
			return Selection{}, fmt.Errorf("the job %q is not in this pipeline, by its own conditions or the workflow's: meet them with --branch, --tag, --source or --var", name)
		default:
			return Selection{}, fmt.Errorf("there is no job %q; %s", name, jobs.advice(name))
		}
		for _, j := range jobs[name] {
			named[j] = true
			j.pick(picked)
		}
	}
	return Selection{slices.DeleteFunc(slices.Clone(p.Jobs), func(j *Job) bool { return !picked[j] }), named}, nil
}

func (j *Job) pick(picked map[*Job]bool) {
	if picked[j] {
		return
	}
	picked[j] = true
	if j.HasNeeds {
		for _, needed := range j.After {
			needed.pick(picked)
		}
		return
	}
	for _, earlier := range j.Dependencies {
		if j.definition.Get("dependencies").IsSet() || (earlier.When != Manual && len(earlier.template.Artifacts) > 0) {
			earlier.pick(picked)
		}
	}
}
