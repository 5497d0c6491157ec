// Package podtest writes pods as a scheduler and a kubelet leave them, for tests.
package podtest

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Sidecar names the native sidecar that some changes add.
const Sidecar = "proxy"

// A Change alters a pod, and writes to none of the slices or pointers that it had.
type Change func(*corev1.Pod)

// New returns a pod with our two containers and these services, which has no node yet.
func New(services ...string) *corev1.Pod {
	p := &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}}
	for _, name := range append([]string{pod.BuildContainer, pod.HelperContainer}, services...) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: name, Image: name + ":1"})
	}
	return p
}

// After returns a copy of the pod with the changes.
func After(p *corev1.Pod, changes ...Change) *corev1.Pod {
	changed := *p
	for _, change := range changes {
		change(&changed)
	}
	return &changed
}

// Scheduled gives the pod a node.
func Scheduled(p *corev1.Pod) { p.Spec.NodeName = "n1" }

// Condition adds one.
func Condition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) Change {
	return func(p *corev1.Pod) {
		p.Status.Conditions = slices.Concat(p.Status.Conditions, []corev1.PodCondition{{Type: kind, Status: status, Reason: reason, Message: message}})
	}
}

// Accepted is a kubelet's first status.
func Accepted(at time.Time) Change {
	return func(p *corev1.Pod) {
		Scheduled(p)
		p.Status.StartTime, p.Status.ContainerStatuses = &metav1.Time{Time: at}, nil
		for _, c := range p.Spec.Containers {
			creating := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, State: creating})
		}
	}
}

// Running shows all containers of an Accepted pod as running.
func Running(p *corev1.Pod) {
	p.Status.Phase = corev1.PodRunning
	edit(p, "", func(c *corev1.ContainerStatus) {
		c.ContainerID, c.State = "containerd://"+c.Name, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	})
}

// Probed gives build a readiness probe, with that outcome.
func Probed(ready bool) Change {
	return func(p *corev1.Pod) {
		p.Spec.Containers = slices.Clone(p.Spec.Containers)
		p.Spec.Containers[0].ReadinessProbe = &corev1.Probe{}
		edit(p, pod.BuildContainer, func(c *corev1.ContainerStatus) { c.Ready = ready })
	}
}

// Waiting sets why a container does not start.
func Waiting(container, reason, message string) Change {
	return func(p *corev1.Pod) {
		edit(p, container, func(c *corev1.ContainerStatus) {
			c.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		})
	}
}

// Ended sets how a container that was created has ended.
func Ended(container, reason string, exitCode int32, message string) Change {
	return func(p *corev1.Pod) {
		edit(p, container, func(c *corev1.ContainerStatus) {
			c.ContainerID = "containerd://" + c.Name
			c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				Reason: reason, ExitCode: exitCode, Message: message, ContainerID: c.ContainerID,
			}}
		})
	}
}

const interruption = "failed to create containerd task: context deadline exceeded"

// Interrupted is a start that the kubelet's restart broke off.
func Interrupted(container string) Change { return Ended(container, "StartError", 128, interruption) }

// SidecarInterrupted is the same for the restart of a native sidecar.
func SidecarInterrupted(p *corev1.Pod) {
	p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: Sidecar, RestartCount: 1, State: corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128, Message: interruption, ContainerID: "containerd://proxy"},
	}}}
}

// Deleting sets when the grace period ends.
func Deleting(graceEnds time.Time) Change {
	return func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: graceEnds} }
}

// StoppedFirst is the last status of an Accepted pod none of whose containers was created.
func StoppedFirst(p *corev1.Pod) {
	p.Status.Phase = corev1.PodFailed
	edit(p, "", func(c *corev1.ContainerStatus) {
		c.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "ContainerStatusUnknown", ExitCode: 137}}
	})
}

// Killed is the last status of a pod that ran. The result, if any, is what its helper left.
func Killed(result *wire.Result) Change {
	return func(p *corev1.Pod) {
		p.Status.Phase = corev1.PodFailed
		Ended("", "Error", 137, "")(p)
		if result != nil {
			message, _ := json.Marshal(result)
			Ended(pod.HelperContainer, "Error", 137, string(message))(p)
		}
	}
}

// Reason sets why the pod as a whole has failed.
func Reason(reason, message string) Change {
	return func(p *corev1.Pod) {
		p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, reason, message
	}
}

// Rejected is a kubelet's refusal, which wipes all of the status but the time at which it first saw the pod.
func Rejected(firstSeen time.Time) Change {
	return func(p *corev1.Pod) {
		Scheduled(p)
		p.Status = corev1.PodStatus{StartTime: &metav1.Time{Time: firstSeen}}
		Reason("OutOfcpu", "Pod was rejected: Node didn't have enough resource")(p)
	}
}

// NodeLost is what the node controller does to a running pod.
func NodeLost(p *corev1.Pod) {
	Condition(corev1.PodReady, corev1.ConditionFalse, "", "")(p)
	Condition(corev1.ContainersReady, corev1.ConditionTrue, "", "")(p)
}

// edit changes the status of a container, or of all if the name is empty.
func edit(p *corev1.Pod, container string, change func(*corev1.ContainerStatus)) {
	p.Status.ContainerStatuses = slices.Clone(p.Status.ContainerStatuses)
	for i := range p.Status.ContainerStatuses {
		if c := &p.Status.ContainerStatuses[i]; container == "" || c.Name == container {
			change(c)
		}
	}
}
