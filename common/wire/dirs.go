package wire

import "path"

// Files in Dirs.Plan, which are also their keys in the job's Secret.
const (
	// PlanFile is empty if the plan is too big for a Secret.
	PlanFile = "plan"
	// StartFile is not empty if the job starts before the runner connects.
	StartFile = "start"
)

// WarmVariable is set in the containers of a pod that was started ahead of its
// job. Such a pod ends by itself when no runner attends to it.
const WarmVariable = "PODRUNNER_WARM"

// HeldStage is the stage of a failed job whose pod stays for a shell.
const HeldStage = "held"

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

// ConfirmedFile appears once the kubelet knows that the helper runs.
func (d Dirs) ConfirmedFile() string { return path.Join(d.Logs, "confirmed") }

// StageFile names the stage that the job is in.
func (d Dirs) StageFile() string { return path.Join(d.Logs, "stage") }

// Workspace is where the helper, and no other container, mounts the whole volume of the job's workspace.
// The folder does not exist in a pod without one.
func (d Dirs) Workspace() string { return path.Join(d.Logs, "workspace") }

// WorkspaceBuilds is the folder of a workspace's volume that is mounted as builds_dir.
const WorkspaceBuilds = "builds"
