package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// burstSize is how many jobs start at once before the nodes' CPU holds them back more than the wait for our word.
const burstSize = 8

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
	case lifecycle.CreatePod:
		return limited(r.createPod(c.FindOnly))
	case lifecycle.ReportService:
		return r.simple("", r.reportService(c))
	case lifecycle.DeleteOldPods:
		return r.deletePods(lifecycle.Short, false)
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
			// Without it the pod waits for our word, and its Secret for our delete.
			if err := place.BindSecret(ctx, j); err != nil {
				r.log.WithError(err).Debug("The pod's Secret is not bound to it")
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

func (r *run) plan() work {
	j, prepare, adopted, early := r.job, r.io.Prepare, r.adopted(), r.masks
	r.lines.Say() // the header
	return func(ctx context.Context) func() lifecycle.Event {
		stored := executors.Job{Ticket: j.Ticket, Server: j.Server, Log: early}
		var err error
		if adopted {
			if stored.Payload, err = jobstore.UnpackPayload(j.Payload); err != nil {
				return r.outcomeOf("", asFailure(err), nil)
			}
		}
		prepared := prepare(ctx, stored)
		if err = prepared.Err; err == nil {
			j, err = r.executor.withPlan(j, prepared)
		}
		masks, warnings := prepared.Log, prepared.Warnings
		return func() lifecycle.Event {
			r.masks = masks
			r.lines.Configure(masks)
			if r.job.Objects == nil {
				for _, warning := range warnings {
					r.lines.Warnf("%s", warning)
				}
			}
			if err == nil {
				err = r.takePlan(j)
			}
			return r.outcomeOf("", asFailure(err), func() lifecycle.Event {
				return lifecycle.Planned{Traits: lifecycle.TraitsOf(r.job, r.watched()), MayBeWarm: r.pool != nil}
			})()
		}
	}
}

// withPlan builds the job's objects too, unless an earlier runner has.
func (e *executor) withPlan(j jobstore.Job, prepared executors.Prepared) (_ jobstore.Job, err error) {
	spec, p := prepared.Spec, prepared.Plan
	if j.Objects == nil {
		files, err := pod.ReadFiles(e.runner)
		if err != nil {
			return j, err
		}
		if j.Objects, err = pod.Build(e.runner, spec, files); err != nil {
			return j, err
		}
	}
	j.Ticket, j.Hooks, j.Timestamps = spec.Ticket, len(p.Sources.Before)+len(p.Sources.After) > 0, p.Log.Timestamps
	j.ServiceLogs, j.PodEvents = spec.ServiceLogs, spec.Flags.On(featureflags.PrintPodEvents)
	p.Resources = buildResources(j.Objects.Pod)
	if j.Plan, err = p.Encode(); len(j.Plan) < corev1.MaxSecretSize/2 {
		j.Payload, j.Server = nil, plan.Server{} // they are kept for a plan that may not fit in the record
	}
	return j, err
}

func (r *run) takePlan(planned jobstore.Job) error {
	if r.job.Plan, r.planned = planned.Plan, true; r.job.Objects != nil {
		return nil
	}
	r.job = planned
	for _, note := range r.job.Objects.Notes {
		r.lines.Sayf("%s", note)
	}
	for _, warning := range r.job.Objects.Warnings {
		r.lines.Warnf("%s", warning)
	}
	r.namePod()
	return r.connect()
}

func (r *run) claimWarmPod() work {
	j, e, life, place := r.job, r.executor, r.life, r.placer
	return func(ctx context.Context) func() lifecycle.Event {
		named := j.Objects.Named(j.Suffix).Pod
		e.placer(e.client).Mark(&named.ObjectMeta, j)
		var warm *warmpool.Pod
		generic, err := j.Objects.Generic()
		if err == nil {
			warm, err = r.pool.Claim(ctx, warmpool.Request{Ticket: j.Ticket, Generic: generic, Meta: named.ObjectMeta, Deadline: named.Spec.ActiveDeadlineSeconds})
		}
		if e.observer.WarmPool(err == nil); err != nil {
			r.log.Debugf("The job starts cold: %v", err)
			return r.outcomeOf("", nil, nil)
		}
		// The pod is ours whether or not the loop still wants it.
		stop := context.AfterFunc(life, func() {
			warm.Connection.Close()
			warm.LetGo(false)
		})
		return func() lifecycle.Event {
			stop()
			r.pod.letGo(true)
			r.job.Pod, r.job.PodUID = warm.Pod.Name, warm.Pod.UID
			r.pod = r.newPod()
			r.pod.hasSecret, r.pod.mayExist, r.pod.connection = false, true, warm.Connection
			warm.LetGo(true) // the job holds it now
			if deadline := warm.Pod.Spec.ActiveDeadlineSeconds; deadline != nil && named.Spec.ActiveDeadlineSeconds != nil {
				r.lines.Sayf("The pod was started ahead of the job, so its time on the node is added: activeDeadlineSeconds is %d", *deadline)
			}
			r.announcePod()
			claimed := r.job
			r.spawn(life, func() { place.MarkClaimed(life, claimed) })
			return lifecycle.PodCreated{Pod: podstatus.Of(warm.Pod), Warm: true}
		}
	}
}

func (r *run) announcePod() {
	r.log.WithField("pod", r.pod.name.String()).Info("Job assigned to a pod")
	r.lines.Sayf("Running in pod %s", r.pod.name)
}

func (r *run) createPod(findOnly bool) work {
	r.pod.mayExist = true
	j, place, selfStart := r.job, r.placer, r.offersSelfStart()
	return func(ctx context.Context) func() lifecycle.Event {
		var placed placer.Placed
		var err error
		if findOnly {
			placed, err = place.Find(ctx, j)
		} else {
			placed, err = place.Create(ctx, j, selfStart)
		}
		return func() lifecycle.Event {
			r.job.OwnsNamespace = placed.OwnsNamespace
			return r.outcomeOf("creating the job's pod", err, func() lifecycle.Event {
				r.job.PodUID = placed.Pod.UID
				r.announcePod()
				if admitted := placed.Pod.Spec.ActiveDeadlineSeconds; admitted != nil && !equality.Semantic.DeepEqual(admitted, j.Objects.Pod.Spec.ActiveDeadlineSeconds) {
					r.lines.Warnf("The cluster has set the pod's deadline: activeDeadlineSeconds=%d", *admitted)
				}
				return lifecycle.PodCreated{Pod: podstatus.Of(placed.Pod), CanSelfStart: placer.CanSelfStart(placed.Pod, j.Objects.Dirs)}
			})()
		}
	}
}

// offersSelfStart is false for a pod that might have to be replaced, or would gain nothing.
func (r *run) offersSelfStart() bool {
	e, objects := r.executor, r.job.Objects
	for _, policies := range objects.SparePullPolicies {
		if len(policies) > 0 {
			return false
		}
	}
	hasHelper := e.settings.HelperImage != "" && !e.dialer.Lacks(r.helperImage())
	return hasHelper && !r.job.Hooks && e.access.Can(rbac.BindSecrets) && e.starting.Load() <= burstSize
}

func (r *run) helperImage() string {
	return podstatus.Container(r.job.Objects.Pod, podstatus.Helper).Image
}

func (r *run) reportService(ended lifecycle.ReportService) func(context.Context) error {
	image := podstatus.Container(r.job.Objects.Pod, ended.Name).Image
	r.lines.Say(wire.Line{Text: fmt.Sprintf("The service %s (%s) has ended: %s", ended.Name, image, ended.Exit), Warning: true, Once: ended.Name})
	// Without the plan's masks, a line could show a secret.
	source, quote := r.podInWords(), !r.job.ServiceLogs && r.planned
	return func(ctx context.Context) error {
		if quote {
			source.ShowLastLines(ctx, ended.Name)
		}
		return nil
	}
}

// deletePods removes the pods that were replaced. With all, it removes the current one too, and at the release the job's namespace.
func (r *run) deletePods(grace lifecycle.Grace, all bool) work {
	seconds := map[lifecycle.Grace]int64{lifecycle.Configured: placer.Grace(r.executor.settings), lifecycle.Short: 1}[grace]
	pods, place, namespace, awaitExit := slices.Clone(r.replaced), r.placer, "", func() {}
	if p := r.pod; all && p != nil {
		if pods = append(pods, p); r.job.OwnsNamespace && r.state.Phase == lifecycle.Releasing {
			namespace = p.name.Namespace
		}
		if p.connection != nil {
			awaitExit, p.connection = p.connection.Dismiss(), nil
		}
	}
	pods = slices.DeleteFunc(pods, func(p *podInHand) bool { return !p.mayExist })
	return func(ctx context.Context) func() lifecycle.Event {
		var errs []error
		for _, p := range pods {
			errs = append(errs, place.Delete(ctx, p.name, p.hasSecret, seconds))
		}
		awaitExit()
		if namespace != "" {
			ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
			defer stop()
			errs = append(errs, place.DeleteNamespace(ctx, namespace))
		}
		return r.outcomeOf("deleting the job's pod", errors.Join(errs...), func() lifecycle.Event {
			for _, p := range r.replaced {
				p.letGo(true)
			}
			r.replaced = nil
			return lifecycle.CallDone{}
		})
	}
}

// asFailure keeps an error that is not the API server's from being tried again.
func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return job.AsFailure(err)
}
