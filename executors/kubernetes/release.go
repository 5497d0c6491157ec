package kubernetes

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	// defaultCleanupGrace is short because our containers exit when told, and services hold nothing.
	defaultCleanupGrace = 1
	farewellTimeout     = 2 * time.Second
)

func (r *run) Release(ctx context.Context) {
	p := r.placement.Load()
	if p == nil {
		return
	}
	if r.ownsNamespace {
		// Our heartbeat must list the namespace for as long as it is there.
		defer r.hold(p.namespace, p.namespace)()
		defer r.insist(ctx, "namespace "+p.namespace, func(ctx context.Context) error {
			return r.client.Namespaces().Delete(ctx, p.namespace, metav1.DeleteOptions{})
		})
	}
	r.remove(ctx, p)
}

// remove deletes the pod first, since the kubelet looks for the Secret of a pod that lives.
// Services and the budget go with the pod.
func (r *run) remove(ctx context.Context, p *placement) {
	defer p.drop()
	defer p.connection.Swap(nil).dismiss()()
	if pod := p.pod.Load(); pod != nil || p.stored.Load() {
		r.insist(ctx, "pod "+p.name, func(ctx context.Context) error {
			return r.client.Pods(p.namespace).Delete(ctx, p.name, r.deleteOptions(pod))
		})
	}
	if p.offered.Load() {
		r.insist(ctx, "Secret "+p.name, func(ctx context.Context) error {
			return r.client.Secrets(p.namespace).Delete(ctx, p.name, metav1.DeleteOptions{})
		})
	}
}

// withdraw deletes a Secret that has no pod, unless another runner has taken it.
func (r *run) withdraw(ctx context.Context, p *placement) {
	defer p.drop()
	if p.secret == nil {
		return
	}
	untouched := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &p.secret.ResourceVersion}}
	r.insist(ctx, "Secret "+p.name, func(ctx context.Context) error {
		return ignore(r.client.Secrets(p.namespace).Delete(ctx, p.name, untouched), apierrors.IsConflict)
	})
}

// dismiss lets the pod's containers exit, and returns a function that hangs up once they have.
func (c *connection) dismiss() (hangUp func()) {
	if c == nil {
		return func() {}
	}
	if c.control == nil {
		return c.close
	}
	timeout := time.AfterFunc(farewellTimeout, c.close)
	go func() { _ = c.control.Send(wire.Command{Release: true}) }()
	return func() {
		<-c.session.CloseChan()
		timeout.Stop()
	}
}

func (e *executor) deleteOptions(pod *corev1.Pod) metav1.DeleteOptions {
	grace := int64(defaultCleanupGrace)
	if configured := e.settings.CleanupGracePeriodSeconds; configured != nil {
		grace = *configured
	}
	// No kubelet will ever confirm the end of a pod whose node is lost.
	if pod != nil && (diagnosis.NodeLost(pod) || (pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > deletionPatience)) {
		grace = 0
	}
	return metav1.DeleteOptions{GracePeriodSeconds: &grace}
}

// insist deletes something, through outages, within cleanup_resources_timeout.
func (e *executor) insist(ctx context.Context, what string, remove func(context.Context) error) {
	ctx, stop := context.WithTimeout(ctx, e.settings.EffectiveCleanupResourcesTimeout())
	defer stop()
	var refused refusals
	for pause := e.backoff(); ; {
		call, stop := context.WithTimeout(ctx, cluster.CallTimeout)
		err := ignore(remove(call), apierrors.IsNotFound)
		stop()
		if err == nil {
			return
		}
		if (!refused.mayPass(err) && diagnosis.Delay(err) == nil) || !pause(ctx) {
			if !errors.Is(ctx.Err(), context.Canceled) {
				e.log.WithError(err).Warnf("Could not delete %s", what)
			}
			return
		}
	}
}
