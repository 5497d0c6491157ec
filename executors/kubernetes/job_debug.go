package kubernetes

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// offerShell waits until the helper has the plan. After that, only a rerun replaces the pod.
func (r *run) offerShell() {
	if r.state.Attempt.HelperHasPlan && !r.pod.hasShell {
		r.pod.hasShell = true
		r.shell.Store(new(shellIn(r.helpers, r.container(podstatus.Build), r.job.Objects.Dirs, nil)))
		r.shellKnown.Set()
	}
}

func (r *run) AwaitShell(ctx context.Context) (executors.Shell, error) {
	select {
	case <-r.shellKnown.Done:
	case <-ctx.Done():
		return nil, errors.New("the job's pod has not started yet")
	}
	shell := r.shell.Load()
	if shell == nil {
		return nil, errors.New("the job's pod never started")
	}
	return *shell, nil
}

// reserveHold returns why the pod cannot be held, if so.
func (r *run) reserveHold() (refusal string) {
	e, limit := r.executor, r.executor.settings.EffectiveHoldOnFailurePods()
	if r.store == nil {
		return "this runner keeps no record of its jobs, so nobody would remove the pod if it stopped"
	}
	if int(e.held.Add(1)) > limit {
		e.held.Add(-1)
		return fmt.Sprintf("the runner holds as many as its hold_on_failure_pods allows (%d)", limit)
	}
	r.counted.held = true
	return ""
}

func (r *run) Hold(ctx context.Context) {
	if r.state.Debug.HeldUntil.IsZero() || r.state.Phase == lifecycle.Gone {
		return
	}
	r.reportUsage(ctx)
	if !r.counted.held { // it was taken over
		r.counted.held = true
		r.executor.held.Add(1)
	}
	r.log.WithField("until", r.state.Debug.HeldUntil).Info("Holding the failed job's pod")
	_ = r.loop(lifecycle.Hold{}, inputs{ctx: ctx})
	switch left, ended := r.outcome.(lifecycle.Leave); {
	case !ended:
	case left == lifecycle.Leave{} && !r.state.Leftovers:
		r.stopWork() // a hand-over, as in Follow
	default:
		r.letGo(left.Clean)
	}
}
