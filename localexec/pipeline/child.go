package pipeline

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/compose"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// GitLab's limits.
const (
	maxChildFiles  = 3
	maxGenerations = 2
)

var triggerKeywords = []string{
	"trigger", "stage", "variables", "extends", "inherit", "rules", "only", "except", "when", "allow_failure",
	"needs", "parallel", "environment", "resource_group", "interruptible", "manual_confirmation",
}

// Trigger is how a job starts a child pipeline.
type Trigger struct {
	// Waits is true if the job ends when its child does, and as it does.
	Waits bool

	include                    tree.Value
	forwardsOwn, forwardsGiven bool
}

// readTrigger gives nil for a job that starts no pipeline, or one of another project.
func readTrigger(v tree.Value) *Trigger {
	if v.Kind != tree.Map {
		v.Str()
		return nil
	}
	forward := v.Get("forward").Allow("yaml_variables", "pipeline_variables")
	t := &Trigger{
		Waits:       v.Get("strategy").OneOf("depend", "mirror") != "",
		include:     v.Get("include"),
		forwardsOwn: forward.Get("yaml_variables").BoolOr(true), forwardsGiven: forward.Get("pipeline_variables").BoolOr(false),
	}
	if !t.include.IsSet() {
		v.Allow("project", "branch", "strategy", "forward", "inputs", "include").Require("project").Str()
		return nil
	}
	if inputs := v.Get("inputs"); inputs.IsSet() {
		inputs.Failf("a child pipeline takes its inputs in an entry of include: move them there")
	}
	v.Allow("include", "strategy", "forward")
	if len(t.include.List()) > maxChildFiles {
		t.include.Failf("a child pipeline has at most %d files: let one of them include the others", maxChildFiles)
	}
	for _, entry := range t.include.List() {
		compose.CheckChildEntry(entry)
	}
	return t
}

// generators lists the jobs whose artifacts hold the child's files.
func (j *Job) generators() (jobs []*Job) {
	if j.Trigger != nil {
		for _, entry := range j.Trigger.include.List() {
			jobs = append(jobs, j.pipeline.byName[j.expand(entry.Get("job").Str())]...)
		}
	}
	return jobs
}

// Child is what a trigger job's pipeline depends on, beside the job.
type Child struct {
	PipelineID int64
	// Dotenv holds the variables that the job's Dependencies reported.
	Dotenv job.Variables
	// Artifact opens a file that a job has left.
	Artifact func(from *Job, path string) (io.ReadCloser, error)
}

// LoadChild reads the pipeline that the job's Trigger starts. It may not run beside another LoadChild.
func (j *Job) LoadChild(ctx context.Context, child Child) (*Pipeline, error) {
	parent := j.pipeline
	if parent.event.generation == maxGenerations {
		return nil, fmt.Errorf("%s: child pipelines are nested more than %d deep: start this one from a higher one", j.Trigger.include.Place(), maxGenerations)
	}
	event := parent.event
	event.PipelineID, event.Inputs, event.generation = child.PipelineID, nil, event.generation+1
	var err error
	if event.Variables, err = j.forwarded(child.Dotenv); err != nil {
		return nil, err
	}
	p := &Pipeline{source: parent.source, event: event, parent: parent}
	return p.load(ctx, func(report *tree.Report, sources compose.Sources) compose.Result {
		sources.Artifact = func(name, path string) (io.ReadCloser, error) {
			if jobs := parent.byName[name]; len(jobs) > 0 {
				return child.Artifact(jobs[0], path)
			}
			return nil, fmt.Errorf("the pipeline has no job %q; %s", name, parent.byName.advice(name))
		}
		// The names of the files may use all that the job knows.
		sources.TriggerVariables, _ = variables.Expand(slices.Concat(j.known(), child.Dotenv))
		return compose.Child(ctx, report, sources, j.Trigger.include)
	})
}

// forwarded gives the child's pipeline variables, expanded here so that they mean what they do in the parent.
func (j *Job) forwarded(dotenv job.Variables) (job.Variables, error) {
	below := slices.Concat(j.ofPipeline, j.predefined, j.ofEnvironment)
	all, err := variables.Expand(slices.Concat(below, j.own, dotenv, j.given))
	if err != nil {
		return nil, fmt.Errorf("expanding the job's variables: %w", err)
	}
	var list job.Variables
	own, reported := all[len(below):][:len(j.own)], all[len(below)+len(j.own):][:len(dotenv)]
	if j.Trigger.forwardsOwn {
		list = append(list, own...)
	}
	if j.Trigger.forwardsGiven {
		list = slices.Concat(list, reported, all[len(all)-len(j.pipeline.event.Variables):])
	}
	for i := range list {
		// A value may hold a secret now, so it stays out of the pod's spec.
		list[i].Public = false
	}
	return list, nil
}
