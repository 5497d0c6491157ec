package kubernetes

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// adopt takes a job over by updating its Secret. Of several replicas that try, one succeeds.
func (e *executor) adopt(ctx context.Context, namespace, name string, abandoned func(metav1.Object) bool) error {
	calls, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	secrets := e.client.Secrets(namespace)
	secret, err := secrets.Get(calls, name, metav1.GetOptions{})
	if err != nil || !abandoned(secret) {
		return ignore(err, apierrors.IsNotFound)
	}
	r, err := e.restore(secret)
	if err != nil {
		e.log.WithError(err).Warn("Leaving a job alone that this runner cannot read")
		return nil
	}

	drop := e.hold(namespace, name)
	secret.Labels[holderLabel] = e.holder
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, epochAnnotation, strconv.Itoa(r.epoch))
	if err = e.heart.Publish(calls, namespace); err == nil {
		secret, err = secrets.Update(calls, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		drop()
		return ignore(err, apierrors.IsNotFound)
	}
	r.placement.Store(r.restorePlacement(secret, drop))

	select {
	case e.orphans <- r:
		e.observer.Adopted()
		return nil
	case <-ctx.Done():
		return ctx.Err() // the job is ours, and Close offers it again
	}
}

func (e *executor) restore(secret *corev1.Secret) (*run, error) {
	record, err := readRecord(secret)
	if err != nil {
		return nil, err
	}
	var encoded []byte
	var logSettings *plan.Log
	if p, err := plan.Decode(secret.Data[wire.PlanFile]); err == nil {
		encoded, logSettings = secret.Data[wire.PlanFile], &p.Log
	}
	r, err := e.newRun(record, encoded, logSettings)
	if err != nil {
		return nil, err
	}
	r.adopted, r.epoch = true, epochOf(secret)+1
	r.ownsNamespace = record.Objects.Namespace != nil && jobNamespace.MatchString(secret.Namespace)
	r.safe.Store(true)
	return r, nil
}

func (r *run) restorePlacement(secret *corev1.Secret, drop func()) *placement {
	p := newPlacement(secret.Namespace, secret.Name, drop)
	p.offered.Store(true)
	p.stored.Store(true)
	p.bound = r.record.Unbound || len(secret.OwnerReferences) > 0
	p.mayHaveRun.Store(p.bound)
	p.startsByItself = len(secret.Data[wire.StartFile]) > 0
	if !p.bound {
		p.secret = secret
	}
	return p
}
