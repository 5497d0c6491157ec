package localexec

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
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
	file, err := os.Create(filepath.Join(r.logDir, r.fileNames[t.Job]+".log"))
	if err != nil {
		return outcome{view.Failed, err.Error()}
	}
	defer file.Close()
	for number := 1; ; number++ {
		log := t.row.NewLog(file)
		placed, failure := r.attempt(t, slot, log)
		log.Flush()
		result := r.outcomeOf(t, failure)
		failed := result.state == view.Failed || result.state == view.Tolerated
		if failed && t.Retries(failure, number) {
			r.release(placed)
			fmt.Fprintf(t.row.NewLog(file), "Retrying after %s.\n", explain(failure))
			continue
		}
		if placed != nil && failed && r.DebugShell {
			t.row.Set(result.state, result.detail)
			r.shells.open(r.canceled, t.Name, placed)
		}
		r.release(placed)
		if err := r.keepArtifacts(t); err != nil {
			fmt.Fprintf(t.row.NewLog(file), "ERROR: unpacking the artifacts: %v\n", err)
			result.detail = strings.TrimPrefix(result.detail+"; its artifacts were not unpacked", "; ")
		}
		return result
	}
}

// attempt takes the job down the path of `run`. The Run is nil if it did not get that far.
func (r *run) attempt(t *task, slot int, log *view.Log) (executors.Run, *job.Failure) {
	attempt := pipeline.Attempt{ID: newID(), Token: "exec-" + rand.Text(), Started: time.Now()}
	files := r.newJobFiles(t, attempt.ID)
	attempt.Dependencies, attempt.Dotenv = files.Inherited(attempt.Token)
	payload, err := t.Payload(attempt)
	if err != nil {
		fmt.Fprintf(log, "ERROR: %v\n", err)
		return nil, job.Failf(job.ConfigurationError, "%v", err)
	}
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
		Prepare: func(ctx context.Context, _ executors.Job) executors.Prepared { return executors.Prepare(ctx, request) },
		OnStage: func(stage string) { t.row.Set(view.Running, strings.ReplaceAll(stage, "_", " ")) },
	})
	if err != nil {
		_, _ = io.WriteString(log, "ERROR: "+err.Error()+"\n")
		return placed, job.AsFailure(err)
	}
	return placed, failure
}

// newJobFiles takes the place of those of the job's last attempt.
func (r *run) newJobFiles(t *task, id int64) *store.JobFiles {
	r.mu.Lock()
	defer r.mu.Unlock()
	var inputs []*store.JobFiles
	for _, dependency := range t.Dependencies {
		if input, ran := r.jobFiles[dependency]; ran {
			inputs = append(inputs, input)
		}
	}
	r.jobFiles[t.Job].Close()
	r.jobFiles[t.Job] = r.folder.NewJobFiles(id, t.Name, r.sources, inputs)
	return r.jobFiles[t.Job]
}

func (r *run) keepArtifacts(t *task) error {
	r.mu.Lock()
	files := r.jobFiles[t.Job]
	r.mu.Unlock()
	unpacked, err := files.Unpack(filepath.Join(r.artifactsDir, r.fileNames[t.Job]))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hasArtifacts = r.hasArtifacts || unpacked
	return err
}

// release does not hold the next job up.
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

func (r *run) outcomeOf(t *task, failure *job.Failure) outcome {
	switch {
	case failure == nil:
		return outcome{state: view.Passed}
	case r.canceled.Err() != nil:
		return outcome{state: view.Canceled}
	case t.MayFail(failure):
		return outcome{view.Tolerated, explain(failure) + ", allowed to fail"}
	}
	return outcome{view.Failed, explain(failure)}
}

// explain leaves the failure's message to the log, where it is masked.
func explain(failure *job.Failure) string {
	if failure.Reason == job.ScriptFailure && failure.ExitCode != 0 {
		return fmt.Sprintf("exit code %d", failure.ExitCode)
	}
	return string(failure.Reason)
}
