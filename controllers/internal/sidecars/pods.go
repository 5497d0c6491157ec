package sidecars

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// GitLab Runner marks job pods so, and Podrunner does too.
	jobLabel      = "job.runner.gitlab.com/pod"
	jobAnnotation = "job.runner.gitlab.com/id"

	// warmLabel is on the pods that Podrunner starts ahead of their jobs, and replaces by itself.
	warmLabel = "podrunner.dev/warm"

	moduleLabel = "kyma-project.io/module"
)

func isJob(pod *corev1.Pod) bool {
	_, labelled := pod.Labels[jobLabel]
	_, annotated := pod.Annotations[jobAnnotation]
	return labelled || annotated
}

func isWarm(pod *corev1.Pod) bool { return pod.Labels[warmLabel] != "" }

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
