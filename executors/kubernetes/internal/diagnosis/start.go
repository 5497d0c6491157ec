package diagnosis

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Started reports whether the kubelet has started every container.
func Started(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses,
		func(status corev1.ContainerStatus) bool { return !hasRun(status) })
}

// YetToStart reports that the pod has never been Started.
func YetToStart(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && !Started(pod) && !slices.ContainsFunc(pod.Status.ContainerStatuses,
		func(status corev1.ContainerStatus) bool { return status.LastTerminationState.Terminated != nil })
}

// Touched reports whether the kubelet has started any container.
func Touched(pod *corev1.Pod) bool { return slices.ContainsFunc(statuses(pod), hasRun) }

func hasRun(status corev1.ContainerStatus) bool {
	return status.State.Running != nil || (status.State.Terminated != nil && status.State.Terminated.ContainerID != "")
}

// Pending says what a pod that has not Started is waiting for.
func Pending(pod *corev1.Pod) Wait {
	if unscheduled := condition(pod, corev1.PodScheduled, corev1.ConditionFalse); unscheduled != nil {
		return Wait{Scheduling, detail("a node that can take the pod", unscheduled.Message)}
	}
	if pod.Spec.NodeName == "" {
		return Wait{Startup, "the scheduler"}
	}
	for _, status := range statuses(pod) {
		switch waiting := status.State.Waiting; {
		case waiting == nil || waiting.Message == "":
		case pulling(waiting) && rateLimited(waiting):
			return Wait{RegistryRate, fmt.Sprintf("the registry of %s, which has a rate limit", Container(pod, status.Name).Image)}
		case pulling(waiting):
			return Wait{Startup, "the next try to pull " + Container(pod, status.Name).Image}
		default:
			return Wait{Dependency, detail("the "+status.Name+" container", waiting.Message)}
		}
	}
	return Wait{Startup, fmt.Sprintf("node %s to pull images, mount volumes and start the pod", pod.Spec.NodeName)}
}

// FailedPull names a container whose image the node could not get, whatever the cause.
func FailedPull(pod *corev1.Pod) (name string, found bool) {
	for _, status := range statuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && (pulling(waiting) || waiting.Reason == "ErrImageNeverPull") {
			return status.Name, true
		}
	}
	return "", false
}

// CutShort finds a container whose start the node broke off, as when its kubelet restarts.
func CutShort(pod *corev1.Pod) *job.Failure {
	for _, status := range statuses(pod) {
		ended := status.State.Terminated
		if ended != nil && ended.Reason == "StartError" && mentions(ended.Message, "context canceled", "deadline exceeded", "signal: killed") {
			return job.Failf(job.SystemFailure, "node %s broke off the start of the %s container: %s", pod.Spec.NodeName, status.Name, ended.Message)
		}
	}
	return nil
}

// Stuck returns why a pod will never start, or nil if it still may.
func Stuck(pod *corev1.Pod) *job.Failure {
	for _, status := range statuses(pod) {
		c := Container(pod, status.Name)
		if failure := stuckWaiting(c, status.State.Waiting); failure != nil {
			return failure
		}
		if ended := status.State.Terminated; ended != nil && (c.Name == Build || c.Name == Helper) {
			if ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun" {
				return cannotRun(c, ended.Message)
			}
		}
	}
	return nil
}

func stuckWaiting(c corev1.Container, waiting *corev1.ContainerStateWaiting) *job.Failure {
	switch {
	case waiting == nil:
		return nil
	case pulling(waiting):
		return failedPull(c, waiting)
	case waiting.Reason == "InvalidImageName":
		return job.Failf(job.ConfigurationError, "%q is not a valid image name: %s", c.Image, waiting.Message)
	case waiting.Reason == "ErrImageNeverPull":
		return job.Failf(job.ConfigurationError, "the node does not have the image %s, and the pull policy is never", c.Image)
	case mentions(waiting.Message, "runasnonroot", "non-root policy", "executable file", "no command specified"):
		return cannotRun(c, waiting.Message)
	}
	return nil
}

func failedPull(c corev1.Container, waiting *corev1.ContainerStateWaiting) *job.Failure {
	fail := func(reason job.Reason, why string) *job.Failure {
		return job.Failf(reason, "cannot pull the image %s for the %s container: %s (%s)", c.Image, c.Name, why, waiting.Message)
	}
	switch text := waiting.Message; {
	case rateLimited(waiting):
		return nil
	case mentions(text, "denied", "unauthorized", "403 forbidden", "authorization failed", "authentication required", "no basic auth"):
		return fail(job.ConfigurationError, "the registry denied it; check its name, and DOCKER_AUTH_CONFIG or image_pull_secrets")
	case mentions(text, "not found", "manifest unknown", "no match for platform"):
		return fail(job.ConfigurationError, "it does not exist; check its name and tag")
	case mentions(text, "no such host"):
		return fail(job.ConfigurationError, "its registry's name does not exist; check the image's name")
	case mentions(text, "dial tcp: lookup ", "no space left"):
		return fail(job.SystemFailure, "the node failed at it; check the image's name, then the node")
	case waiting.Reason == "ImagePullBackOff":
		return nil // older kubelets give the cause only with the next try
	}
	return fail(job.DependencyFailure, "the registry did not deliver it")
}

func cannotRun(c corev1.Container, message string) *job.Failure {
	if mentions(message, `"sh"`, "`sh`") {
		return job.Failf(job.ConfigurationError,
			"the image %s has no shell: the %s container needs sh on its PATH; use a variant with one, such as a debug tag", c.Image, c.Name)
	}
	return job.Failf(job.ConfigurationError, "the %s container cannot start from %s: %s", c.Name, c.Image, message)
}

func pulling(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
}

func rateLimited(waiting *corev1.ContainerStateWaiting) bool {
	return mentions(waiting.Message, "toomanyrequests", "too many requests", "rate limit", "rate exceeded", "pull qps exceeded")
}

// NeverRan reports whether the last state of a lost pod proves that none of its containers ran.
func NeverRan(pod *corev1.Pod) bool {
	rejected := pod.Status.Phase == corev1.PodFailed && mentions(pod.Status.Message, "pod was rejected")
	return pod.Spec.NodeName == "" || (rejected && !Touched(pod))
}
