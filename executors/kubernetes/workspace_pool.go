package kubernetes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// lastPodsPatience is how long a runner that stops waits for the pods of its last jobs to go.
const lastPodsPatience = 5 * time.Second

// keepWorkspaces also runs without the setting, for claims that an earlier config has left.
// It returns what must hear of each pod that goes.
func (e *executor) keepWorkspaces(life context.Context) (podGone func(*corev1.Pod)) {
	var settings config.Workspaces
	if e.access.Can(rbac.KeepWorkspaces) {
		settings = e.settings.Workspaces
	}
	e.workspaces = workspaces.New(workspaces.Config{
		API: e.client, Settings: settings, Home: e.home, Runner: e.identity, Holder: e.holder, Now: time.Now, Sleep: latch.Sleep,
		Removed: func(c workspaces.Claim, why string) {
			e.log.WithField("project_path", c.Project).Infof("Removed the workspace %s: %s", c.Object.Name, why)
		},
	})
	due := make(chan struct{}, 1)
	e.background.Go(func() {
		for life.Err() == nil {
			next, err := e.workspaces.Tidy(life)
			if err != nil && life.Err() == nil {
				e.log.WithError(err).Debug("Cannot free or remove workspaces, and will try again")
			}
			select {
			case <-due:
			case <-time.After(next):
			case <-life.Done():
			}
		}
	})
	return func(last *corev1.Pod) {
		if e.workspaces.PodGone(last) {
			latch.Signal(due)
		}
	}
}

// awaitLastPods lets the pool see the pods of finished jobs stop. If no replica does, their workspaces are lost.
func (e *executor) awaitLastPods(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, lastPodsPatience)
	defer stop()
	going := func(p *corev1.Pod) bool {
		return p.Labels[pod.WorkspaceLabel] != "" && p.Labels[pod.HolderLabel] == e.holder && !e.heartbeat.Holds(jobstore.NameOf(p.ObjectMeta))
	}
	for slices.ContainsFunc(e.tracker.Pods(), going) && ctx.Err() == nil {
		latch.Sleep(ctx, 100*time.Millisecond)
	}
}

// freeLastWorkspaces runs once the pool's own loop has ended.
func (e *executor) freeLastWorkspaces(ctx context.Context) {
	ctx, stop := context.WithTimeout(ctx, lastPodsPatience)
	defer stop()
	if _, err := e.workspaces.Tidy(ctx); err != nil {
		e.log.WithError(err).Warn("Could not free the workspaces of the last jobs, so they will be made anew")
	}
}
