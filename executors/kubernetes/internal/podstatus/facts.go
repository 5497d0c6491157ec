// Package podstatus reads what the cluster says: what a job waits for, why it
// failed and whose fault that is, and whether a lost pod can have run it.
package podstatus

import (
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// The containers that every job's pod has.
const (
	Build  = jobpod.BuildContainer
	Helper = jobpod.HelperContainer
)

// Facts are what one reading of a pod shows.
type Facts struct {
	pod *corev1.Pod
	// ownLimits is text, so that Facts can be compared.
	ownLimits string
}

// Unknown stands for a pod that has not been seen.
var Unknown = Of(&corev1.Pod{})

// Of reads a pod, which must not change afterwards.
func Of(pod *corev1.Pod) Facts { return Facts{pod: pod} }

// OlderThan reports that the other reading shows a later state of the pod.
func (f Facts) OlderThan(other Facts) bool {
	if other == Unknown {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(f.pod.ResourceVersion, other.pod.ResourceVersion)
	return err == nil && order < 0
}

// Scheduled reports whether the pod has a node.
func (f Facts) Scheduled() bool { return f.pod.Spec.NodeName != "" }

// GraceEnds is when a pod that is being deleted must have stopped, and zero for any other.
func (f Facts) GraceEnds() time.Time {
	if f.pod.DeletionTimestamp == nil {
		return time.Time{}
	}
	return f.pod.DeletionTimestamp.Time
}

// DeletionGrace is 0 unless the pod is being deleted.
func (f Facts) DeletionGrace() time.Duration {
	if seconds := f.pod.DeletionGracePeriodSeconds; seconds != nil {
		return time.Duration(min(*seconds, math.MaxInt32)) * time.Second
	}
	return 0
}

// Node is empty until the pod is scheduled.
func (f Facts) Node() string { return f.pod.Spec.NodeName }

// startTime is when a kubelet first saw the pod. A node whose clock is behind dates that before the pod was made.
func (f Facts) startTime() time.Time {
	if created := f.pod.CreationTimestamp.Time; f.pod.Status.StartTime.Time.Before(created) {
		return created
	}
	return f.pod.Status.StartTime.Time
}

// TimeOnNode is how long ago a kubelet first saw the pod.
func (f Facts) TimeOnNode(now time.Time) time.Duration {
	if f.pod.Status.StartTime == nil {
		return 0
	}
	return now.Sub(f.startTime())
}

// Deadline is when the kubelet ends the pod. It is zero if there is none yet.
func (f Facts) Deadline() time.Time {
	if f.pod.Status.StartTime == nil || f.pod.Spec.ActiveDeadlineSeconds == nil {
		return time.Time{}
	}
	return f.startTime().Add(time.Duration(*f.pod.Spec.ActiveDeadlineSeconds) * time.Second)
}

// Unclaimed reports that this is a warm pod which no job has been given.
func (f Facts) Unclaimed() bool { return f.pod.Labels[jobpod.WarmLabel] == "true" }

// Ended reports whether a container has ended.
func (f Facts) Ended(container string) bool { return f.status(container).State.Terminated != nil }

func (f Facts) statuses() []corev1.ContainerStatus {
	if len(f.pod.Status.InitContainerStatuses) == 0 {
		return f.pod.Status.ContainerStatuses
	}
	return slices.Concat(f.pod.Status.InitContainerStatuses, f.pod.Status.ContainerStatuses)
}

func (f Facts) status(name string) corev1.ContainerStatus {
	statuses := f.statuses()
	for i := range statuses {
		if statuses[i].Name == name {
			return statuses[i]
		}
	}
	return corev1.ContainerStatus{Name: name}
}

func (f Facts) container(name string) corev1.Container { return Container(f.pod, name) }

// Container returns the spec of a container or an init container.
func Container(pod *corev1.Pod, name string) corev1.Container {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == name {
			return c
		}
	}
	return corev1.Container{Name: name}
}

func (f Facts) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) *corev1.PodCondition {
	for i, c := range f.pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return &f.pod.Status.Conditions[i]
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
