package manager

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/providers/secrets"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// runJob follows a job from when GitLab hands it out until its pod is gone.
func (r *runner) runJob(assigned *gitlab.AssignedJob, slot *slot, numbers job.Slot) {
	j := r.begin(planner.Ticket(assigned.Payload, assigned.Taken, numbers), slot)
	defer j.end()
	defer j.closeTrace()
	defer j.containPanic()
	j.log.Info("Job received")
	r.metrics.JobTaken(assigned.Payload.Info)

	trace := r.client.NewTrace(j.ctx, j.ticket, j.traceOptions())
	j.trace = trace
	run := r.executor.Take(executors.JobOf(r.input(assigned, numbers), assigned.JSON))
	if assigned.JSON = nil; assigned.Session != nil {
		j.terminal = r.manager.options.Sessions.Serve(j.ctx, assigned.Session, run.AwaitShell)
	}
	j.follow(run, trace, func(ctx context.Context, stored executors.Job) executors.Prepared {
		defer func() { *assigned = gitlab.AssignedJob{} }() // The payload may take megabytes, and the job may run for hours.
		return j.prepare(ctx, stored, assigned, trace)
	})
}

// resumeJob follows a job from where another runner left it.
func (r *runner) resumeJob(run executors.Run, slot *slot) {
	j := r.begin(run.Ticket(), slot)
	defer j.end()
	defer j.closeTrace()
	defer j.containPanic()
	j.log.Info("Job taken over")

	trace, err := r.client.ResumeTrace(j.ctx, j.ticket, j.traceOptions())
	if errors.Is(err, gitlab.ErrJobClosed) {
		// It ended under another runner, which counted it.
		j.log.Infof("Removing what is left of the job: %v", err)
		j.release(run)
	}
	if err != nil {
		return
	}
	j.trace = trace
	j.follow(run, trace, func(ctx context.Context, stored executors.Job) executors.Prepared {
		assigned, err := gitlab.ReadAssignedJob(bytes.NewReader(stored.Payload))
		if err != nil {
			return executors.Prepared{Log: stored.Log, Err: job.AsFailure(err)}
		}
		assigned.Taken, assigned.Server = stored.Ticket.Taken, stored.Server
		return j.prepare(ctx, stored, assigned, trace)
	})
}

func (r *runner) input(assigned *gitlab.AssignedJob, numbers job.Slot) planner.Input {
	return planner.Input{
		Runner: r.entry, Payload: assigned.Payload, Slot: numbers, Taken: assigned.Taken, Server: assigned.Server,
		FetchSecrets: secrets.Resolve, OnExpression: r.manager.options.Metrics.Interpolated,
	}
}

func (j *activeJob) prepare(ctx context.Context, stored executors.Job, assigned *gitlab.AssignedJob, trace *gitlab.Trace) executors.Prepared {
	prepared := executors.PrepareRequest{
		Input: j.runner.input(assigned, j.ticket.Slot), CompletePlan: j.runner.signCache, PayloadError: assigned.PayloadError,
	}.Prepare(ctx, stored)
	if prepared.Err == nil {
		if j.planned(prepared.Spec); prepared.Spec.Ticket.DebugTrace {
			trace.MarkDebug()
		}
	}
	return prepared
}

// confirm asks GitLab whether the job is still running, with a trace that sends nothing.
func (j *activeJob) confirm(ctx context.Context) error {
	trace, err := j.runner.client.ResumeTrace(ctx, j.ticket, j.traceOptions())
	if err != nil {
		return job.AsFailure(err)
	}
	trace.Close()
	return nil
}

func (j *activeJob) follow(run executors.Run, trace *gitlab.Trace, prepare func(context.Context, executors.Job) executors.Prepared) {
	r := j.runner
	j.run = run
	trace.Guard(run.MaySend)
	abort := make(chan *job.Failure, 1)
	defer context.AfterFunc(r.abortCtx, func() {
		if errors.Is(context.Cause(r.abortCtx), errAborted) {
			abort <- job.AsFailure(errAborted)
		}
	})()
	header := []string{executors.Header()}
	if systemID := r.manager.options.GitLab.SystemID; systemID != "" {
		header = append(header, fmt.Sprintf("  on %s %s, system ID: %s", r.entry.Name, r.entry.ShortToken(), systemID))
	}
	failure, err := run.Follow(j.ctx, executors.JobIO{
		Log: trace, Header: header, Prepare: prepare, Confirm: j.confirm,
		Cancel: trace.Canceled(), Abort: abort, Terminal: j.terminal, Handler: r.cacheHandler, OnStage: j.enter,
	})

	// After a hand-over, the next runner sends whatever GitLab does not accept quickly.
	parting, cancel := outlive(r.followCtx, partingGrace)
	defer cancel()
	switch cause := context.Cause(j.ctx); {
	case errors.Is(err, executors.ErrTakenOver):
		j.log.Debug("Another runner has the job now")
	case errors.Is(cause, gitlab.ErrJobClosed):
		j.drop(run, cause)
	case err != nil:
		_ = trace.Flush(parting)
		j.log.Info("Job left running for the next runner")
	case j.report(parting, trace, failure):
		j.release(run)
	}
}

