package job

import "cmp"

// Cause is why a job failed, in a word for the runner's log and metrics. It holds nothing of the job's own text.
type Cause string

// All causes. docs/operate/monitoring.md explains them.
const (
	CauseScript         Cause = "script"
	CauseSources        Cause = "sources"
	CauseArtifacts      Cause = "artifacts"
	CauseService        Cause = "service"
	CauseTimeout        Cause = "timeout"
	CauseShortDeadline  Cause = "short_deadline"
	CauseCanceled       Cause = "canceled"
	CauseOutOfMemory    Cause = "out_of_memory"
	CauseOutOfDisk      Cause = "out_of_disk"
	CauseWorkspace      Cause = "workspace"
	CauseEvicted        Cause = "evicted"
	CausePreempted      Cause = "preempted"
	CauseNodeLost       Cause = "node_lost"
	CausePodDeleted     Cause = "pod_deleted"
	CauseNoNode         Cause = "no_node"
	CauseQuota          Cause = "quota"
	CauseSlowStart      Cause = "slow_start"
	CauseImagePull      Cause = "image_pull"
	CauseArchitecture   Cause = "architecture"
	CauseContainer      Cause = "container"
	CauseMissingRight   Cause = "missing_right"
	CauseConfiguration  Cause = "configuration"
	CauseOutsideService Cause = "outside_service"
	CauseRunnerStopped  Cause = "runner_stopped"
	CauseOther          Cause = "other"
)

var usualCauses = map[Reason]Cause{
	ScriptFailure: CauseScript, Timeout: CauseTimeout, Canceled: CauseCanceled,
	ConfigurationError: CauseConfiguration, DependencyFailure: CauseOutsideService, Interrupted: CauseRunnerStopped,
}

// Because sets the cause of a failure that was just made.
func (f *Failure) Because(cause Cause) *Failure {
	f.Cause = cause
	return f
}

// EffectiveCause is the Cause, or else the usual one for the Reason.
func (f *Failure) EffectiveCause() Cause { return cmp.Or(f.Cause, usualCauses[f.Reason], CauseOther) }
