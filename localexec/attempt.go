package localexec

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/localexec/internal/store"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

const releaseTimeout = time.Minute

// runJob runs a job until it passes, or may not be retried.
func (r *run) runJob(t *task, slot int) outcome {
	fileName, err := r.folder.FileName(t.name)
	if err != nil {
		return outcome{view.Failed, err.Error()}
	}
	file, err := r.folder.CreateLog(fileName)
	if err != nil {
		return outcome{view.Failed, err.Error()}
	}
	defer file.Close()
	inputs := r.gatherInputs(t, t.row.NewLog(file))
	for _, supplied := range inputs {
		defer supplied.Close()
	}
	inputs = append(inputs, r.filesOf(t.Dependencies)...)
	for number := 1; ; number++ {
		id, log, seen := newID(), t.row.NewLog(file), findings{job: t.Job, attempt: number}
		files := r.folder.NewJobFiles(id, t.name, r.sources, inputs)
		r.setFiles(t.Job, files)
		log.OnLine = seen.read
		placed, failure := r.attempt(t, slot, id, files, log)
		log.Flush()
		var warning string
		if warning, seen.refusal = files.Remarks(); warning != "" {
			fmt.Fprintf(log, "WARNING: %s\n", warning)
		}
		result := seen.outcome(failure, r.canceled.Err() != nil)
		failed := result.state == view.Failed || result.state == view.Tolerated
		if failed && t.Retries(failure, number) {
			r.release(placed)
			fmt.Fprintf(t.row.NewLog(file), "Retrying after %s.\n", seen.cause(failure))
			continue
		}
		if placed != nil && failed && r.DebugShell {
			t.row.Set(result.state, result.detail)
			r.shells.open(r.canceled, t.name, placed)
		}
		r.release(placed)
		if err := r.keep(files, fileName, result.state); err != nil {
			fmt.Fprintf(t.row.NewLog(file), "ERROR: unpacking the artifacts: %v\n", err)
			result.detail = strings.TrimPrefix(result.detail+"; its artifacts were not unpacked", "; ")
		}
		return result
	}
}

// attempt runs the job once, in the same way as `run` does. The Run is nil if the job failed before it had one.
func (r *run) attempt(t *task, slot int, id int64, files *store.JobFiles, log *view.Log) (executors.Run, *job.Failure) {
	attempt := pipeline.Attempt{ID: id, Token: "exec-" + rand.Text(), Started: time.Now()}
	attempt.Dependencies, attempt.Dotenv = files.Inherited(attempt.Token)
	payload, err := t.Payload(attempt)
	if err != nil {
		fmt.Fprintf(log, "ERROR: %v\n", err)
		return nil, job.Failf(job.ConfigurationError, "%v", err)
	}
	// The view tells the scripts' lines from the runner's by the sections.
	payload.Features.TraceSections = true
	request := executors.PrepareRequest{
		Input: planner.Input{
			Runner: r.Runner, Payload: payload, Taken: attempt.Started,
			Slot: job.Slot{Runner: slot, Project: slot}, Server: plan.Server{URL: plan.RunnerURL},
		},
		CompletePlan: func(ctx context.Context, p *plan.Plan, ticket *job.Ticket) error {
			p.Sources.ArchiveURL, p.KeepShell = plan.RunnerURL+store.SourcesPath, r.DebugShell
			return r.caches.Sign(ctx, p, ticket)
		},
	}
	routes := func(ticket job.Ticket) http.Handler {
		mux := http.NewServeMux()
		files.Register(mux)
		mux.Handle("/cache/", r.caches.Handler(ticket))
		return mux
	}
	placed := r.executor.Take(executors.JobOf(request.Input, nil))
	abort := make(chan *job.Failure, 1)
	defer context.AfterFunc(r.aborted, func() { abort <- job.Failf(job.Canceled, "canceled") })()
	t.row.Set(view.Running, "starting the pod")
	failure, err := placed.Follow(context.WithoutCancel(r.aborted), executors.JobIO{
		Log: log, Cancel: r.canceled.Done(), Abort: abort, Handler: routes, Header: []string{executors.Header()},
		Prepare: request.Prepare,
		OnStage: func(stage string) { t.row.Set(view.Running, strings.ReplaceAll(stage, "_", " ")) },
	})
	if err != nil {
		_, _ = io.WriteString(log, "ERROR: "+err.Error()+"\n")
		return placed, job.AsFailure(err)
	}
	return placed, failure
}

func (r *run) keep(files *store.JobFiles, fileName string, state view.State) error {
	hasArtifacts, hasReports, err := files.Keep(fileName, state == view.Passed || state == view.Tolerated)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hasArtifacts, r.hasReports = r.hasArtifacts || hasArtifacts, r.hasReports || hasReports
	return err
}

// release cleans up in the background, so that the next job need not wait.
func (r *run) release(placed executors.Run) {
	if placed == nil {
		return
	}
	r.releasing.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.aborted), releaseTimeout)
		defer cancel()
		placed.Release(ctx)
	})
}
