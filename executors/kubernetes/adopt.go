package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
)

const parallelAdoptions = 8

// sweep takes over the jobs of replicas that have died or left, and deletes what belongs to no job.
func (e *executor) sweep(ctx context.Context) {
	defer e.health.settle()
	var lastProblem string
	sweeper := replicas.NewSweeper(e.heartbeat, e.access.Can(rbac.ReapPods), placer.Grace(e.settings), replicas.Hooks{
		Adopt: e.adoptAll, OthersHavePods: e.othersHavePods,
		Reaped: func(kind cluster.Kind, name types.NamespacedName) {
			e.observer.Reaped(string(kind))
			e.log.Infof("Removed %s/%s, which belonged to no job", kind, name.Name)
		},
		Failed: func(err error) {
			anotherWasQuicker := apierrors.IsConflict(err) || errors.Is(err, jobstore.ErrTakenOver)
			if ctx.Err() == nil && !anotherWasQuicker && err.Error() != lastProblem {
				e.log.WithError(err).Warn("Cannot take over or remove some jobs and objects of stopped replicas, and will try again")
			}
			lastProblem = err.Error()
		},
	})
	for ok := true; ok; ok = latch.Sleep(ctx, replicas.UntilNextBeat(time.Now())) {
		switch settled, err := sweeper.Step(ctx); {
		case err != nil:
			e.log.WithError(err).Debug("Cannot look for the jobs of other replicas")
			e.health.setUnsettled(fmt.Errorf("cannot look for the jobs of other replicas: %w", err))
		case settled:
			e.health.settle()
		}
	}
}

func (e *executor) othersHavePods() bool {
	return e.tracker != nil && slices.ContainsFunc(e.tracker.Pods(), func(p *corev1.Pod) bool {
		return p.Labels[pod.HolderLabel] != e.holder && p.DeletionTimestamp == nil && !e.heartbeat.Holds(jobstore.NameOf(p.ObjectMeta))
	})
}

func (e *executor) adoptAll(ctx context.Context, orphans []jobstore.Entry) error {
	errs := make([]error, len(orphans))
	var adoptions errgroup.Group
	adoptions.SetLimit(parallelAdoptions)
	for i, orphan := range orphans {
		adoptions.Go(func() error {
			errs[i] = guard(e.log, func() error { return e.adopt(ctx, orphan) })
			return nil
		})
	}
	_ = adoptions.Wait()
	return errors.Join(errs...)
}

func (e *executor) adopt(ctx context.Context, orphan jobstore.Entry) error {
	calls, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	j, err := e.store.Load(calls, orphan)
	if err != nil {
		// A new holder calls for another sweep: it may be this one, by a claim that took effect late.
		return ignoreGone(err)
	}
	if err := e.checkNamespace(calls, j); err != nil {
		return err
	}

	r := e.newRun(j)
	if err = r.connect(); err == nil {
		r.job, err = e.store.Claim(calls, j)
	}
	if err != nil {
		r.letGo(errors.Is(err, jobstore.ErrGone))
		return ignoreGone(err)
	}
	// Its last holder may have made the namespace, and ended before it could say so.
	r.job.OwnsNamespace = j.OwnsNamespace || j.Objects != nil && j.Objects.Namespace != nil && j.Verdict == nil
	r.state = lifecycle.Resume(r.job, r.watched(), time.Now())

	// An executor that drains still takes it: the job is ours now, and no other would come for it.
	select {
	case e.orphans <- r:
		e.observer.Adopted()
		return nil
	case <-ctx.Done():
		return ctx.Err() // Close offers it again
	}
}

func ignoreGone(err error) error {
	return cluster.Ignore(err, func(err error) bool { return errors.Is(err, jobstore.ErrGone) })
}

// checkNamespace keeps a forged record from leading the runner into a namespace where none of its jobs can be.
func (e *executor) checkNamespace(ctx context.Context, j jobstore.Job) error {
	if j.Objects == nil {
		return nil
	}
	name, pattern := j.PodName(), e.settings.NamespaceOverwriteAllowed
	if own := j.Objects.Namespace; own != nil && (own.Name != name.Namespace || !pod.IsJobNamespace(own.Name)) {
		return fmt.Errorf("the Secret %s claims the namespace %s for its job, which namespace_per_job never makes", j.Name(), own.Name)
	}
	allowed, _ := regexp.MatchString(pattern, name.Namespace)
	if name.Namespace == j.Meta.Namespace || pattern != "" && allowed || e.settings.NamespacePerJob && j.Objects.Namespace != nil {
		return nil
	}
	// The config may have changed since the job began.
	if secret, err := e.client.Get(ctx, cluster.Secrets, name.Namespace, name.Name); err == nil && secret.Labels[pod.RunnerLabel] == e.identity {
		return nil
	}
	return fmt.Errorf("the Secret %s puts its job in the namespace %s, which the config does not allow: allow it, or delete that Secret", j.Name(), name.Namespace)
}
