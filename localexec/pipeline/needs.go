package pipeline

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// maxNeeds is far above GitLab's default, which its administrators may raise.
const maxNeeds = 1000

type need struct {
	entry               tree.Value
	name                string
	artifacts, optional bool
}

var matrixExpression = regexp.MustCompile(`\$\[\[\s*matrix\.([\w-]+)\s*\]\]`)

func (j *Job) readNeeds(v tree.Value, matrix job.Variables) {
	if !v.IsSet() {
		return
	}
	j.HasNeeds, j.needs = true, nil
	for _, entry := range v.List() {
		if len(j.needs) >= maxNeeds {
			v.Failf("a job has at most %d needs: let it wait by stage", maxNeeds)
			return
		}
		if entry.Kind != tree.Map {
			j.needs = append(j.needs, need{entry: entry, name: entry.Str(), artifacts: true})
			continue
		}
		entry.Allow("job", "artifacts", "optional", "parallel", "project", "ref", "pipeline")
		if entry.Get("project").IsSet() || entry.Get("pipeline").IsSet() {
			j.Unsupported = cmp.Or(j.Unsupported, "needs: only GitLab can reach another pipeline")
			continue
		}
		for _, instance := range readInstances(entry.Require("job").Str(), entry.Get("parallel")) {
			name := matrixExpression.ReplaceAllStringFunc(instance.name, func(written string) string {
				value, ok := matrix.Lookup(matrixExpression.FindStringSubmatch(written)[1])
				if !ok {
					entry.Failf("%s is not in this job's own parallel:matrix", written)
				}
				return value
			})
			j.needs = append(j.needs, need{entry, name, entry.Get("artifacts").BoolOr(true), entry.Get("optional").BoolOr(false)})
		}
	}
}

// index finds jobs by their own name, and by that of their matrix.
type index map[string][]*Job

func newIndex(jobs []*Job) index {
	x := index{}
	for _, j := range jobs {
		x[j.Name] = append(x[j.Name], j)
		if j.group != j.Name {
			x[j.group] = append(x[j.group], j)
		}
	}
	return x
}

func (x index) advice(name string) string { return tree.Advice(name, slices.Sorted(maps.Keys(x))) }

// link decides what each included job waits for, and whose artifacts it gets.
func link(all []*Job) {
	defined := newIndex(all)
	for _, j := range all {
		if first := defined[j.Name][0]; first.group != j.group && first.Name == j.Name {
			j.definition.Failf("another job is named %q too: rename one", j.Name)
		}
	}
	byStage := slices.DeleteFunc(slices.Clone(all), func(j *Job) bool { return !j.included })
	slices.SortStableFunc(byStage, func(a, b *Job) int { return a.stageIndex - b.stageIndex })
	stageStart := 0
	for i, j := range byStage {
		if j.stageIndex != byStage[stageStart].stageIndex {
			stageStart = i
		}
		if j.HasNeeds {
			j.linkNeeds(defined)
		} else {
			j.After = byStage[:stageStart:stageStart]
			j.Dependencies = j.After
		}
		j.narrowDependencies(defined)
	}
	cleared := map[*Job]bool{}
	for _, j := range byStage {
		checkCycles(j, nil, cleared)
	}
}

func (j *Job) linkNeeds(defined index) {
	linked := map[*Job]bool{}
	for _, n := range j.needs {
		if len(defined[n.name]) == 0 && !n.optional && !n.entry.Failed() {
			n.entry.Failf("there is no job %q; %s", n.name, defined.advice(n.name))
		}
		for _, needed := range defined[n.name] {
			switch {
			case !needed.included && !n.optional:
				n.entry.Failf("%q is not in this pipeline, by its rules, only or except: give both jobs the same conditions, or add `optional: true`", needed.Name)
			case needed.stageIndex > j.stageIndex && needed.included:
				n.entry.Failf("%q is in the later stage %s: move one of the two jobs", needed.Name, needed.Stage)
			case needed.included && !linked[needed]:
				linked[needed] = true
				if j.After = append(j.After, needed); n.artifacts {
					j.Dependencies = append(j.Dependencies, needed)
				}
			}
		}
	}
}

func (j *Job) narrowDependencies(defined index) {
	list := j.definition.Get("dependencies")
	if !list.IsSet() || list.Failed() {
		return
	}
	wanted := map[*Job]bool{}
	for _, entry := range list.List() {
		name := entry.Str()
		if len(defined[name]) == 0 {
			entry.Failf("there is no job %q; %s", name, defined.advice(name))
			return
		}
		for _, dependency := range defined[name] {
			if wanted[dependency] = true; dependency.stageIndex > j.stageIndex {
				entry.Failf("%q is in the later stage %s: move one of the two jobs", name, dependency.Stage)
			}
		}
		if j.HasNeeds && !slices.ContainsFunc(defined[name], func(d *Job) bool { return !d.included || slices.Contains(j.After, d) }) {
			entry.Notef("%s gets no artifacts from %q, which is not in its needs", j.group, name)
		}
	}
	j.Dependencies = slices.DeleteFunc(slices.Clone(j.Dependencies), func(d *Job) bool { return !wanted[d] })
}

// checkCycles follows only needs: what a job waits for by stage is always earlier.
func checkCycles(j *Job, path []*Job, cleared map[*Job]bool) {
	if cleared[j] || !j.HasNeeds || j.definition.Failed() {
		return
	}
	if start := slices.Index(path, j); start >= 0 {
		var names []string
		for _, step := range path[start:] {
			names = append(names, step.Name)
		}
		j.needs[0].entry.Failf("the jobs need each other in a cycle: %s; remove one of these needs", tree.Cycle(names, j.Name))
		return
	}
	path = append(path, j)
	for _, needed := range j.After {
		checkCycles(needed, path, cleared)
	}
	cleared[j] = true
}
