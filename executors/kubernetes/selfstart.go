package kubernetes

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

// burstSize is how many jobs start at once before the nodes' CPU holds them back more than the wait for our word.
const burstSize = 8

// offerSelfStart gives the helper the hook with which it can start the job half a second
// before the API shows the pod. A pod that waits for our word instead can be replaced if it is lost.
func (r *run) offerSelfStart(manifest *corev1.Pod) {
	hasHelper := r.settings.HelperImage != "" && !r.isBare(manifest)
	hasSpares := slices.ContainsFunc(slices.Collect(maps.Values(r.record.Objects.SparePullPolicies)),
		func(policies []corev1.PullPolicy) bool { return len(policies) > 0 })
	if !justOurs(manifest) || !hasHelper || hasSpares || r.record.Hooks || r.record.Unbound || r.starting.Load() > burstSize {
		return
	}
	if helper := &manifest.Spec.Containers[1]; helper.Lifecycle == nil {
		helper.Lifecycle = r.confirmation()
	}
}

// mayStartByItself looks at the pod as admission has left it.
func (r *run) mayStartByItself(admitted *corev1.Pod) bool {
	return justOurs(admitted) && reflect.DeepEqual(admitted.Spec.Containers[1].Lifecycle, r.confirmation())
}

// justOurs matters because the kubelet starts containers one by one, and scripts must not start before the last.
func justOurs(pod *corev1.Pod) bool {
	return len(pod.Spec.Containers) == 2 && pod.Spec.Containers[1].Name == diagnosis.Helper
}

func (r *run) confirmation() *corev1.Lifecycle {
	return &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: boot.ConfirmCommand(r.record.Objects.Dirs)}}}
}
