package podstatus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

const (
	killedExitCode   = 137
	deadlineExceeded = "DeadlineExceeded"
)

// Over reports whether the pod can no longer deliver a log or a result.
func (f Facts) Over() bool {
	return f.pod.Status.Phase == corev1.PodFailed || f.pod.Status.Phase == corev1.PodSucceeded || f.Ended(Helper)
}

// ScriptsEnded reports that nothing runs in the build container any more.
func (f Facts) ScriptsEnded() bool {
	return f.pod.Status.Phase == corev1.PodFailed || f.pod.Status.Phase == corev1.PodSucceeded || f.Ended(Build)
}

// TerminationResult returns the result that a dead helper left, if it got that far.
func (f Facts) TerminationResult(timeout time.Duration) *wire.Result {
	var result wire.Result
	ended := f.status(Helper).State.Terminated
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

// Lost says why a pod that is Over ended without a result.
func (f Facts) Lost(ticket job.Ticket, now time.Time) *job.Failure {
	if f.pod.Status.Reason == deadlineExceeded {
		return f.pastDeadline(ticket, now)
	}
	if failure := cmp.Or(f.overStorage(), f.Disruption()); failure != nil {
		return failure
	}
	for _, status := range f.statuses() {
		if ended := status.State.Terminated; ended != nil && ended.Reason == "OOMKilled" {
			return f.outOfMemory(status.Name)
		}
	}
	for _, status := range append([]corev1.ContainerStatus{f.status(Helper)}, f.pod.Status.InitContainerStatuses...) {
		if ended := status.State.Terminated; ended != nil && (ended.ExitCode != 0 || status.Name == Helper) {
			return f.endedEarly(status.Name)
		}
	}
	return job.Failf(job.SystemFailure, "%s", detail("the job's pod ended before the job", f.pod.Status.Message))
}

func (f Facts) endedEarly(name string) *job.Failure {
	if obstacle := f.obstacle(name, "", f.status(name).State.Terminated.Message); obstacle != nil && obstacle.Failure.Cause == job.CauseArchitecture {
		return obstacle.Failure
	}
	return job.Failf(job.SystemFailure, "the %s container ended before the job: %s", name, f.Exit(name)).Because(job.CauseContainer)
}

// Deleted says why a pod has gone since this reading.
func (f Facts) Deleted() *job.Failure {
	return cmp.Or(f.Disruption(), job.Failf(job.SystemFailure, "the job's pod was deleted").Because(job.CausePodDeleted))
}

// Disruption returns what the platform did to the pod, or nil.
func (f Facts) Disruption() *job.Failure {
	target := cmp.Or(f.condition(corev1.DisruptionTarget, corev1.ConditionTrue), &corev1.PodCondition{})
	node, status := f.pod.Spec.NodeName, &f.pod.Status
	text, cause := "", job.CauseEvicted
	switch {
	case target.Reason == corev1.PodReasonPreemptionByScheduler:
		text, cause = detail("the job's pod was preempted by one of a higher priority", target.Message), job.CausePreempted
	case target.Reason == "EvictionByEvictionAPI":
		text = fmt.Sprintf("the job's pod was evicted, as in a drain of node %s", node)
	case target.Reason == "DeletionByTaintManager", target.Reason == "DeletionByPodGC", status.Reason == "NodeLost":
		text, cause = detail(fmt.Sprintf("node %s was lost or tainted, and the job's pod with it", node), target.Message), job.CauseNodeLost
	case status.Reason == "Evicted", target.Reason == corev1.PodReasonTerminationByKubelet:
		text = detail(fmt.Sprintf("node %s evicted the job's pod", node), cmp.Or(status.Message, target.Message))
	case status.Phase == corev1.PodFailed && status.Reason != "" && status.Reason != deadlineExceeded:
		text = detail(fmt.Sprintf("node %s refused or stopped the job's pod (%s)", node, status.Reason), status.Message)
	case f.pod.DeletionTimestamp != nil:
		text, cause = "the job's pod was deleted", job.CausePodDeleted
	default:
		return nil
	}
	return &job.Failure{Reason: job.SystemFailure, Message: text, Cause: cause}
}

// NodeLost reports that the pod's node has stopped reporting. Only the node
// controller says that a pod is not ready although its containers are.
func (f Facts) NodeLost() bool {
	return f.condition(corev1.PodReady, corev1.ConditionFalse) != nil &&
		f.condition(corev1.ContainersReady, corev1.ConditionTrue) != nil && len(f.pod.Spec.ReadinessGates) == 0
}

// Unreachable says why a started pod never delivered a result in time.
func (f Facts) Unreachable(timeout time.Duration) *job.Failure {
	if f.NodeLost() {
		return job.Failf(job.SystemFailure, "node %s was lost, and the job's pod with it", f.pod.Spec.NodeName).Because(job.CauseNodeLost)
	}
	return cmp.Or(f.Disruption(), job.TimedOut(timeout))
}

// Unexplained reports whether the pod's status has yet to show the cause of what the helper saw.
func (f Facts) Unexplained(result *wire.Result) bool {
	switch {
	case result.Sealed || !mayHaveOuterCause(result.Failure) || f.Disruption() != nil:
		return false
	case result.Failure.Symptom == job.BuildEnded:
		return !f.Ended(Build)
	}
	return result.Disrupted
}

func mayHaveOuterCause(failure *job.Failure) bool {
	return failure != nil && (failure.Reason == job.ScriptFailure || failure.Reason == job.SystemFailure)
}

// Explain adds what the cluster knows to the helper's result.
func (f Facts) Explain(result *wire.Result, ticket job.Ticket, now time.Time) *job.Failure {
	failure := result.Failure
	if result.Sealed || !mayHaveOuterCause(failure) || f == Unknown {
		return failure
	}
	if disruption := cmp.Or(f.overStorage(), f.Disruption()); disruption != nil {
		return disruption
	}
	switch died := failure.Symptom == job.BuildEnded; {
	case died && !result.Disrupted && f.killedAtLimit() != nil:
		return f.killedAtLimit()
	case failure.Symptom == job.OutOfMemory:
		memory := f.outOfMemory(Build)
		memory.ExitCode = cmp.Or(failure.ExitCode, killedExitCode)
		return memory
	case result.Disrupted && f.deadlinePassed(now):
		return f.pastDeadline(ticket, now)
	case result.Disrupted:
		return job.Failf(job.SystemFailure, "node %s stopped the job's pod: %s", f.pod.Spec.NodeName, failure.Message).Because(job.CauseEvicted)
	case died && f.Ended(Build):
		return f.endedEarly(Build)
	}
	return failure
}

// Exit describes the end of a container that has Ended.
func (f Facts) Exit(name string) string {
	status := f.status(name)
	ended := status.State.Terminated
	if ended.Reason == "OOMKilled" {
		return f.outOfMemory(name).Message
	}
	exit := fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason)
	if !ours(status) && !failedToStart(status) {
		return exit // the message is the service's own output, which the job may not be meant to see
	}
	return detail(exit, ended.Message)
}
