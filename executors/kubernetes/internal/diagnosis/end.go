package diagnosis

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

const killedExitCode = 137

// Over reports whether the pod can no longer deliver a log or a result.
func Over(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded || Terminated(pod, Helper) != nil
}

// LastWords returns the result that a dead helper left, if it got that far.
func LastWords(pod *corev1.Pod, timeout time.Duration) *wire.Result {
	var result wire.Result
	ended := Terminated(pod, Helper)
	if ended == nil || json.Unmarshal([]byte(ended.Message), &result) != nil {
		return nil
	}
	switch failure := result.Failure; {
	case failure == nil:
	case failure.Reason == job.Timeout:
		result.Failure = job.TimedOut(timeout)
	case failure.ExitCode != 0:
		failure.Message = fmt.Sprintf("exit code %d", failure.ExitCode)
	default:
		failure.Message = string(failure.Reason)
	}
	return &result
}

// Lost says why a pod ended without a result. A nil pod is one that has vanished.
func Lost(pod *corev1.Pod, timeout time.Duration) *job.Failure {
	if pod == nil {
		return job.Failf(job.SystemFailure, "the job's pod was deleted")
	}
	if pod.Status.Reason == "DeadlineExceeded" {
		return job.TimedOut(timeout)
	}
	if failure := cmp.Or(overStorage(pod), Disruption(pod)); failure != nil {
		return failure
	}
	for _, status := range statuses(pod) {
		if ended := status.State.Terminated; ended != nil && ended.Reason == "OOMKilled" {
			return outOfMemory(pod, status.Name)
		}
	}
	for _, status := range append([]corev1.ContainerStatus{{Name: Helper}}, pod.Status.InitContainerStatuses...) {
		if ended := Terminated(pod, status.Name); ended != nil && (ended.ExitCode != 0 || status.Name == Helper) {
			return job.Failf(job.SystemFailure, "the %s container ended before the job: %s", status.Name, Exit(pod, status.Name))
		}
	}
	return job.Failf(job.SystemFailure, "%s", detail("the job's pod ended before the job", pod.Status.Message))
}

// Disruption returns what the platform did to the pod, or nil.
func Disruption(pod *corev1.Pod) *job.Failure {
	target := cmp.Or(condition(pod, corev1.DisruptionTarget, corev1.ConditionTrue), &corev1.PodCondition{})
	node := pod.Spec.NodeName
	var text string
	switch {
	case target.Reason == corev1.PodReasonPreemptionByScheduler:
		text = detail("the job's pod was preempted by one of a higher priority", target.Message)
	case target.Reason == "EvictionByEvictionAPI":
		text = fmt.Sprintf("the job's pod was evicted, as in a drain of node %s", node)
	case target.Reason == "DeletionByTaintManager", target.Reason == "DeletionByPodGC", pod.Status.Reason == "NodeLost":
		text = detail(fmt.Sprintf("node %s was lost or tainted, and the job's pod with it", node), target.Message)
	case pod.Status.Reason == "Evicted", target.Reason == corev1.PodReasonTerminationByKubelet:
		text = detail(fmt.Sprintf("node %s evicted the job's pod", node), cmp.Or(pod.Status.Message, target.Message))
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" && pod.Status.Reason != "DeadlineExceeded":
		text = detail(fmt.Sprintf("node %s gave up the job's pod (%s)", node, pod.Status.Reason), pod.Status.Message)
	case pod.DeletionTimestamp != nil:
		text = "the job's pod was deleted"
	default:
		return nil
	}
	return job.Failf(job.SystemFailure, "%s", text)
}

// NodeLost reports that the pod's node has stopped reporting. Only the node
// controller says that a pod is not ready although its containers are.
func NodeLost(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady, corev1.ConditionFalse) != nil &&
		condition(pod, corev1.ContainersReady, corev1.ConditionTrue) != nil && len(pod.Spec.ReadinessGates) == 0
}

// Unreachable says why a started pod never delivered a result in time.
func Unreachable(pod *corev1.Pod, timeout time.Duration) *job.Failure {
	if NodeLost(pod) {
		return job.Failf(job.SystemFailure, "node %s was lost, and the job's pod with it", pod.Spec.NodeName)
	}
	return cmp.Or(Disruption(pod), job.TimedOut(timeout))
}

// Unexplained reports whether the pod's status has yet to show the cause of what the helper saw.
func Unexplained(result *wire.Result, pod *corev1.Pod) bool {
	switch {
	case result.Sealed || !open(result.Failure) || pod == nil || Disruption(pod) != nil:
		return false
	case result.Failure.Symptom == job.BuildEnded:
		return Terminated(pod, Build) == nil
	}
	return result.Disrupted
}

// open reports whether a failure could have a cause that the helper cannot see.
func open(failure *job.Failure) bool {
	return failure != nil && (failure.Reason == job.ScriptFailure || failure.Reason == job.SystemFailure)
}

// Explain adds what the cluster knows to the helper's result.
func Explain(result *wire.Result, pod *corev1.Pod) *job.Failure {
	failure := result.Failure
	if result.Sealed || !open(failure) || pod == nil {
		return failure
	}
	if disruption := cmp.Or(overStorage(pod), Disruption(pod)); disruption != nil {
		return disruption
	}
	ended := Terminated(pod, Build)
	switch {
	case failure.Symptom == job.OutOfMemory, failure.Symptom == job.BuildEnded && ended != nil && ended.Reason == "OOMKilled":
		memory := outOfMemory(pod, Build)
		memory.ExitCode = cmp.Or(failure.ExitCode, killedExitCode)
		return memory
	case result.Disrupted:
		return job.Failf(job.SystemFailure, "node %s stopped the job's pod: %s", pod.Spec.NodeName, failure.Message)
	case failure.Symptom == job.BuildEnded && ended != nil:
		return job.Failf(job.SystemFailure, "the build container ended before the job: %s", Exit(pod, Build))
	}
	return failure
}

// Exit describes the end of a container that is Terminated.
func Exit(pod *corev1.Pod, name string) string {
	ended := Terminated(pod, name)
	if ended.Reason == "OOMKilled" {
		return outOfMemory(pod, name).Message
	}
	return detail(fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason), ended.Message)
}
