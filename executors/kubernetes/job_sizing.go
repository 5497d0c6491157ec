package kubernetes

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
)

// size gives a job's objects what its history calls for.
func (e *executor) size(objects *pod.Objects, ticket job.Ticket, protected bool) *pod.Objects {
	if objects.Sizing.Protected = protected; !e.settings.Sizing.Apply || e.history == nil {
		return objects
	}
	bounds, own := sizing.BoundsOf(e.settings), objects.Sizing.Own
	if !own.MemoryLimit {
		objects.Sizing.MaxMemory = bounds.MaxMemory
	}
	key, _ := sizing.KeyOf(e.runner.WebURL(), ticket)
	size, why := e.history.Get(key).Choose(protected, objects.Size(), own, bounds)
	objects.Notes = append(objects.Notes, why)
	return objects.Sized(size)
}

// useConfiguredSize changes the plan too, from which the log shows the requests.
func (r *run) useConfiguredSize() {
	r.job.Objects = r.job.Objects.Unsized()
	p, err := plan.Decode(r.job.Plan)
	if err != nil {
		return // there is none yet
	}
	p.Resources = buildResources(r.job.Objects.Pod)
	if encoded, err := p.Encode(); err == nil {
		r.job.Plan = encoded
	}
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
