package kubernetes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// workspaceCallTimeout is short, since the job can do without each of these calls.
const workspaceCallTimeout = 10 * time.Second

// The results that the metric has besides the helper's warm and cold.
const (
	workspaceBusy        = "busy"
	workspaceUnavailable = "unavailable"
	workspaceDropped     = "dropped"
)

// wantsWorkspace tells a job that has just been planned why it gets none.
func (r *run) wantsWorkspace() bool {
	e, request := r.executor, r.job.Objects.Workspace
	switch {
	case request == nil || r.state.Phase != lifecycle.Stored:
	case !e.served:
		r.lines.Sayf("No workspace: only `gitlab-runner run` keeps them")
	case request.Refusal != "":
		r.lines.Sayf("No workspace: %s", request.Refusal)
	case !e.access.Can(rbac.KeepWorkspaces):
		r.noWorkspace(e.access.Lack(rbac.KeepWorkspaces))
	case !r.job.ServesPod():
		r.noWorkspace(errors.New("the job was taken over before it had a pod"))
	default:
		return true
	}
	return false
}

func (r *run) noWorkspace(why error) {
	r.lines.Sayf("No workspace: %v", why)
	if errors.Is(why, workspaces.ErrBusy) {
		r.executor.observer.Workspace(workspaceBusy, 0)
		return
	}
	r.executor.observer.Workspace(workspaceUnavailable, 0)
	r.log.WithError(why).Warn("The job gets no workspace")
}

func (r *run) claimWorkspace() work {
	e, objects := r.executor, r.job.Objects
	request := workspaces.Request{WorkspaceRequest: *objects.Workspace, Fit: objects.WorkspaceFit(), NeedsClean: objects.RunsBeforeHelper(), Pod: r.job.Pod}
	return func(ctx context.Context) func() lifecycle.Event {
		ctx, stop := context.WithTimeout(ctx, min(workspaceCallTimeout, e.settings.Workspaces.EffectiveWait()))
		defer stop()
		taken, err := e.workspaces.Take(ctx, request)
		return func() lifecycle.Event {
			if err != nil {
				r.noWorkspace(err)
				return lifecycle.CallDone{}
			}
			r.job.Workspace, r.workspace = &taken, taken
			r.lines.Sayf("Using workspace %s", taken.Claim)
			return lifecycle.WorkspaceClaimed{}
		}
	}
}

func (r *run) askIfMounted() work {
	helpers, namespace, uid := r.helpers, r.pod.name.Namespace, r.job.PodUID
	return func(ctx context.Context) func() lifecycle.Event {
		ctx, stop := context.WithTimeout(ctx, workspaceCallTimeout)
		defer stop()
		events, _ := helpers.PodEvents(ctx, namespace, uid) // With none, the workspace counts as late.
		return func() lifecycle.Event {
			if slices.ContainsFunc(events, podstatus.ShowsMounted) {
				return lifecycle.VolumesMounted{}
			}
			return lifecycle.CallDone{}
		}
	}
}

func (r *run) returnWorkspace(end workspaces.End) work {
	pool, workspace := r.executor.workspaces, r.workspace
	return r.simple("", func(ctx context.Context) error {
		ctx, stop := context.WithTimeout(ctx, workspaceCallTimeout)
		defer stop()
		if err := pool.Return(ctx, workspace, end); err != nil {
			r.log.WithError(err).Debug("The job's workspace is left to the pool's next look")
		}
		return nil
	})
}

// leaveWorkspace is for a job that moves to another pod.
func (r *run) leaveWorkspace() {
	if r.job.Workspace != nil {
		r.job.Workspace = nil
		r.executor.observer.Workspace(workspaceDropped, 0)
		r.log.WithField("claim", r.workspace.Claim).Warn("The job goes on in a pod without its workspace, and its log says why")
	}
}

// countWorkspace takes no other label from a pod than these two.
func (r *run) countWorkspace(use job.WorkspaceUse) {
	if r.job.Workspace != nil && (use.Found == job.WorkspaceWarm || use.Found == job.WorkspaceCold) {
		r.executor.observer.Workspace(use.Found, max(use.Saved, 0))
	}
}
