package manager

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/metrics"
)

const firstStage = "prepare_executor"

// activeJob is the manager's record of a job that holds a slot.
type activeJob struct {
	runner *runner
	ticket job.Ticket
	log    *logrus.Entry
	// trace and run are set once the job has them.
	trace *gitlab.Trace
	run   executors.Run
	// terminal is nil for a job with no web terminal.
	terminal <-chan time.Duration
	// ctx ends at a hand-over, and when GitLab closes the job.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// end gives up the slot and the record. It may be called more than once.
	end func()

	mu         sync.Mutex
	timeStages bool
	stage      string
	stageBegan time.Time
}

func (r *runner) begin(ticket job.Ticket, slot *slot) *activeJob {
	j := &activeJob{
		runner: r, ticket: ticket, stage: firstStage, stageBegan: time.Now(),
		log:        r.log.WithFields(logrus.Fields{"job": ticket.ID, "project": ticket.ProjectID}),
		timeStages: r.entry.Flags().On(featureflags.ExportHighCardinalityMetrics),
	}
	j.ctx, j.cancel = context.WithCancelCause(r.followCtx)
	j.end = sync.OnceFunc(func() {
		j.cancel(nil)
		r.manager.untrack(j)
		j.enter("")
		slot.free()
		latch.Signal(r.jobEnded)
	})
	r.manager.track(j)
	return j
}

// planned applies the flags that a job may set for the manager.
func (j *activeJob) planned(spec *job.Spec) {
	j.mu.Lock()
	j.timeStages = spec.Flags.On(featureflags.ExportHighCardinalityMetrics)
	j.mu.Unlock()
	if spec.Flags.On(featureflags.LogImagesConfiguredForJob) {
		// The names as written: expanded, they could hold a secret.
		names := []string{spec.Payload.Image.Name}
		if spec.Build.FromConfig {
			names[0] = j.runner.entry.Kubernetes.Image
		}
		for _, service := range spec.Payload.Services {
			names = append(names, service.Name)
		}
		for _, name := range names {
			j.log.WithField("image_name", name).Info("Image configured for job")
		}
	}
}

func (j *activeJob) enter(stage string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if stage == j.stage {
		return
	}
	if j.timeStages {
		j.runner.metrics.StageEnded(j.stage, time.Since(j.stageBegan))
	}
	j.stage, j.stageBegan = stage, time.Now()
}

func (j *activeJob) status() metrics.JobStatus {
	j.mu.Lock()
	defer j.mu.Unlock()
	status := metrics.JobStatus{
		Entry: j.runner.entry, Taken: j.ticket.Taken, State: "running", Stage: j.stage, ExecutorStage: "run",
		URL: fmt.Sprintf("%s/%s/-/jobs/%d", j.runner.client.WebURL(), j.ticket.Project, j.ticket.ID),
	}
	if j.stage == firstStage {
		status.State, status.ExecutorStage = "pending", "prepare"
	}
	return status
}
