package kubernetes

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
)

// size gives a job's objects what its history calls for.
func (e *executor) size(ctx context.Context, j jobstore.Job, protected bool) *pod.Objects {
	objects := j.Objects
	if objects.Sizing.Protected = protected; !e.settings.Sizing.Apply || e.history == nil {
		return objects
	}
	bounds, own := sizing.BoundsOf(e.settings), objects.Sizing.Own
	if !own.MemoryLimit {
		objects.Sizing.MaxMemory = bounds.MaxMemory
	}
	key, _ := sizing.KeyOf(e.runner.WebURL(), j.Ticket)
	record, given := e.history.Get(key), objects.Size()
	assumed := false
	if killedAt := record.KilledAt(protected); given.MemoryLimit == 0 && killedAt > 0 {
		var err error
		// A full quota refuses a dry run too, and a job's own namespace does not exist yet.
		if given.MemoryLimit, err = e.admittedLimit(ctx, j); err != nil {
			// The default may be below a kill at the maximum, so the pod must name that limit.
			given.MemoryLimit, assumed = killedAt, killedAt <= bounds.MaxMemory
			objects.Warnings = append(objects.Warnings, "Sizing: the cluster did not say what its memory limit would be, so that of the killed run is assumed: "+err.Error())
		}
	}
	size, why := record.Choose(protected, given, own, bounds)
	if size.MemoryLimit == given.MemoryLimit && !assumed {
		size.MemoryLimit = objects.Size().MemoryLimit // One that the cluster sets stays the cluster's.
	}
	objects.Notes = append(objects.Notes, why)
	return objects.Sized(size)
}

// admittedLimit is the memory limit that the cluster gives to build, as a LimitRange does. It may have changed since the job's last run.
func (e *executor) admittedLimit(ctx context.Context, j jobstore.Job) (int64, error) {
	place, _, err := e.clientsFor(j.Objects.BearerToken)
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	admitted, err := place.DryRun(ctx, j)
	if err != nil {
		return 0, err
	}
	return podstatus.Of(admitted).Size().MemoryLimit, nil
}

// useConfiguredSize changes the plan too, from which the log shows the requests.
func (r *run) useConfiguredSize() {
	r.job.Objects = r.job.Objects.Unsized()
	r.editPlan(func(p *plan.Plan) { p.Resources = buildResources(r.job.Objects.Pod) })
}

// resizeWarmPod runs in the background.
func (r *run) resizeWarmPod(ctx context.Context, warm *warmpool.Pod, objects *pod.Objects) error {
	if objects.Sizing.Configured == nil {
		return nil
	}
	if lack := r.executor.access.Lack(rbac.ResizePods); lack != nil {
		return errors.New("the runner may not patch pods/resize")
	}
	return r.pool.Resize(ctx, warm, podstatus.Container(objects.Pod, podstatus.Build).Resources.Requests)
}

func (r *run) grow(grow lifecycle.Grow) {
	ctx, e, helpers, build := r.pod.ctx, r.executor, r.helpers, r.container(podstatus.Build)
	resources := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: *sizing.Memory(grow.Limit)}}
	if grow.WithRequest {
		resources.Requests = resources.Limits
	}
	var err error
	// Elsewhere, or with its own token, the job may have rights that we cannot see.
	if build.Namespace == e.home && r.job.Objects.BearerToken == "" {
		err = asFailure(e.access.Lack(rbac.ResizePods))
	}
	r.spawn(ctx, func() {
		call, stop := context.WithTimeout(ctx, cluster.CallTimeout)
		defer stop()
		if err == nil {
			_, err = helpers.Resize(call, build, resources)
		}
		var grown lifecycle.Grown
		if err != nil {
			grown.Problem = podstatus.OfCall("the resize", err, e.settings)
		}
		r.emit(ctx, grown)
	})
}
