package kubernetes

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// Leftovers finds what executors with no identity left when they were killed. No replica sweeps for those.
type Leftovers struct{ e *executor }

// LeftoversOf looks where an executor of this package puts its own jobs.
func LeftoversOf(e executors.Executor) Leftovers { return Leftovers{e.(*executor)} }

// Holder names the executor itself, for a later Remove.
func (l Leftovers) Holder() string { return l.e.holder }

// Remove deletes the pods, Secrets and namespaces of a holder that is known to be dead, and names the pods.
func (l Leftovers) Remove(ctx context.Context, holder string) (removed []string, err error) {
	selector := pod.RunnerLabel + "=local-" + holder
	pods, podsErr := l.list(ctx, cluster.Pods, selector)
	secrets, secretsErr := l.list(ctx, cluster.Secrets, selector)
	errs := []error{podsErr, cluster.Ignore(secretsErr, apierrors.IsForbidden)}
	remover := placer.Placer{Client: l.e.client, Settings: l.e.settings}
	// A pod and its Secret have one name.
	for _, object := range slices.Concat(pods, secrets) {
		if slices.Contains(removed, object.Name) {
			continue
		}
		err := remover.Delete(ctx, types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, true, placer.Grace(l.e.settings))
		if err == nil && l.e.settings.NamespacePerJob && pod.IsJobNamespace(object.Namespace) {
			err = remover.DeleteNamespace(ctx, object.Namespace)
		}
		if errs = append(errs, err); err == nil {
			removed = append(removed, object.Name)
		}
	}
	return removed, errors.Join(errs...)
}

// Overdue names, as NAMESPACE/NAME, the pods of such holders whose jobs' time has run out.
func (l Leftovers) Overdue(ctx context.Context) (names []string, err error) {
	pods, err := l.list(ctx, cluster.Pods, pod.RunnerLabel)
	for _, meta := range pods {
		deadline, err := time.Parse(time.RFC3339, meta.Annotations[jobstore.DeadlineAnnotation])
		if err == nil && time.Now().After(deadline) && meta.DeletionTimestamp == nil && strings.HasPrefix(meta.Labels[pod.RunnerLabel], "local-") {
			names = append(names, meta.Namespace+"/"+meta.Name)
		}
	}
	return names, err
}

func (l Leftovers) list(ctx context.Context, kind cluster.Kind, selector string) ([]metav1.ObjectMeta, error) {
	if l.e.settings.NamespacePerJob || l.e.settings.NamespaceOverwriteAllowed != "" {
		if objects, err := l.e.client.List(ctx, kind, metav1.NamespaceAll, selector); !apierrors.IsForbidden(err) {
			return objects, err
		}
	}
	return l.e.client.List(ctx, kind, l.e.home, selector)
}

// RemoveRunner deletes the pods, Secrets, heartbeats and workspaces that the replicas of a runner have left in the configured namespace.
// Call it only once those of all releases are drained.
func RemoveRunner(ctx context.Context, settings *config.Kubernetes, identity string) error {
	client, err := cluster.Connect(settings)
	if err != nil {
		return err
	}
	var errs []error
	for _, left := range []struct {
		kind  cluster.Kind
		label string
	}{
		{cluster.Pods, pod.RunnerLabel}, {cluster.Secrets, pod.RunnerLabel},
		{cluster.Secrets, replicas.HeartbeatLabel}, {cluster.Leases, replicas.HeartbeatLabel}, {cluster.Claims, workspaces.RunnerLabel},
	} {
		objects, err := client.List(ctx, left.kind, settings.EffectiveNamespace(), left.label+"="+identity)
		errs = append(errs, cluster.Ignore(err, apierrors.IsForbidden))
		for _, object := range objects {
			err := client.Delete(ctx, left.kind, object.Namespace, object.Name, metav1.DeleteOptions{GracePeriodSeconds: new(placer.Grace(settings))})
			errs = append(errs, cluster.Ignore(err, apierrors.IsNotFound))
		}
	}
	return errors.Join(errs...)
}