// report tells GitLab the result. It returns false if that is left to another runner.
func (j *activeJob) report(ctx context.Context, trace *gitlab.Trace, failure *job.Failure) (over bool) {
	err := trace.Finish(ctx, failure)
	if err != nil && ctx.Err() != nil {
		j.log.Warn("Stopping before GitLab has the job's result")
		return false
	}
	took := time.Since(j.ticket.Taken)
	j.runner.metrics.JobEnded(failure, took)
	switch log := j.log.WithFields(resultFields(j.ticket, failure, took)); {
	case errors.Is(err, gitlab.ErrJobClosed):
		log.Warnf("The job's result came too late: %v", err)
	case err != nil:
		log.Errorf("The job's result is lost: %v", err)
	case failure != nil:
		log.Info("Job failed")
	default:
		log.Info("Job succeeded")
	}
	return true
}

// resultFields leave out the failure's message, which is for the job's log alone, where it is masked.
func resultFields(ticket job.Ticket, failure *job.Failure, took time.Duration) logrus.Fields {
	fields := logrus.Fields{"project_path": ticket.Project, "pipeline": ticket.Pipeline, "duration_s": took.Round(time.Millisecond).Seconds()}
	if failure == nil {
		fields["exit_code"] = 0
		return fields
	}
	if fields["failure_reason"], fields["cause"] = failure.Reason, failure.EffectiveCause(); failure.ExitCode != 0 {
		fields["exit_code"] = failure.ExitCode
	}
	return fields
}

// drop ends a job that GitLab has closed.
func (j *activeJob) drop(run executors.Run, why error) {
	failure, took := job.Failf(job.Canceled, "%v", why), time.Since(j.ticket.Taken)
	j.log.WithFields(resultFields(j.ticket, failure, took)).Infof("Job stopped: %v", why)
	j.runner.metrics.JobEnded(failure, took)
	j.release(run)
}

// release gives the slot back first: the next job need not wait for this one's pod to go.
func (j *activeJob) release(run executors.Run) {
	j.end()
	j.runner.hold(run)
	run.Release(j.runner.manager.life)
}

// hold waits while a failed job's pod stays for a shell. A stop does not wait for that: it hands the pod over, or deletes it.
func (r *runner) hold(run executors.Run) {
	ctx, end := context.WithCancelCause(r.manager.life)
	defer end(nil)
	go func() {
		select {
		case <-r.manager.stopping:
			if r.manager.handsOver() {
				end(executors.ErrHandOver)
			}
			end(nil)
		case <-ctx.Done():
		}
	}()
	run.Hold(ctx)
}

func (j *activeJob) traceOptions() gitlab.TraceOptions {
	entry := j.runner.entry
	return gitlab.TraceOptions{
		Log:           j.log,
		OnClosed:      j.cancel,
		Relaxed:       entry.Flags().On(featureflags.UseDynamicTraceForceSendInterval),
		FinalAttempts: entry.JobStatusFinalUpdateRetryLimit,
	}
}

func (r *runner) signCache(ctx context.Context, p *plan.Plan, ticket *job.Ticket) error {
	if r.cacheErr == nil {
		return r.cache.Sign(ctx, p, ticket)
	}
	if len(p.Cache.Entries) == 0 {
		return nil
	}
	return r.cacheErr
}

func (r *runner) cacheHandler(ticket job.Ticket) http.Handler {
	if r.cacheErr != nil {
		return http.NotFoundHandler()
	}
	return r.cache.Handler(ticket)
}

func (j *activeJob) closeTrace() {
	if j.trace != nil {
		j.trace.Close()
	}
}

// containPanic fails a job that has met a bug, which must not end the process: a successor would adopt the job, and meet it too.
func (j *activeJob) containPanic() {
	bug, trace := recover(), j.trace
	if bug == nil {
		return
	}
	j.log.Errorf("A bug in the runner has ended a job: %v\n%s", bug, debug.Stack())
	if trace == nil {
		return
	}
	defer func() { _ = recover() }() // the same bug may be in what follows
	failure := executors.BugFailure("the runner's log has the details")
	// A line could not match the form of those before it.
	if offset, unsent := trace.Unsent(); offset == 0 && len(unsent) == 0 {
		joblog.New(trace, plan.Log{}).Verdict(failure)
	}
	if j.report(j.runner.manager.life, trace, failure) && j.run != nil {
		j.release(j.run)
	}
}
