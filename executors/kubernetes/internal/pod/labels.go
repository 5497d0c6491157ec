package pod

import "regexp"

// The labels by which a runner finds its own objects, and no others.
const (
	// RunnerLabel is the same for all replicas of a runner.
	RunnerLabel = "podrunner.dev/runner"
	// HolderLabel names one [[runners]] entry of one process: on a job's record the one
	// that holds the job, and on any other object the one that made it.
	HolderLabel = "podrunner.dev/holder"
	JobLabel    = "podrunner.dev/job"
	// WarmLabel is "true" on a pod that waits for a job, and "false" once it has one.
	WarmLabel = "podrunner.dev/warm"
	// WorkspaceLabel is on a pod with a workspace, and has its Workspace.Use.
	WorkspaceLabel = "podrunner.dev/workspace"
)

// HomeAnnotation names the configured namespace of the runner that made an object. Its job's record is there.
const HomeAnnotation = "podrunner.dev/home"

var jobNamespace = regexp.MustCompile(`^ci-job-\d+$`)

// IsJobNamespace reports whether namespace_per_job makes such names.
func IsJobNamespace(name string) bool { return jobNamespace.MatchString(name) }
