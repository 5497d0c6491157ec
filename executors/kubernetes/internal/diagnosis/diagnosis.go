// Package diagnosis turns what the cluster says into what a job's owner needs
// to read: what the job waits for, or why it failed, and whose fault that is.
package diagnosis

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// The containers that every job's pod has.
const (
	Build  = jobpod.BuildContainer
	Helper = jobpod.HelperContainer
)

// Cause is a kind of wait. It is a metric's label.
type Cause string

// The things that a job may wait for.
const (
	Quota        Cause = "quota"
	Throttling   Cause = "throttling"
	Webhook      Cause = "webhook"
	APIServer    Cause = "api_server"
	Dependency   Cause = "dependency"
	Scheduling   Cause = "scheduling"
	RegistryRate Cause = "registry_rate_limit"
	Startup      Cause = "startup"
)

// Wait is a hold-up that may pass.
type Wait struct {
	Cause Cause
	// For completes "Waiting for ...".
	For string
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Terminated returns how a container ended, or nil if it has not.
func Terminated(pod *corev1.Pod, name string) *corev1.ContainerStateTerminated {
	if pod == nil {
		return nil
	}
	for _, status := range statuses(pod) {
		if status.Name == name {
			return status.State.Terminated
		}
	}
	return nil
}

// Container returns the spec of a container or an init container.
func Container(pod *corev1.Pod, name string) corev1.Container {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == name {
			return c
		}
	}
	return corev1.Container{Name: name}
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// mentions reports whether text holds any of the lower-case phrases. Container
// runtimes and admission plug-ins give their causes in words only.
func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// detail appends the cluster's own words, if it has any.
func detail(text, words string) string {
	if words = strings.TrimSpace(words); words == "" {
		return text
	}
	return text + ": " + words
}
