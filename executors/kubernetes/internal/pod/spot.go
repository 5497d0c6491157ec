package pod

import (
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

// Notice is how long a pod has once it is told to stop, unless its deletion gives it less.
func Notice(pod *corev1.Pod, k *config.Kubernetes) time.Duration {
	seconds := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil {
		seconds = min(*grace, math.MaxInt32)
	}
	if grace := time.Duration(seconds) * time.Second; k.Notice <= 0 || grace < k.Notice {
		return grace
	}
	return k.Notice
}

// ForRerun returns a copy for a job that starts again, with this much of its timeout left.
func (o *Objects) ForRerun(k *config.Kubernetes, left time.Duration) *Objects {
	next, rerun := o.deepCopy(), k.Rerun
	spec := &next.Pod.Spec
	if spec.ActiveDeadlineSeconds != nil {
		spec.ActiveDeadlineSeconds = new(min(*spec.ActiveDeadlineSeconds, int64(math.Ceil(max(left, 0).Seconds()))+1))
	}
	if len(rerun.NodeSelector) > 0 {
		// The config's labels go, since only spot nodes may have them. The images still need their platform.
		selector := map[string]string{}
		for key, value := range spec.NodeSelector {
			if configured, set := k.NodeSelector[key]; !set || value != configured || key == corev1.LabelArchStable || key == corev1.LabelOSStable {
				selector[key] = value
			}
		}
		maps.Copy(selector, rerun.NodeSelector)
		spec.NodeSelector = selector
	}
	for _, toleration := range tolerationsOf(rerun.NodeTolerations) {
		if !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	return next
}
