package localexec

import (
	"errors"
	"fmt"
	"io"

	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// maxJobs bounds the jobs of a run, with those of its child pipelines.
const maxJobs = 10_000

// startChild reads the pipeline that a job triggers, and makes its tasks.
func (r *run) startChild(t *task) ([]*task, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	_, dotenv := r.folder.NewJobFiles(0, t.name, nil, r.filesOf(t.Dependencies)).Inherited("")
	known := len(r.Notes)
	child, err := t.LoadChild(r.canceled, pipeline.Child{PipelineID: newID(), Dotenv: dotenv, Artifact: r.openArtifact})
	if err != nil {
		return nil, err
	}
	r.note(child.Notes...)
	for _, note := range r.Notes[known:] {
		fmt.Fprintln(r.view, note)
	}
	if len(child.Jobs) == 0 {
		return nil, errors.New("its child pipeline has no job for this event, which GitLab counts as a failure: " + whyEmpty(child))
	}
	selection, err := child.Select(*t.choice)
	if err != nil {
		return nil, err
	}
	if r.jobs += len(selection.Jobs); r.jobs > maxJobs {
		return nil, fmt.Errorf("with its child pipelines, the run has more than %d jobs: name some of them", maxJobs)
	}
	if err := r.takeKept(selection, t, t.choice.NoNeeds); err != nil {
		return nil, err
	}
	r.passedOver = append(r.passedOver, child.PassedOver...)
	return newTasks(child, selection, t, r.view), nil
}

func whyEmpty(p *pipeline.Pipeline) string {
	return p.LeftOut[0].Name + " is left out, " + p.LeftOut[0].WhyLeftOut
}

func (r *run) openArtifact(from *pipeline.Job, path string) (io.ReadCloser, error) {
	files := r.filesOf([]*pipeline.Job{from})
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has not run: put it in an earlier stage, or in the trigger's needs", from.Name)
	}
	return files[0].Open(path)
}
