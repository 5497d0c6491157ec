package job

import "github.com/podrunner/gitlab-runner/featureflags"

// Spec is a job under one runner's configuration, with everything decided that
// an executor needs to make a place for it.
type Spec struct {
	Ticket  Ticket
	Payload *Payload
	Flags   featureflags.Set
	// Variables is the final list, expanded once. A file variable holds its content.
	Variables Variables
	// SetByJob names the variables whose value the job has set or influenced.
	SetByJob map[string]bool
	// Masks are the values that the job's log hides, longest first.
	Masks []string

	Build    Container
	Services []Container

	BuildsDir string
	// Workspace is nil if the runner keeps none.
	Workspace *WorkspaceRequest
	// ServiceLogs asks for the services' output in the job's log.
	ServiceLogs bool
}

// Container is an image with its name and aliases expanded, and its environment.
type Container struct {
	Image Image
	Env   []Env
	// FromConfig marks an image that the runner's owner chose, not the job.
	FromConfig bool
	// Operators marks a service of the runner's config, whose output the job must not see.
	Operators bool
}

// Env is a variable that a container has from its start.
type Env struct {
	Key, Value string
	// Private values must not show in the container's definition.
	Private bool
}
