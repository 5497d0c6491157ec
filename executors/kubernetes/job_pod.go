package kubernetes

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
)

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
			r.log.Debugf("The job gets no warm pod: %v", err)
			return r.outcomeOf("", nil, nil)
		}
		// The pod is ours whether or not the loop still wants it.
		stop := context.AfterFunc(life, func() {
			warm.Connection.Close()
			warm.LetGo(false)
		})
		notResized := r.resizeWarmPod(ctx, warm, j.Objects)
		return func() lifecycle.Event {
			stop()
			r.pod.letGo(true)
			r.job.Pod, r.job.PodUID = warm.Pod.Name, warm.Pod.UID
			r.pod = r.newPod()
			r.pod.hasSecret, r.pod.mayExist, r.pod.connection = false, true, warm.Connection
			warm.LetGo(true) // the job holds it now
			if deadline := warm.Pod.Spec.ActiveDeadlineSeconds; deadline != nil && named.Spec.ActiveDeadlineSeconds != nil {
				r.lines.Sayf("This is a warm pod, so its deadline also covers the time that it has waited: activeDeadlineSeconds is %d", *deadline)
			}
			if notResized != nil {
				r.useConfiguredSize()
				r.lines.Sayf("Sizing: the warm pod keeps the config's requests, since %v", notResized)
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
				return lifecycle.PodCreated{
					Pod: podstatus.Of(placed.Pod), CanSelfStart: placer.CanSelfStart(placed.Pod, j.Objects.Dirs),
					CanStartEarly: r.mayBeginEarly() && placer.CanStartEarly(placed.Pod),
				}
			})()
		}
	}
}

// mayBeginEarly reports that the helper may begin before the API shows the pod running.
// That is not for a pod that might have to be replaced, nor for one whose hooks would run then.
func (r *run) mayBeginEarly() bool {
	objects := r.job.Objects
	for _, policies := range objects.SparePullPolicies {
		if len(policies) > 0 {
			return false
		}
	}
	return !r.job.Hooks && !objects.Enlarged()
}

// offersSelfStart is false for a pod that would gain nothing, and for one whose workspace may never be attached.
func (r *run) offersSelfStart() bool {
	e := r.executor
	hasHelper := e.settings.HelperImage != "" && !e.dialer.Lacks(r.helperImage())
	return hasHelper && r.mayBeginEarly() && r.job.Workspace == nil && e.access.Can(rbac.BindSecrets) && e.starting.total() <= burstSize
}

func (r *run) helperImage() string {
	return podstatus.Container(r.job.Objects.Pod, podstatus.Helper).Image
}

// deletePods removes the pods that were replaced. With all, it removes the current one too, and at the release the job's namespace.
func (r *run) deletePods(grace lifecycle.Grace, all bool) work {
	seconds := map[lifecycle.Grace]int64{lifecycle.Configured: placer.Grace(r.executor.settings), lifecycle.Short: 1}[grace]
	if r.job.Workspace != nil && grace != lifecycle.None {
		seconds = max(seconds, 1) // After a forced delete, the workspace would be made anew.
	}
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
