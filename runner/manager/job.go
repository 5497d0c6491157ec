package manager

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/providers/secrets"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// runJob sees a job through from GitLab's hand-out.
func (r *runner) runJob(assigned *gitlab.AssignedJob, slot *slot, numbers job.Slot) {
	j := r.begin(planner.Ticket(assigned.Payload, assigned.Taken, numbers), slot)
	defer j.end()
	j.log.Info("Job received")
	r.metrics.JobTaken(assigned.Payload.Info)

	trace := r.client.NewTrace(j.ctx, j.ticket, j.traceOptions())
	defer trace.Close()
	run, failure := executors.Prepare(r.sparing, executors.PrepareRequest{
		Input: planner.Input{
			Runner: r.entry, Payload: assigned.Payload, Slot: numbers, Taken: assigned.Taken, Server: assigned.Server,
			FetchSecrets: secrets.Resolve, OnExpression: r.manager.options.Metrics.Interpolated,
		},
		Executor:     r.executor,
		Log:          trace,
		CompletePlan: r.signCache,
		SystemID:     r.manager.options.GitLab.SystemID,
		PayloadError: assigned.PayloadError,
		OnPlanned:    j.planned,
	})
	*assigned = gitlab.AssignedJob{} // It may be megabytes, and the job hours.
	if failure != nil {
		// The job is in no cluster, so nobody else could report it.
		j.report(r.manager.life, trace, failure)
		return
	}
	if run.Ticket().DebugTrace {
		trace.MarkDebug()
	}
	j.follow(run, trace)
}

// resumeJob sees a job through from where another runner left it.
func (r *runner) resumeJob(run executors.Run, slot *slot) {
	j := r.begin(run.Ticket(), slot)
	defer j.end()
	j.log.Info("Job taken over")

	trace, err := r.client.ResumeTrace(j.ctx, j.ticket, j.traceOptions())
	if errors.Is(err, gitlab.ErrJobClosed) {
		j.drop(run, err)
	}
	if err != nil {
		return
	}
	defer trace.Close()
	j.follow(run, trace)
}

func (j *activeJob) follow(run executors.Run, trace *gitlab.Trace) {
	r := j.runner
	trace.Guard(run.MaySend)
	abort := make(chan *job.Failure, 1)
	defer context.AfterFunc(r.sparing, func() {
		if errors.Is(context.Cause(r.sparing), errAborted) {
			abort <- job.AsFailure(errAborted)
		}
	})()
	failure, err := run.Follow(j.ctx, executors.JobIO{
		Log: trace, Cancel: trace.Canceled(), Abort: abort, Handler: r.cacheHandler(run.Ticket()), OnStage: j.enter,
	})

	// What GitLab does not take soon after a hand-over, the next runner sends.
	parting, cancel := outlive(r.following, partingGrace)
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
	// The failure's message is for the job's log alone, where it is masked.
	switch log := j.log.WithField("duration_s", took.Round(time.Millisecond).Seconds()); {
	case errors.Is(err, gitlab.ErrJobClosed):
		log.Warnf("The job's result came too late: %v", err)
	case err != nil:
		log.Errorf("The job's result is lost: %v", err)
	case failure != nil:
		log.WithField("failure_reason", failure.Reason).Info("Job failed")
	default:
		log.Info("Job succeeded")
	}
	return true
}

// drop ends a job that GitLab wants no more of.
func (j *activeJob) drop(run executors.Run, why error) {
	j.log.Infof("Job stopped: %v", why)
	j.runner.metrics.JobEnded(job.Failf(job.Canceled, "%v", why), time.Since(j.ticket.Taken))
	j.release(run)
}

// release gives the slot back first: the next job need not wait for this one's pod to go.
func (j *activeJob) release(run executors.Run) {
	j.end()
	run.Release(j.runner.manager.life)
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
