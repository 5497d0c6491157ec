package placer

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// offerSelfStart gives the helper the hook with which it can start the job half a second before the API shows the pod.
func offerSelfStart(manifest *corev1.Pod, dirs wire.Dirs) {
	if justOurs(manifest) && manifest.Spec.Containers[1].Lifecycle == nil {
		manifest.Spec.Containers[1].Lifecycle = confirmation(dirs)
	}
}

// CanSelfStart looks at a pod as admission has left it.
func CanSelfStart(admitted *corev1.Pod, dirs wire.Dirs) bool {
	return justOurs(admitted) && reflect.DeepEqual(admitted.Spec.Containers[1].Lifecycle, confirmation(dirs))
}

// CanStartEarly reports that nothing of the pod is still to come once its helper has started.
func CanStartEarly(admitted *corev1.Pod) bool {
	return justOurs(admitted) && admitted.Spec.Containers[1].Lifecycle == nil
}

// justOurs matters because the kubelet starts containers one by one, and scripts must not start before
// the last, or before a probe passes. With init containers a start is slow anyway, and a pod that waits for the runner's order to start is easier to replace.
func justOurs(p *corev1.Pod) bool {
	return len(p.Spec.InitContainers) == 0 && len(p.Spec.Containers) == 2 && p.Spec.Containers[1].Name == pod.HelperContainer && !podstatus.HasProbe(p)
}

func confirmation(dirs wire.Dirs) *corev1.Lifecycle {
	return &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: boot.ConfirmCommand(dirs)}}}
}
