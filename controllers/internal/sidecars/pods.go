package sidecars

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// GitLab Runner marks job pods so, and Podrunner does too.
	jobLabel      = "job.runner.gitlab.com/pod"
	jobAnnotation = "job.runner.gitlab.com/id"

	moduleLabel    = "kyma-project.io/module"
	istioNamespace = "istio-system"
)

func isJob(pod *corev1.Pod) bool {
	_, labelled := pod.Labels[jobLabel]
	_, annotated := pod.Annotations[jobAnnotation]
	return labelled || annotated
}

func isPlatform(pod *corev1.Pod) bool {
	return pod.Namespace == PlatformNamespace || pod.Labels[moduleLabel] != ""
}

func isReady(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && has(pod, corev1.PodReady)
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isGoing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || has(pod, corev1.DisruptionTarget)
}

func has(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

// istiodVersion gives the version of a running istiod, which is the version that it injects.
func istiodVersion(pod *corev1.Pod) (version string, ok bool) {
	isIstiod := pod.Labels["app"] == "istiod" || strings.HasPrefix(pod.Name, "istiod")
	if !isIstiod || pod.Namespace != istioNamespace || pod.Status.Phase != corev1.PodRunning || len(pod.Spec.Containers) == 0 {
		return "", false
	}
	discovery := cmp.Or(container(pod.Spec.Containers, "discovery"), &pod.Spec.Containers[0])
	return cmp.Or(Version(discovery.Image), pod.Labels["app.kubernetes.io/version"], "unknown"), true
}
