package podstatus

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Accepted reports that a kubelet has begun to work on the pod.
func (f Facts) Accepted() bool {
	return f.pod.Status.Phase != corev1.PodFailed && len(f.pod.Status.ContainerStatuses) > 0
}

// Started reports whether the kubelet has started every container. A service that
// cannot run counts, since a job goes on without it.
func (f Facts) Started() bool {
	return len(f.pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(f.pod.Status.ContainerStatuses,
		func(c corev1.ContainerStatus) bool {
			return !created(c) || interrupted(c) || ours(c) && failedToStart(c)
		})
}

// BuildUnready reports that build runs, and has a probe that does not pass.
func (f Facts) BuildUnready() bool {
	status := f.status(Build)
	return status.State.Running != nil && !status.Ready && HasProbe(f.pod)
}

// HasProbe reports that the job must wait for a probe of build.
func HasProbe(pod *corev1.Pod) bool {
	build := Container(pod, Build)
	return build.ReadinessProbe != nil || build.StartupProbe != nil
}

// NeverStarted reports that no earlier reading can have shown the pod as Started.
func (f Facts) NeverStarted() bool {
	statuses := f.pod.Status.ContainerStatuses
	return slices.ContainsFunc(statuses, interrupted) ||
		f.pod.Status.Phase == corev1.PodPending && !f.Started() && !slices.ContainsFunc(statuses, ranBefore)
}

// StartInterrupted finds a container whose start the node broke off, as when its kubelet restarts.
func (f Facts) StartInterrupted() *job.Failure {
	for _, c := range f.statuses() {
		if interrupted(c) {
			return job.Failf(job.SystemFailure, "node %s broke off the start of the %s container: %s", f.pod.Spec.NodeName, c.Name, c.State.Terminated.Message).Because(job.CauseContainer)
		}
	}
	return nil
}

// CannotHaveRun reports that this pod has run no script, and never will. A script needs
// both of our containers, which start only once. Those of others, such as a sidecar, prove nothing.
func (f Facts) CannotHaveRun() bool {
	if !f.Scheduled() {
		return f.pod.DeletionTimestamp != nil // the API server binds no such pod
	}
	return slices.ContainsFunc(f.pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		// Only the kubelet marks a container as ended, and it names any that it had created.
		stoppedFirst := c.State.Terminated != nil && !created(c) && f.pod.Status.Phase == corev1.PodFailed && !f.Rejected()
		return ours(c) && !ranBefore(c) && (interrupted(c) || stoppedFirst)
	})
}

// FreshRejection is less than a kubelet needs to start a pod, restart, and refuse it.
const FreshRejection = 5 * time.Second

// JustRejected reports a refusal of a pod that cannot have started. A node whose clock is ahead proves nothing.
func (f Facts) JustRejected(now time.Time) bool {
	age := f.TimeOnNode(now)
	return f.Rejected() && f.pod.Status.StartTime != nil && age >= 0 && age < FreshRejection
}

// Rejected reports that the kubelet refused the pod. One that restarts can refuse a pod that it has run.
func (f Facts) Rejected() bool {
	return f.pod.Status.Phase == corev1.PodFailed && mentions(f.pod.Status.Message, "pod was rejected") &&
		!slices.ContainsFunc(f.statuses(), created)
}

func ours(c corev1.ContainerStatus) bool { return c.Name == Build || c.Name == Helper }

func created(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil && (c.State.Terminated.ContainerID != "" || c.ContainerID != "")
}

func ranBefore(c corev1.ContainerStatus) bool {
	return c.RestartCount > 0 || c.LastTerminationState.Terminated != nil
}

func failedToStart(c corev1.ContainerStatus) bool {
	ended := c.State.Terminated
	return ended != nil && (ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun")
}

func interrupted(c corev1.ContainerStatus) bool {
	return failedToStart(c) && mentions(c.State.Terminated.Message, "context canceled", "deadline exceeded", "signal: killed")
}
