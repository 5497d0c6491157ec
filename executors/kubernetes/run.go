package kubernetes

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

// run is one job. A new job and an adopted one take the same path from here on.
type run struct {
	*executor
	record record
	// plan and logSettings are nil in an adopted job whose plan was too big for its Secret.
	plan        []byte
	logSettings *plan.Log
	client      *cluster.Client
	log         *logrus.Entry

	adopted       bool
	epoch         int
	ownsNamespace bool
	placement     atomic.Pointer[placement]
	tenure        tenure

	link  executors.JobIO
	voice *narrator
	began time.Time
	// safe is set once another runner could finish the job.
	safe atomic.Bool
	// aborted is set after abortReason.
	aborted     latch.Latch
	abortReason *job.Failure
}

func (e *executor) newRun(record record, encodedPlan []byte, logSettings *plan.Log) (*run, error) {
	r := &run{
		executor: e, record: record, plan: encodedPlan, logSettings: logSettings, client: e.client,
		log: e.log.WithField("job", record.Ticket.ID), aborted: latch.New(),
	}
	r.tenure.since = time.Now()
	var err error
	if token := record.Objects.BearerToken; token != "" {
		r.client, err = e.client.As(token)
	}
	return r, err
}

func (r *run) Ticket() job.Ticket { return r.record.Ticket }

func (r *run) Follow(caller context.Context, link executors.JobIO) (*job.Failure, error) {
	select {
	case <-r.connected:
	case <-caller.Done():
		// A job that comes with the hand-over must still be placed.
		if !latch.Closed(r.connected) {
			return nil, caller.Err()
		}
	}
	r.link, r.began = link, time.Now()
	r.voice = r.newNarrator()
	ctx, stop := r.supervise(caller)
	defer stop()

	r.introduce()
	for {
		failure, err := r.attempt(ctx)
		if err == nil {
			return failure, nil
		}
		if err = r.replace(ctx, err); err != nil {
			return r.giveUp(caller, err)
		}
	}
}

// attempt sees one pod through. With no error, the helper has closed the log.
func (r *run) attempt(ctx context.Context) (*job.Failure, error) {
	p := r.placement.Load()
	r.log.WithField("pod", p.namespace+"/"+p.name).Info("Job assigned to a pod")
	r.starting.Add(1)
	started := sync.OnceFunc(func() { r.starting.Add(-1) })
	defer started()
	if err := r.place(ctx, p); err != nil {
		return nil, err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)

	helpers.Go(func() { lose(r.observe(ctx, p)) })
	select {
	case <-p.started.Done:
		started()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r.startAgentByStdin(ctx, p, &helpers)
	r.followContainerLogs(ctx, p, &helpers)
	return r.carry(ctx, p)
}

// introduce opens the executor's part of the log, and finds the job its first place.
func (r *run) introduce() {
	if r.adopted {
		r.voice.say("Another runner has taken this job over, and carries on")
		return
	}
	r.record.Unbound = !r.access.can(bindSecrets)
	for _, note := range r.record.Objects.Notes {
		r.voice.say("%s", note)
	}
	for _, warning := range r.record.Objects.Warnings {
		r.voice.warn("%s", warning)
	}
	p := r.claimWarmPod()
	if p == nil {
		p = r.newPlacement()
	}
	r.placement.Store(p)
	r.voice.say("Running in pod %s/%s", p.namespace, p.name)
}

// giveUp ends a job whose helper cannot close the log.
func (r *run) giveUp(caller context.Context, cause error) (*job.Failure, error) {
	p := r.placement.Load()
	p.hangUp()
	if caller.Err() != nil {
		return nil, caller.Err()
	}
	err := cause
	if !errors.Is(cause, executors.ErrTakenOver) {
		ctx, stop := context.WithDeadline(caller, r.lastCall())
		defer stop()
		err = r.awaitTenure(ctx)
	}
	if errors.Is(err, executors.ErrTakenOver) {
		p.drop()
		r.sweepDue.Store(true) // whoever took it may have left by now
		return nil, err
	}
	if caller.Err() != nil {
		return nil, caller.Err()
	}

	failure := job.AsFailure(cause)
	if result := p.result.Load(); result != nil {
		r.voice.warn("The pod ended before the runner had read its log, so the end of the log may be missing")
		failure = diagnosis.Explain(result, p.pod.Load())
	} else if !r.aborted.IsSet() && failure.Reason != job.Canceled {
		r.printWarningEvents(caller, p)
	}
	r.voice.conclude(failure)
	return failure, nil
}
