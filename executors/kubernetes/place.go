package kubernetes

import (
	"context"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// place makes whatever the job lacks, in an order that a crash may cut anywhere:
// the Secret, from which a successor can make the rest; the pod; and last the
// Secret's bond to the pod, without which no user code runs.
func (r *run) place(ctx context.Context, p *placement) error {
	if err := r.store(ctx, p); err != nil {
		return err
	}
	objects := r.record.Objects.Named(r.record.Suffix)
	if !r.record.WarmSince.IsZero() {
		return r.dressWarmPod(ctx, p, objects)
	}
	if p.bound {
		return nil
	}
	if r.plan == nil {
		return errPlanLost()
	}
	if err := r.awaitDependencies(ctx, objects); err != nil {
		return err
	}
	if err := r.confirmTenure(ctx); err != nil {
		return err
	}
	r.offerSelfStart(objects.Pod)
	if err := r.createPod(ctx, p, objects); err != nil {
		return err
	}
	if err := r.createCompanions(ctx, p, objects); err != nil {
		return err
	}
	return r.bind(ctx, p, r.mayStartByItself(p.pod.Load()))
}

func errPlanLost() *job.Failure {
	return job.Failf(job.SystemFailure, "the job was too big to be stored in the cluster, and its runner ended before the pod had it")
}

func (r *run) store(ctx context.Context, p *placement) error {
	if p.stored.Load() {
		return nil
	}
	meta := metav1.ObjectMeta{
		Namespace: p.namespace, Name: p.name, Labels: r.labels(nil),
		Annotations: r.annotations(map[string]string{epochAnnotation: strconv.Itoa(r.epoch)}),
	}
	if p.bound {
		meta.OwnerReferences = p.owner()
	}
	secret, err := r.record.secret(meta, r.plan)
	if err != nil {
		return err
	}
	if r.heart != nil {
		err = r.patiently(ctx, "writing the runner's heartbeat", func(ctx context.Context) error { return r.heart.Publish(ctx, p.namespace) })
		if err != nil {
			return err
		}
	}
	if err := r.createNamespace(ctx); err != nil {
		return err
	}
	secrets := r.client.Secrets(p.namespace)
	err = r.patiently(ctx, "creating the job's Secret", func(ctx context.Context) (err error) {
		p.offered.Store(true)
		p.secret, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			p.secret, err = secrets.Get(ctx, p.name, metav1.GetOptions{})
		}
		return err
	})
	if err != nil {
		return err
	}
	p.stored.Store(true)
	if len(secret.Data[wire.PlanFile]) > 0 {
		r.safe.Store(true)
	}
	return nil
}

func (r *run) createNamespace(ctx context.Context) error {
	namespace := r.record.Objects.Namespace.DeepCopy()
	if namespace == nil || r.ownsNamespace {
		return nil
	}
	namespace.Labels = r.labels(namespace.Labels)
	return r.patiently(ctx, "creating the job's namespace", func(ctx context.Context) error {
		_, err := r.client.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) && r.ownsNamespace {
			return nil
		}
		// A call that got no answer may have made it.
		r.ownsNamespace = r.ownsNamespace || err == nil || diagnosis.Delay(err) != nil
		return err
	})
}

func (r *run) createPod(ctx context.Context, p *placement, objects *pod.Objects) error {
	objects.Pod.Labels, objects.Pod.Annotations = r.labels(objects.Pod.Labels), r.annotations(objects.Pod.Annotations)
	pods, unsure := r.client.Pods(p.namespace), r.adopted
	err := r.patiently(ctx, "creating the job's pod", func(ctx context.Context) error {
		created, err := pods.Create(ctx, objects.Pod, metav1.CreateOptions{})
		// A quota that an earlier try has filled is checked before the name is.
		if err != nil && (unsure || apierrors.IsAlreadyExists(err)) {
			if existing, missing := pods.Get(ctx, p.name, metav1.GetOptions{}); missing == nil {
				created, err = existing, nil
			}
		}
		if err == nil {
			p.pod.Store(cluster.Slim(created))
		}
		unsure = unsure || !apierrors.IsForbidden(err)
		return err
	})
	if err == nil {
		r.reached("created")
	}
	return err
}

func (r *run) createCompanions(ctx context.Context, p *placement, objects *pod.Objects) error {
	for _, service := range objects.Services {
		service.Labels, service.OwnerReferences = r.labels(service.Labels), p.owner()
		err := r.patiently(ctx, "creating the Service "+service.Name, func(ctx context.Context) error {
			_, err := r.client.Services(p.namespace).Create(ctx, service, metav1.CreateOptions{})
			return ignore(err, apierrors.IsAlreadyExists)
		})
		if err != nil {
			return err
		}
	}
	budget := objects.Budget
	if budget == nil {
		return nil
	}
	budget.Labels, budget.OwnerReferences = r.labels(budget.Labels), p.owner()
	return r.patiently(ctx, "creating the pod's disruption budget", func(ctx context.Context) error {
		_, err := r.client.Policy.PodDisruptionBudgets(p.namespace).Create(ctx, budget, metav1.CreateOptions{})
		return ignore(err, apierrors.IsAlreadyExists)
	})
}

// bind makes the pod the Secret's owner. The kubelet has seldom mounted the Secret
// by then; where it has, the word to start comes over the stream instead.
func (r *run) bind(ctx context.Context, p *placement, start bool) error {
	secret := p.secret
	p.secret = nil
	if r.record.Unbound {
		return nil
	}
	p.startsByItself = start && len(secret.Data[wire.PlanFile]) > 0
	p.mayHaveRun.Store(p.startsByItself)

	secrets := r.client.Secrets(p.namespace)
	return r.patiently(ctx, "binding the job's Secret to its pod", func(ctx context.Context) error {
		for secret.Labels[holderLabel] == r.holder {
			secret.OwnerReferences = p.owner()
			if p.startsByItself {
				secret.Data[wire.StartFile] = []byte(wire.StartFile)
			}
			_, err := secrets.Update(ctx, secret, metav1.UpdateOptions{})
			if apierrors.IsConflict(err) {
				current, unread := secrets.Get(ctx, p.name, metav1.GetOptions{})
				if err = unread; err == nil {
					secret = current
					continue
				}
			}
			if apierrors.IsNotFound(err) {
				return &loss{Failure: job.Failf(job.SystemFailure, "the job's Secret was deleted")}
			}
			return err
		}
		return executors.ErrTakenOver
	})
}

func (r *run) reached(phase string) {
	if !r.adopted && r.epoch == 0 {
		r.observer.Started(phase, time.Since(r.record.Ticket.Taken))
	}
}

func ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}
