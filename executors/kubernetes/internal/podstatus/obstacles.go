package podstatus

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

// The kubelet's first three tries are 10 and 20 s apart. A registry gets them all. A node gets
// two, since a retry of the job may find a better one.
const (
	registryGrace = time.Minute
	nodeGrace     = 20 * time.Second
)

var (
	pullReasons  = []string{"ErrImagePull", "ImagePullBackOff"}
	startReasons = []string{"StartError", "ContainerCannotRun"}
	rateLimits   = []string{"toomanyrequests", "too many requests", "rate limit", "rate exceeded", "pull qps exceeded"}
)

const (
	cannotPull        = "cannot pull the image {image} for the {container} container: "
	cannotStart       = "the {container} container cannot start from {image}: {message}"
	otherArchitecture = "the image {image} of the {container} container is built for another architecture than its node's: " +
		"use another image, or pick nodes with kubernetes.io/arch in node_selector ({message})"
	noShell = "the image {image} has no shell: the {container} container needs sh on its PATH; use a variant with one, such as a debug tag"
)

// obstacles says what each state of a container means. The first row that matches counts.
var obstacles = []struct {
	// reasons are the kubelet's, and phrases are from its message. Nil matches any.
	reasons, phrases []string
	// blame is empty where the job just waits.
	blame job.Reason
	grace time.Duration
	text  string
}{
	{nil, []string{"exec format error", "no match for platform", "no image found in manifest list"}, job.ConfigurationError, 0, otherArchitecture},
	// Registries, as the runtime quotes them.
	{reasons: pullReasons, phrases: rateLimits},
	{
		pullReasons, []string{"denied", "unauthorized", "403 forbidden", "authorization failed", "authentication required", "no basic auth"},
		job.ConfigurationError, 0, cannotPull + "the registry denied it; check its name, and DOCKER_AUTH_CONFIG or image_pull_secrets ({message})",
	},
	{
		pullReasons, []string{"not found", "manifest unknown"},
		job.ConfigurationError, 0, cannotPull + "it does not exist; check its name and tag ({message})",
	},
	// The node's resolver and disk.
	{
		pullReasons, []string{"no such host"},
		job.ConfigurationError, 0, cannotPull + "its registry's name does not exist; check the image's name ({message})",
	},
	{
		pullReasons, []string{"dial tcp: lookup ", "no space left"},
		job.SystemFailure, nodeGrace, cannotPull + "the node could not pull it; check the image's name, then the node ({message})",
	},
	// Older kubelets give the cause only with the next try.
	{reasons: []string{"ImagePullBackOff"}},
	// Any other failure of a pull, such as a 5xx or a broken connection.
	{pullReasons, nil, job.DependencyFailure, registryGrace, cannotPull + "the registry did not deliver it ({message})"},
	// The kubelet's own checks.
	{[]string{"InvalidImageName"}, nil, job.ConfigurationError, 0, `"{image}" is not a valid image name: {message}`},
	{[]string{"ErrImageNeverPull"}, nil, job.ConfigurationError, 0, "the node does not have the image {image}, and the pull policy is never"},
	{nil, []string{"runasnonroot", "non-root policy", "no command specified"}, job.ConfigurationError, 0, cannotStart},
	// The runtime: containerd fails the start, and CRI-O the creation.
	{startReasons, []string{`"sh"`}, job.ConfigurationError, 0, noShell},
	{nil, []string{"executable file `sh`", `"sh": executable file`}, job.ConfigurationError, 0, noShell},
	{nil, []string{"executable file"}, job.ConfigurationError, 0, cannotStart},
	{startReasons, nil, job.ConfigurationError, 0, cannotStart},
}

// Obstacle is why a container does not start.
type Obstacle struct {
	Container string
	Failure   *job.Failure
	// Grace is how long the kubelet is left to try again.
	Grace time.Duration
}

// Obstacle returns what keeps a pod from starting, or nil if it only has to wait.
func (f Facts) Obstacle() (worst *Obstacle) {
	for _, c := range f.statuses() {
		var found *Obstacle
		if waiting := c.State.Waiting; waiting != nil {
			found = f.obstacle(c.Name, waiting.Reason, waiting.Message)
		} else if ours(c) && failedToStart(c) && !interrupted(c) {
			found = f.obstacle(c.Name, c.State.Terminated.Reason, c.State.Terminated.Message)
		}
		if found != nil && (worst == nil || found.Grace < worst.Grace) {
			worst = found
		}
	}
	return worst
}

func (f Facts) obstacle(container, reason, message string) *Obstacle {
	for _, row := range obstacles {
		if row.reasons != nil && !slices.Contains(row.reasons, reason) || row.phrases != nil && !mentions(message, row.phrases...) {
			continue
		}
		if row.blame == "" {
			return nil
		}
		cause := job.CauseContainer
		if row.text == otherArchitecture {
			cause = job.CauseArchitecture
		} else if strings.Contains(reason, "Image") {
			cause = job.CauseImagePull
		}
		fill := strings.NewReplacer("{image}", f.container(container).Image, "{container}", container, "{message}", strings.TrimSpace(message))
		return &Obstacle{container, &job.Failure{Reason: row.blame, Message: fill.Replace(row.text), Cause: cause}, row.grace}
	}
	return nil
}

// FailedPull names a container whose image the node could not get, whatever the cause.
func (f Facts) FailedPull() (container string, failure *job.Failure) {
	for _, status := range f.statuses() {
		if waiting := status.State.Waiting; waiting != nil && (pulling(waiting) || waiting.Reason == "ErrImageNeverPull") {
			c := f.container(status.Name)
			return c.Name, job.Failf(job.DependencyFailure, "the image %s could not be pulled with pull policy %s", c.Image, c.ImagePullPolicy)
		}
	}
	return "", nil
}

func pulling(waiting *corev1.ContainerStateWaiting) bool {
	return slices.Contains(pullReasons, waiting.Reason)
}
