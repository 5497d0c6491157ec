package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
)

// work is the part of a call that runs in the background, on copies. It returns the part that runs in the loop again.
type work func(context.Context) (apply func() lifecycle.Event)

// call makes sure that a call ends in exactly one event.
func (r *run) call(call lifecycle.Call) {
	life, do := r.life, r.workOf(call)
	ctx, interrupt := context.WithCancel(life)
	r.interrupt = interrupt
	r.tasks.Go(func() {
		defer interrupt()
		var apply func() lifecycle.Event
		if bug := guard(r.log, func() error { apply = do(ctx); return nil }); bug != nil {
			apply = r.outcomeOf("", bug, nil)
		}
		r.post(life, apply)
	})
}

func (r *run) workOf(call lifecycle.Call) work {
	switch c := call.(type) {
	case lifecycle.Save:
		return limited(r.save(c.Progress))
	case lifecycle.AskGitLab:
		return r.simple("asking GitLab about the job", r.io.Confirm)
	case lifecycle.Plan:
		return r.plan()
	case lifecycle.ClaimWarmPod:
		return limited(r.claimWarmPod())
	case lifecycle.ClaimWorkspace:
		return r.claimWorkspace()
	case lifecycle.AskIfMounted:
		return r.askIfMounted()
	case lifecycle.ReturnWorkspace:
		return r.returnWorkspace(c.End)
	case lifecycle.CreatePod:
		return limited(r.createPod(c.FindOnly))
	case lifecycle.ReportService:
		return r.simple("", r.reportService(c))
	case lifecycle.DeleteOldPods:
		return r.deletePods(c.Grace, false)
	case lifecycle.DeletePod:
		return r.deletePods(c.Grace, true)
	case lifecycle.DeleteRecord:
		return r.simple("deleting the job's Secret", r.deleteRecord())
	}
	panic(fmt.Sprintf("unknown call %T", call))
}

func limited(do work) work {
	return func(ctx context.Context) func() lifecycle.Event {
		ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
		defer stop()
		return do(ctx)
	}
}

func (r *run) simple(doing string, do func(context.Context) error) work {
	return func(ctx context.Context) func() lifecycle.Event { return r.outcomeOf(doing, do(ctx), nil) }
}

// outcomeOf runs done, or answers CallDone without one, unless there was an error.
func (r *run) outcomeOf(doing string, err error, done func() lifecycle.Event) func() lifecycle.Event {
	return func() lifecycle.Event {
		switch {
		case errors.Is(err, jobstore.ErrTakenOver):
			return lifecycle.TakenOver{}
		case errors.Is(err, jobstore.ErrGone):
			return lifecycle.RecordGone{}
		case errors.Is(err, placer.ErrNoPod):
			return lifecycle.PodMissing{}
		case err != nil:
			return lifecycle.CallFailed{Problem: r.noteProblem(podstatus.OfCall(doing, err, r.executor.settings)), Intact: r.heartbeatIntact()}
		case done == nil:
			return lifecycle.CallDone{}
		}
		return done()
	}
}

// noteProblem has the executor look at its Role again after a refused right.
func (r *run) noteProblem(problem *podstatus.Problem) *podstatus.Problem {
	if problem.Grace > 0 {
		r.executor.health.doubted.Store(true)
	}
	if problem.Grace > 0 || problem.Wait.Cause != "" { // any other may quote the job, unmasked
		r.log.WithError(problem).Debug("A call for the job has failed")
	}
	return problem
}

func (r *run) save(progress jobstore.Progress) work {
	if r.job.Progress = progress; progress.Verdict != nil {
		r.job.Verdict, r.job.LogSize = &wire.Result{Failure: r.printable(progress.Verdict.Failure)}, r.lines.Size()
	}
	j, p, store, place := r.job, r.pod, r.store, r.placer
	bindSecret := progress.Bound && progress.Verdict == nil && p.hasSecret && !p.secretBound && r.executor.access.Can(rbac.BindSecrets)
	return func(ctx context.Context) func() lifecycle.Event {
		began := time.Now()
		var saved jobstore.Saved
		var err error
		if store != nil {
			saved, err = store.Save(ctx, j)
		}
		if err == nil && bindSecret {
			// Without it the pod waits for the runner's order to start, and its Secret for our delete.
			if err := place.BindSecret(ctx, j); err != nil {
				r.log.WithError(err).Debug("Could not make the pod the owner of its Secret")
			}
		}
		return r.outcomeOf("writing the job's Secret", err, func() lifecycle.Event {
			if bindSecret {
				p.secretBound = true
			}
			r.job.Meta = saved.Meta
			r.ownedAt.Store(&began)
			return lifecycle.Saved{Recoverable: saved.Complete}
		})
	}
}

func (r *run) deleteRecord() func(context.Context) error {
	name, store := r.job.Name(), r.store
	return func(ctx context.Context) error {
		if store == nil {
			return nil
		}
		return store.Delete(ctx, name)
	}
}

func (r *run) reportService(service lifecycle.ReportService) func(context.Context) error {
	// Without the plan's masks, a line could show a secret.
	source, quote := r.podInWords(), !r.job.ServiceLogs && r.planned && !slices.Contains(r.job.Objects.PrivateServices, service.Name)
	name := fmt.Sprintf("%s (%s)", service.Name, podstatus.Container(r.job.Objects.Pod, service.Name).Image)
	if service.Exit != "" {
		r.lines.Say(wire.Line{Text: fmt.Sprintf("The service %s has ended: %s", name, service.Exit), Warning: true, Once: service.Name})
	} else if quote {
		r.lines.Say(wire.Line{Text: fmt.Sprintf("The last lines of the service %s:", name), Once: service.Name + "/heading"})
	}
	return func(ctx context.Context) error {
		if quote {
			source.ShowLastLines(ctx, service.Name)
		}
		return nil
	}
}
