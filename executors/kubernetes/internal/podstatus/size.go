package podstatus

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/sizing"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Size is what the build container has, after admission and any resize.
func (f Facts) Size() sizing.Resources { return jobpod.Amounts(f.container(Build).Resources) }

// Requests are those of the whole pod.
func (f Facts) Requests() (all sizing.Resources) {
	for _, c := range f.pod.Spec.Containers {
		amounts := jobpod.Amounts(c.Resources)
		all.MemoryRequest, all.CPURequest = all.MemoryRequest+amounts.MemoryRequest, all.CPURequest+amounts.CPURequest
	}
	if f.pod.Spec.Resources != nil {
		amounts := jobpod.Amounts(*f.pod.Spec.Resources)
		all.MemoryRequest, all.CPURequest = max(all.MemoryRequest, amounts.MemoryRequest), max(all.CPURequest, amounts.CPURequest)
	}
	return all
}

// Guaranteed reports that the pod's requests equal its limits, which no resize may change.
func (f Facts) Guaranteed() bool { return f.pod.Status.QOSClass == corev1.PodQOSGuaranteed }

// ResizeObstacle is the node's word on a resize that it has not made, or empty.
func (f Facts) ResizeObstacle() string {
	for _, kind := range []corev1.PodConditionType{corev1.PodResizePending, corev1.PodResizeInProgress} {
		if c := f.condition(kind, corev1.ConditionTrue); c != nil && c.Reason != "" {
			return detail(c.Reason, c.Message)
		}
	}
	return ""
}

// WithMemoryLimit is for a build container that has another limit than its spec, as during a resize.
func (f Facts) WithMemoryLimit(bytes int64) Facts {
	pod := f.pod.DeepCopy()
	for _, c := range pod.Spec.Containers {
		if c.Name == Build && c.Resources.Limits != nil {
			c.Resources.Limits[corev1.ResourceMemory] = *sizing.Memory(bytes)
		}
	}
	return Facts{pod, f.ownLimits}
}
