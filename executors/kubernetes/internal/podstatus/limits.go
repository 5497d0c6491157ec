package podstatus

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// WithOwnLimits names the containers whose memory limit comes from a variable, which the pod does not show.
func (f Facts) WithOwnLimits(containers []string) Facts {
	return Facts{f.pod, strings.Join(containers, " ")}
}

// outOfMemory blames the job for its own container's limit, and the platform for the rest.
func (f Facts) outOfMemory(name string) *job.Failure {
	pod, owner := f.pod, name
	reason, setting := job.ScriptFailure, "memory_limit"
	switch name {
	case Build:
	case Helper:
		reason, setting = job.SystemFailure, "helper_memory_limit"
	default:
		setting = "service_memory_limit"
	}
	limit, limited := Container(pod, name).Resources.Limits[corev1.ResourceMemory]
	if !limited && pod.Spec.Resources != nil {
		limit, limited = pod.Spec.Resources.Limits[corev1.ResourceMemory]
		setting, owner = "pod_memory_limit", jobpod.WholePod
	}
	if !limited {
		return job.Failf(job.SystemFailure,
			"the %s container was killed because node %s ran out of memory: reserve what it needs with %s",
			name, pod.Spec.NodeName, strings.Replace(setting, "limit", "request", 1)).Because(job.CauseOutOfMemory)
	}
	source := setting + " in config.toml"
	if slices.Contains(strings.Fields(f.ownLimits), owner) {
		source = "the variable KUBERNETES_" + strings.ToUpper(setting)
	}
	failure := job.Failf(reason, "the %s container ran out of memory at its limit of %s: raise %s", name, &limit, source)
	failure.ExitCode, failure.Cause = killedExitCode, job.CauseOutOfMemory
	return failure
}

// killedAtLimit is for a build container that died under its job. The runtime may lose the kernel's word, or the
// kubelet be slow to pass it on, but the agent ignores every signal that it can: with a limit, memory is the likely cause.
func (f Facts) killedAtLimit() *job.Failure {
	ended := f.status(Build).State.Terminated
	failure := f.outOfMemory(Build)
	switch {
	case ended != nil && ended.Reason == "OOMKilled":
	case failure.Reason == job.ScriptFailure && (ended == nil || ended.ExitCode == killedExitCode):
		failure.Message = "most likely, " + failure.Message
	default:
		return nil
	}
	failure.ExitCode = killedExitCode
	return failure
}

// overStorage is the one eviction that is the job's own doing.
func (f Facts) overStorage() *job.Failure {
	pod := f.pod
	if pod.Status.Reason != "Evicted" || !mentions(pod.Status.Message, "exceeded its local ephemeral storage limit", "exceeds the") {
		return nil
	}
	return job.Failf(job.ScriptFailure,
		"the job's pod was evicted for writing too much: %s Raise ephemeral_storage_limit, or the volume's size_limit",
		strings.TrimSpace(pod.Status.Message)).Because(job.CauseOutOfDisk)
}

// deadlinePassed is known before the status says so, which it does only once the pod has stopped.
func (f Facts) deadlinePassed(now time.Time) bool {
	seconds := f.pod.Spec.ActiveDeadlineSeconds
	return f.pod.Status.Reason == deadlineExceeded || seconds != nil && f.TimeOnNode(now).Seconds() >= float64(*seconds)
}

// pastDeadline is the job's timeout, unless someone gave the pod less time than the job.
func (f Facts) pastDeadline(ticket job.Ticket, now time.Time) *job.Failure {
	seconds := f.pod.Spec.ActiveDeadlineSeconds
	// The pod of a rerun has only the time that was left.
	coversJob := func(seconds int64) bool {
		return float64(seconds) > ticket.Timeout.Seconds() || !f.Deadline().Before(ticket.Deadline())
	}
	if seconds == nil || coversJob(*seconds) && !now.Before(ticket.Deadline()) {
		return job.TimedOut(ticket.Timeout)
	}
	return job.Failf(job.Timeout, "the pod reached its deadline (activeDeadlineSeconds=%d) before the job's timeout of %s: "+
		"a pod_spec patch or the cluster has shortened it, so ask the runner's owner to raise that limit", *seconds, ticket.Timeout).Because(job.CauseShortDeadline)
}
