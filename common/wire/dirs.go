// Package wire is the stream between the runner and the helper in a job's pod.
package wire

import (
	"fmt"
	"path"

	"github.com/podrunner/gitlab-runner/common/version"
)

// Version is the format of the stream.
const Version = 1

// Build tells apart helpers that cannot stand in for each other.
func Build() string { return fmt.Sprintf("%s/%d", version.Version, Version) }

// Files in Dirs.Plan, which are also their keys in the job's Secret.
const (
	PlanFile = "plan"
	// StartFile is there if the job may start without word from the runner.
	StartFile = "start"
)

// Dirs are the volumes that the helper works with, by mount path.
type Dirs struct {
	// Scripts is written by the helper, and read-only to the build container.
	Scripts string `json:"scripts"`
	// Logs is the helper's alone.
	Logs string `json:"logs"`
	// Plan is the job's Secret, which only the helper mounts.
	Plan string `json:"plan"`
}

// Binary is where both containers find the helper's program.
func (d Dirs) Binary() string { return path.Join(d.Scripts, "podrunner-helper") }
