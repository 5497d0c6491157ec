package sidecars

import (
	"cmp"
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

var (
	podKind                   = schema.GroupKind{Kind: "Pod"}
	replicationControllerKind = schema.GroupKind{Kind: "ReplicationController"}
	replicaSetKind            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	deploymentKind            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	statefulSetKind           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	daemonSetKind             = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
)

// A ref identifies an object, and serves as a map key.
type ref struct {
	apiVersion, kind, namespace, name string
	uid                               types.UID
}

func (r ref) String() string { return r.namespace + "/" + r.name }

func (r ref) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.apiVersion, r.kind).GroupKind()
}

func controllerOf(object metav1.Object) (ref, bool) {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return ref{}, false
	}
	return ref{owner.APIVersion, owner.Kind, object.GetNamespace(), owner.Name, owner.UID}, true
}

// ownerOf gives a bare pod as its own owner.
func ownerOf(pod *corev1.Pod) ref {
	if owner, ok := controllerOf(pod); ok {
		return owner
	}
	return ref{"v1", podKind.Kind, pod.Namespace, pod.Name, pod.UID}
}

// A workload is the top of an owner chain, with all its pods however many ReplicaSets hold them.
type workload struct {
	ref
	tally
	// outdatedSets are the ReplicaSets of a Deployment that have outdated pods.
	outdatedSets []types.UID
	// err is why the chain could not be followed to its top.
	err error
}

// workloads lists those with outdated pods, the platform's first.
func (c cluster) workloads(ctx context.Context, s *survey) []*workload {
	affected := sets.New[string]()
	for owner, pods := range s.owners {
		if pods.outdated > 0 {
			affected.Insert(owner.namespace)
		}
	}

	tops := map[ref]*workload{}
	// unsure holds the namespaces with a CI job's pod whose workload could not be found.
	unsure := map[string]error{}
	for owner, pods := range s.owners {
		if !affected.Has(owner.namespace) {
			continue
		}
		top, err := c.top(ctx, owner)
		if tops[top] == nil {
			tops[top] = &workload{ref: top, err: err}
		}
		tops[top].add(pods)
		if pods.outdated > 0 && top != owner {
			tops[top].outdatedSets = append(tops[top].outdatedSets, owner.uid)
		}
		if err != nil && pods.hasJob {
			unsure[owner.namespace] = err
		}
	}

	maps.DeleteFunc(tops, func(_ ref, w *workload) bool { return w.outdated == 0 })
	for _, w := range tops {
		if w.groupKind() == deploymentKind {
			w.err = unsure[w.namespace]
		}
	}
	return slices.SortedFunc(maps.Values(tops), restartOrder)
}

func restartOrder(a, b *workload) int {
	switch {
	case a.platform == b.platform:
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.kind, b.kind))
	case a.platform:
		return -1
	default:
		return 1
	}
}

// top goes up from a ReplicaSet to whatever controls it. Any other owner is its own top.
func (c cluster) top(ctx context.Context, owner ref) (ref, error) {
	if owner.groupKind() != replicaSetKind {
		return owner, nil
	}
	var set appsv1.ReplicaSet
	err := c.retry(func() error { return c.get(ctx, owner, &set) })
	if apierrors.IsNotFound(err) {
		return owner, nil
	}
	if above, ok := controllerOf(&set); ok && err == nil {
		return above, nil
	}
	return owner, err
}
