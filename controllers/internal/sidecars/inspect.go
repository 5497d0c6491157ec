package sidecars

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A target is a workload's object, reduced to what a decision needs.
type target struct {
	object client.Object
	// manual says why we cannot restart it, if so.
	manual string
	// busy says why it must not be restarted just now, if so.
	busy string
	// template points into object. It is nil for the kinds whose pods are evicted.
	template *corev1.PodTemplateSpec
	// victims are the pods of such a kind that may be evicted, oldest first.
	victims []metav1.ObjectMeta
}

const (
	rolloutUnderWay = "a rollout is under way"
	onDelete        = "its update strategy is OnDelete"
)

// inspect reads a workload afresh. It fails with NotFound if the workload has vanished.
func (c cluster) inspect(ctx context.Context, w *workload, s *survey) (target, error) {
	switch w.groupKind() {
	case deploymentKind:
		var deployment appsv1.Deployment
		if err := c.get(ctx, w.ref, &deployment); err != nil {
			return target{}, err
		}
		var sets appsv1.ReplicaSetList
		err := c.reader.List(ctx, &sets, client.InNamespace(w.namespace), selecting(deployment.Spec.Selector))
		return deploymentTarget(&deployment, sets.Items, w.outdatedSets), err
	case statefulSetKind:
		var set appsv1.StatefulSet
		err := c.get(ctx, w.ref, &set)
		return statefulSetTarget(&set), err
	case daemonSetKind:
		var set appsv1.DaemonSet
		err := c.get(ctx, w.ref, &set)
		return daemonSetTarget(&set), err
	case replicaSetKind:
		var set appsv1.ReplicaSet
		if err := c.get(ctx, w.ref, &set); apierrors.IsNotFound(err) {
			return c.manualTarget(ctx, w, "its ReplicaSet does not exist")
		} else if err != nil {
			return target{}, err
		}
		return c.evictionTarget(ctx, &set, set.Spec.Replicas, selecting(set.Spec.Selector), s)
	case replicationControllerKind:
		var controller corev1.ReplicationController
		if err := c.get(ctx, w.ref, &controller); err != nil {
			return target{}, err
		}
		return c.evictionTarget(ctx, &controller, controller.Spec.Replicas, client.MatchingLabels(controller.Spec.Selector), s)
	case podKind:
		return c.manualTarget(ctx, w, "it has no owner to recreate it")
	default:
		return c.manualTarget(ctx, w, fmt.Sprintf("the pods of a %s are not restarted automatically", w.groupKind()))
	}
}

// manualTarget reports no failure for a pod that has gone since the listing.
func (c cluster) manualTarget(ctx context.Context, w *workload, why string) (target, error) {
	var pod corev1.Pod
	err := c.get(ctx, ref{namespace: w.namespace, name: w.example}, &pod)
	return target{object: &pod, manual: why}, err
}

func deploymentTarget(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet, outdatedSets []types.UID) target {
	t := target{object: deployment, template: &deployment.Spec.Template}
	if deployment.Spec.Paused {
		t.manual = "it is paused"
	}
	for _, set := range sets {
		another := slices.ContainsFunc(outdatedSets, func(uid types.UID) bool { return uid != set.UID })
		unready := set.Status.ReadyReplicas < max(ptr.Deref(set.Spec.Replicas, 1), set.Status.Replicas)
		if another && unready && metav1.IsControlledBy(&set, deployment) {
			t.busy = fmt.Sprintf("ReplicaSet %s has pods that are not ready", set.Name)
		}
	}
	return t
}

func statefulSetTarget(set *appsv1.StatefulSet) target {
	t := target{object: set, template: &set.Spec.Template}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		t.manual = onDelete
	}
	if status := set.Status; status.ObservedGeneration > 0 && status.ObservedGeneration < set.Generation ||
		status.CurrentRevision != status.UpdateRevision {
		t.busy = rolloutUnderWay
	}
	return t
}

func daemonSetTarget(set *appsv1.DaemonSet) target {
	t := target{object: set, template: &set.Spec.Template}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		t.manual = onDelete
	}
	if status := set.Status; status.ObservedGeneration > 0 && status.ObservedGeneration < set.Generation ||
		status.UpdatedNumberScheduled < status.DesiredNumberScheduled {
		t.busy = rolloutUnderWay
	}
	return t
}

// evictionTarget counts ready pods itself, since the owner's status lags behind an eviction.
func (c cluster) evictionTarget(ctx context.Context, owner client.Object, replicas *int32, selector client.ListOption, s *survey) (target, error) {
	t := target{object: owner}
	if above, ok := controllerOf(owner); ok {
		t.manual = fmt.Sprintf("it is controlled by the %s %s", above.groupKind(), above.name)
		return t, nil
	}
	var ready, unready int32
	err := c.eachPod(ctx, func(pod *corev1.Pod) {
		switch {
		case !metav1.IsControlledBy(pod, owner) || hasEnded(pod):
		case !isReady(pod) || isGoing(pod):
			unready++
		default:
			ready++
			if !isJob(pod) && !isWarm(pod) && !s.isLeaving(pod) && s.check(pod).finding == outdated {
				t.victims = append(t.victims, metav1.ObjectMeta{
					Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, CreationTimestamp: pod.CreationTimestamp,
				})
			}
		}
	}, client.InNamespace(owner.GetNamespace()), selector)
	slices.SortStableFunc(t.victims, func(a, b metav1.ObjectMeta) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if unready > 0 || ready < ptr.Deref(replicas, 1) || len(t.victims) == 0 {
		t.busy = "not all of its replicas are ready"
	}
	return t, err
}

// selecting only narrows a listing, whose items are then checked for their owner.
func selecting(selector *metav1.LabelSelector) client.ListOption {
	return client.MatchingLabels(ptr.Deref(selector, metav1.LabelSelector{}).MatchLabels)
}
