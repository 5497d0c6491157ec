package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// Choice says which jobs to run. TRIGGER/JOB names a job of a child pipeline.
type Choice struct {
	// Jobs and Stages name what to run, with what it needs. With neither, all jobs run.
	Jobs, Stages []string
	// Play names jobs that run as if they were among Jobs, without narrowing the choice.
	Play []string
	// Skip names jobs that do not run, and hold up no other.
	Skip []string
	// NoNeeds leaves out the jobs that are only needed.
	NoNeeds bool
}

// Selection is the part of a pipeline that is to run.
type Selection struct {
	// Jobs are in the order of the file.
	Jobs []*Job
	// Named holds those in Jobs or Play, by their own name or by their matrix's.
	Named map[*Job]bool
	// Staged holds those in Stages, and Skipped those in Skip.
	Staged, Skipped map[*Job]bool
	// Children holds the choice for the pipeline of each trigger job.
	Children map[*Job]*Choice
}

// Select picks the chosen jobs and what they need. A job without `needs` needs
// those of earlier stages whose artifacts it would get.
func (p *Pipeline) Select(choice Choice) (Selection, error) {
	s := Selection{Named: map[*Job]bool{}, Staged: map[*Job]bool{}, Skipped: map[*Job]bool{}, Children: map[*Job]*Choice{}}
	for _, j := range p.Jobs {
		if j.Trigger != nil {
			s.Children[j] = &Choice{NoNeeds: choice.NoNeeds}
		}
		if slices.Contains(choice.Stages, j.Stage) {
			s.Staged[j] = true
		}
	}
	if err := cmp.Or(
		p.checkStages(choice.Stages),
		p.mark(choice.Jobs, s.Named, true, func(j *Job) *[]string { return &s.Children[j].Jobs }),
		p.mark(choice.Play, s.Named, true, func(j *Job) *[]string { return &s.Children[j].Play }),
		p.mark(choice.Skip, s.Skipped, false, func(j *Job) *[]string { return &s.Children[j].Skip }),
	); err != nil {
		return s, err
	}
	picked := map[*Job]bool{}
	for _, j := range p.Jobs {
		switch {
		case s.Named[j] && s.Skipped[j]:
			return s, fmt.Errorf("%q is both named and skipped: drop one of the two", j.Name)
		case len(choice.Jobs)+len(choice.Stages) == 0, choice.NoNeeds && (s.Named[j] || s.Staged[j]):
			picked[j] = true
		case s.Named[j] || s.Staged[j]:
			j.pick(picked, s.Skipped)
		}
	}
	s.Jobs = slices.DeleteFunc(slices.Clone(p.Jobs), func(j *Job) bool { return !picked[j] })
	return s, nil
}

func (p *Pipeline) checkStages(stages []string) error {
	for _, stage := range stages {
		if !slices.Contains(p.Stages, stage) {
			return fmt.Errorf("there is no stage %q; %s", stage, tree.Advice(stage, p.Stages))
		}
		if !slices.ContainsFunc(p.Jobs, func(j *Job) bool { return j.Stage == stage }) {
			return fmt.Errorf("the stage %q has no job in this pipeline: see why with --list --all", stage)
		}
	}
	return nil
}

// mark marks the jobs of these names. It passes the name of a child's job on to its trigger's list,
// and marks the trigger too if the jobs are to run.
func (p *Pipeline) mark(names []string, marked map[*Job]bool, toRun bool, listOf func(trigger *Job) *[]string) error {
	for _, name := range names {
		jobs := p.byName[name]
		if len(jobs) == 0 {
			triggers, inner := p.triggersOf(name)
			for _, j := range triggers {
				*listOf(j), marked[j] = append(*listOf(j), inner), marked[j] || toRun
			}
			i := slices.IndexFunc(p.LeftOut, func(j *Job) bool { return j.Name == name || j.group == name })
			switch {
			case len(triggers) > 0, i >= 0 && !toRun:
			case i >= 0:
				return fmt.Errorf("the job %q is not in this pipeline: %s; meet its conditions with an edit, --branch, --tag, --source or --var", name, p.LeftOut[i].WhyLeftOut)
			default:
				return fmt.Errorf("there is no job %q; %s", name, p.byName.advice(name))
			}
		}
		for _, j := range jobs {
			marked[j] = true
		}
	}
	return nil
}

// triggersOf splits TRIGGER/JOB, where either name may have slashes of its own.
func (p *Pipeline) triggersOf(name string) (triggers []*Job, inner string) {
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if jobs := p.byName[name[:end]]; len(jobs) > 0 && jobs[0].Trigger != nil {
			return jobs, name[end+1:]
		}
	}
	return nil, ""
}

// Defines reports whether the file has a job of that name.
func (p *Pipeline) Defines(name string) bool {
	return len(p.byName[name]) > 0 || slices.ContainsFunc(p.LeftOut, func(j *Job) bool { return j.group == name })
}

// Inputs lists the jobs whose files the job cannot do without.
func (j *Job) Inputs() []*Job {
	inputs := slices.DeleteFunc(slices.Clone(j.Dependencies), func(earlier *Job) bool {
		return !earlier.passesFilesOn() || earlier.When == Manual && !j.HasNeeds && !j.definition.Get("dependencies").IsSet()
	})
	return append(inputs, j.generators()...)
}

// SharesPipeline is false for a job of a pipeline above this one.
func (j *Job) SharesPipeline(other *Job) bool { return j.pipeline == other.pipeline }

func (j *Job) passesFilesOn() bool {
	return slices.ContainsFunc(j.template.Artifacts, func(a job.Artifact) bool { return a.Type == "archive" || a.Type == "dotenv" })
}

func (j *Job) pick(picked, skipped map[*Job]bool) {
	if picked[j] {
		return
	}
	if picked[j] = true; skipped[j] {
		return
	}
	needed := j.Inputs()
	if j.HasNeeds {
		needed = append(needed, j.After...)
	} else if j.definition.Get("dependencies").IsSet() {
		needed = append(needed, j.Dependencies...)
	}
	for _, earlier := range needed {
		earlier.pick(picked, skipped)
	}
}
