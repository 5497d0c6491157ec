package podstatus

import (
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Mounted reports that the kubelet is past the pod's volumes. During a first pull, only the pod's events show that.
func (f Facts) Mounted() bool {
	return f.condition(corev1.PodReadyToStartContainers, corev1.ConditionTrue) != nil ||
		slices.ContainsFunc(f.statuses(), func(c corev1.ContainerStatus) bool {
			return created(c) || c.State.Waiting != nil && pulling(c.State.Waiting)
		})
}

// ShowsMounted reports an event that a kubelet sends only once it has mounted the pod's volumes.
func ShowsMounted(event corev1.Event) bool {
	return slices.Contains([]string{"Pulling", "Pulled", "Created", "Started", "FailedCreatePodSandBox"}, event.Reason)
}

// LacksOnlyRoom reports that the scheduler has refused the pod, and names no volume as a cause.
func (f Facts) LacksOnlyRoom() bool {
	unscheduled := f.condition(corev1.PodScheduled, corev1.ConditionFalse)
	return unscheduled != nil && !mentions(unscheduled.Message, "volume", "free storage")
}

// WorkspaceObstacle is the node's reason for not giving the workspace to a container, as when the disk is full.
func (f Facts) WorkspaceObstacle() string {
	for _, c := range f.statuses() {
		if waiting := c.State.Waiting; waiting != nil && mentions(waiting.Message, `"`+jobpod.WorkspaceVolume+`"`) {
			return waiting.Message
		}
		if ours(c) && failedToStart(c) && f.namesWorkspaceSubPath(c) {
			return c.State.Terminated.Message
		}
	}
	return ""
}

// subPath is how the runtime knows such a mount: by its PersistentVolume, its container, and its place among that one's mounts.
var subPath = regexp.MustCompile(`/volume-subpaths/[^/]+/[^/]+/(\d+)`)

func (f Facts) namesWorkspaceSubPath(c corev1.ContainerStatus) bool {
	match := subPath.FindStringSubmatch(c.State.Terminated.Message)
	if match == nil {
		return false
	}
	mounts := Container(f.pod, c.Name).VolumeMounts
	place, err := strconv.Atoi(match[1])
	return err == nil && place < len(mounts) && mounts[place].Name == jobpod.WorkspaceVolume
}

// Stopped reads the state in which a pod was removed, and reports that none of its containers can be running.
// That is not so after a forced delete or the loss of a node, since only the kubelet marks a container as ended.
func (f Facts) Stopped() bool {
	ended := !slices.ContainsFunc(f.pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil })
	running := slices.ContainsFunc(slices.Concat(f.pod.Status.InitContainerStatuses, f.pod.Status.EphemeralContainerStatuses),
		func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	return !f.Scheduled() || len(f.pod.Status.ContainerStatuses) > 0 && ended && !running
}

// RanHelper reports that the helper's container was created.
func (f Facts) RanHelper() bool { return created(f.status(Helper)) }

// HelperKilled reports that the helper's container ran, and did not end in order.
func (f Facts) HelperKilled() bool {
	ended := f.status(Helper).State.Terminated
	return f.RanHelper() && ended != nil && ended.ExitCode != 0
}
