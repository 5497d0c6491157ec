package wire

import "path"

// Files in Dirs.Plan, which are also their keys in the job's Secret.
const (
	// PlanFile is empty if the plan is too big for a Secret.
	PlanFile = "plan"
	// StartFile is not empty if the job may start without word from the runner.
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
