package podstatus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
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
	Stream       Cause = "stream"
)

// Wait is a hold-up that may pass. The zero value is none.
type Wait struct {
	Cause Cause
	// For completes "Waiting for ...".
	For string
	// NeedsRoom means that the end of other pods would help.
	NeedsRoom bool
}

// FailureCause is that of a job which has waited too long.
func (w Wait) FailureCause() job.Cause {
	return cmp.Or(map[Cause]job.Cause{Quota: job.CauseQuota, Scheduling: job.CauseNoNode, RegistryRate: job.CauseImagePull}[w.Cause], job.CauseSlowStart)
}

// Pending says what a pod that has not Started, or whose build is not ready, is waiting for.
func (f Facts) Pending() Wait {
	if unscheduled := f.condition(corev1.PodScheduled, corev1.ConditionFalse); unscheduled != nil {
		return Wait{Scheduling, detail("a node that can take the pod", unscheduled.Message), mentions(unscheduled.Message, "insufficient", "too many pods")}
	}
	if !f.Scheduled() {
		return Wait{Cause: Startup, For: "the scheduler"}
	}
	if f.Started() && f.BuildUnready() {
		return Wait{Cause: Dependency, For: "the readiness probe of the build container to pass"}
	}
	for _, status := range f.statuses() {
		switch waiting := status.State.Waiting; {
		case waiting == nil || waiting.Message == "":
		case pulling(waiting) && mentions(waiting.Message, rateLimits...):
			return Wait{Cause: RegistryRate, For: fmt.Sprintf("the registry of %s, which has a rate limit", f.container(status.Name).Image)}
		case pulling(waiting):
			return Wait{Cause: Startup, For: "the next try to pull " + f.container(status.Name).Image}
		default:
			return Wait{Cause: Dependency, For: detail("the "+status.Name+" container", waiting.Message)}
		}
	}
	return Wait{Cause: Startup, For: "node " + f.pod.Spec.NodeName + " to " + f.nodesTasks()}
}

// nodesTasks names all that may take time, since a kubelet does not update the status while it mounts or pulls.
func (f Facts) nodesTasks() string {
	var volumes, images []string
	for _, volume := range f.pod.Spec.Volumes {
		if jobpod.MayBeSlow(volume) && !slices.ContainsFunc(f.statuses(), created) {
			volumes = append(volumes, volume.Name)
		}
	}
	for _, c := range slices.Concat(f.pod.Spec.InitContainers, f.pod.Spec.Containers) {
		if !created(f.status(c.Name)) && !slices.Contains(images, c.Image) {
			images = append(images, c.Image)
		}
	}
	tasks := "pull and start " + strings.Join(images, ", ")
	if len(volumes) > 0 {
		tasks = "mount " + strings.Join(volumes, ", ") + ", and to " + tasks
	}
	return tasks
}
