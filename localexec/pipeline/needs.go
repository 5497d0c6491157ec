package pipeline

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const (
	// These are GitLab's default limits, which its administrators may raise.
	usualNeeds, usualForeignNeeds = 50, 5

	maxNeeds = 1000
)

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
	j.HasNeeds, j.needs, j.foreignNeeds = true, nil, nil
	if v.Kind != tree.Map {
		v.Sequence()
	}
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
			j.addForeignNeed(entry)
			continue
		}
		if parallel := entry.Allow("job", "artifacts", "optional", "parallel").Get("parallel"); parallel.Kind == tree.Number {
			parallel.Failf("here it takes only a matrix: remove it to need all of the parallel jobs")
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

func (j *Job) addForeignNeed(entry tree.Value) {
	if entry.Get("project").IsSet() {
		entry.Require("job")
		entry.Require("ref")
	}
	if entry.Get("job").IsSet() && j.definition.Get("trigger").IsSet() {
		entry.Failf("a job with a trigger takes no artifacts from other pipelines: move this to a job of the child")
	}
	j.foreignNeeds = append(j.foreignNeeds, entry)
	if len(j.foreignNeeds) == usualForeignNeeds+1 {
		j.definition.Notef("%s needs more than %d jobs of other pipelines, which is GitLab's default limit", j.group, usualForeignNeeds)
	}
}

func checkRuleNeeds(v tree.Value) {
	if v.Kind != tree.Map {
		v.Sequence()
	}
	for _, entry := range v.List() {
		if entry.Kind == tree.Map {
			entry.Allow("job", "artifacts", "optional", "parallel")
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
func (r *reader) link(all []*Job) {
	defined := newIndex(all)
	for _, j := range all {
		if first := defined[j.Name][0]; first.group != j.group && first.Name == j.Name {
			j.definition.Failf("another job is named %q too: rename one", j.Name)
		}
		j.checkOnStop(defined)
	}
	byStage := slices.Clone(r.Jobs)
	slices.SortStableFunc(byStage, func(a, b *Job) int { return a.stageIndex - b.stageIndex })
	for i, j := range byStage {
		j.position = i
	}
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
		links := j.narrowDependencies(defined)
		if j.HasNeeds {
			links += len(j.After)
		}
		if !r.chargeBudget(j.definition, links) {
			return
		}
		j.linkForeignNeeds()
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
			case !needed.included() && !n.optional:
				n.entry.Failf("%q is not in this pipeline, by its rules, only or except: give both jobs the same conditions, or add `optional: true`", needed.Name)
			case needed.stageIndex > j.stageIndex && needed.included():
				n.entry.Failf("%q is in the later stage %s: move one of the two jobs", needed.Name, needed.Stage)
			case needed.included() && !linked[needed]:
				linked[needed] = true
				if j.After = append(j.After, needed); n.artifacts {
					j.Dependencies = append(j.Dependencies, needed)
				}
			}
		}
		if len(j.After) > maxNeeds {
			n.entry.Failf("with each parallel job counted, a job has at most %d needs: let it wait by stage", maxNeeds)
			return
		}
	}
	if len(j.After) > usualNeeds {
		j.definition.Notef("%s needs %d jobs, and GitLab takes %d unless its administrator allows more", j.group, len(j.After), usualNeeds)
	}
}

// linkForeignNeeds finds the jobs of the pipelines above this one. No others are here.
func (j *Job) linkForeignNeeds() {
	for _, entry := range j.foreignNeeds {
		name, id := j.expand(entry.Get("job").Str()), j.expand(entry.Get("pipeline").Str())
		if name == "" || !entry.Get("artifacts").BoolOr(true) {
			continue
		}
		above := j.pipeline.parent
		for above != nil && strconv.FormatInt(above.event.PipelineID, 10) != id {
			above = above.parent
		}
		switch {
		case above == nil:
			j.Foreign = append(j.Foreign, path.Join(j.expand(entry.Get("project").Str()), name))
		case len(above.byName[name]) == 0 && !entry.Get("optional").BoolOr(false):
			entry.Failf("that pipeline has no job %q; %s", name, above.byName.advice(name))
		default:
			j.Dependencies = slices.Concat(j.Dependencies, above.byName[name])
		}
	}
}

// narrowDependencies returns how many jobs the keyword `dependencies` stands for.
func (j *Job) narrowDependencies(defined index) int {
	list := j.definition.Get("dependencies")
	if !list.IsSet() || list.Failed() {
		return 0
	}
	needed := map[*Job]bool{}
	if j.HasNeeds {
		for _, other := range j.Dependencies {
			needed[other] = true
		}
	}
	var wanted []*Job
	written := j.writtenNeeds()
	for _, entry := range list.Sequence() {
		name := entry.Str()
		if len(defined[name]) == 0 {
			entry.Failf("there is no job %q; %s", name, defined.advice(name))
			return 0
		}
		if len(written) > 0 && !written[name] && !written[defined[name][0].group] {
			entry.Failf("%q is not in the job's needs: add it there, or remove it here", name)
		}
		for _, dependency := range defined[name] {
			if dependency.stageIndex > j.stageIndex {
				entry.Failf("%q is in the later stage %s: move one of the two jobs", name, dependency.Stage)
			}
		}
		if wanted = append(wanted, defined[name]...); len(wanted) > maxJobs {
			list.Failf("it stands for more than %d jobs: name each once", maxJobs)
			return 0
		}
	}
	count := len(wanted)
	wanted = slices.DeleteFunc(wanted, func(other *Job) bool {
		return !other.included() || j.HasNeeds && !needed[other] || !j.HasNeeds && other.stageIndex == j.stageIndex
	})
	slices.SortFunc(wanted, func(a, b *Job) int { return a.position - b.position })
	j.Dependencies = slices.Compact(wanted)
	return count
}

// writtenNeeds names the job's own needs, and their matrices. GitLab checks dependencies against these, not against a rule's needs.
func (j *Job) writtenNeeds() map[string]bool {
	names := map[string]bool{}
	for _, entry := range j.definition.Get("needs").List() {
		name := cmp.Or(entry.Get("job").Text, entry.Text)
		matrix, _, _ := strings.Cut(name, ": [")
		names[name], names[matrix] = true, true
	}
	return names
}

// checkCycles follows only needs: what a job waits for by stage is always earlier.
func checkCycles(j *Job, chain []*Job, cleared map[*Job]bool) {
	if cleared[j] || !j.HasNeeds || j.definition.Failed() {
		return
	}
	if start := slices.Index(chain, j); start >= 0 {
		var names []string
		for _, step := range chain[start:] {
			names = append(names, step.Name)
		}
		j.needs[0].entry.Failf("the jobs need each other in a cycle: %s; remove one of these needs", tree.Cycle(names, j.Name))
		return
	}
	chain = append(chain, j)
	for _, needed := range j.After {
		checkCycles(needed, chain, cleared)
	}
	cleared[j] = true
}
