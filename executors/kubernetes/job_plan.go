package kubernetes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/credhelper"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func (r *run) plan() work {
	j, prepare, adopted, early := r.job, r.io.Prepare, r.adopted(), r.masks
	r.lines.Say() // the header
	return func(ctx context.Context) func() lifecycle.Event {
		stored := executors.Job{Ticket: j.Ticket, Server: j.Server, Log: early, PatchedMounts: pod.PatchedMounts(r.executor.runner)}
		var err error
		if adopted {
			if stored.Payload, err = jobstore.UnpackPayload(j.Payload); err != nil {
				return r.outcomeOf("", asFailure(err), nil)
			}
		}
		prepared := prepare(ctx, stored)
		if err = prepared.Err; err == nil {
			j, err = r.executor.withPlan(ctx, j, prepared)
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
				return lifecycle.Planned{Traits: lifecycle.TraitsOf(r.job, r.watched()), MayBeWarm: r.pool != nil, WantsWorkspace: r.wantsWorkspace()}
			})()
		}
	}
}

// withPlan builds the job's objects too, unless an earlier runner has.
func (e *executor) withPlan(ctx context.Context, j jobstore.Job, prepared executors.Prepared) (_ jobstore.Job, err error) {
	spec, p := prepared.Spec, prepared.Plan
	if j.Objects == nil {
		files, err := pod.ReadFiles(e.runner)
		if err != nil {
			return j, err
		}
		files.Helpers = credhelper.New(ctx)
		if j.Objects, err = pod.Build(e.runner, spec, files); err != nil {
			return j, err
		}
		j.Objects = e.size(ctx, j, p.Sources.Protected)
	}
	j.Ticket, j.Hooks, j.Timestamps = spec.Ticket, len(p.Sources.Before)+len(p.Sources.After) > 0, p.Log.Timestamps
	j.ServiceLogs, j.PodEvents = spec.ServiceLogs, spec.Flags.On(featureflags.PrintPodEvents)
	p.Resources, p.TempVolume = buildResources(j.Objects.Pod), j.Objects.TempVolume
	p.HelperMounts, p.RerunAfter = pod.HelperMounts(j.Objects.Pod), j.RerunAfter
	p.TimeLeft, p.Notice = time.Until(j.Ticket.Deadline()), pod.Notice(j.Objects.Pod, e.settings)
	j.Notice = p.Notice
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
	for _, warning := range r.job.Objects.ForOperator {
		r.executor.warnOnce(r.lines.Mask(warning))
	}
	r.namePod()
	return r.connect()
}

func (r *run) editPlan(edit func(*plan.Plan)) {
	p, err := plan.Decode(r.job.Plan)
	if err != nil {
		return // there is none yet
	}
	edit(p)
	if encoded, err := p.Encode(); err == nil {
		r.job.Plan = encoded
	}
}

// asFailure keeps an error that is not the API server's from being tried again.
func asFailure(err error) error {
	if err == nil {
		return nil
	}
	return job.AsFailure(err)
}

func buildResources(p *corev1.Pod) plan.Resources {
	of := func(list corev1.ResourceList, name corev1.ResourceName) string {
		if quantity, ok := list[name]; ok {
			return quantity.String()
		}
		return ""
	}
	resources := podstatus.Container(p, podstatus.Build).Resources
	return plan.Resources{
		CPURequest: of(resources.Requests, corev1.ResourceCPU), CPULimit: of(resources.Limits, corev1.ResourceCPU),
		MemoryRequest: of(resources.Requests, corev1.ResourceMemory), MemoryLimit: of(resources.Limits, corev1.ResourceMemory),
	}
}
