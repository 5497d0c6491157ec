package job

import (
	"errors"
	"fmt"
	"time"
)

// Reason is why a job failed, in GitLab's words. Users' `retry:when` rules match on it.
type Reason string

// The reasons that a runner gives.
const (
	ScriptFailure      Reason = "script_failure"
	SystemFailure      Reason = "runner_system_failure"
	Timeout            Reason = "job_execution_timeout"
	ConfigurationError Reason = "runner_configuration_error"
	DependencyFailure  Reason = "runner_external_dependency_failure"
	Interrupted        Reason = "runner_interrupted"
	Canceled           Reason = "job_canceled"
)

// Symptom is something that the pod noticed, but only the cluster can explain.
type Symptom string

// The symptoms that the helper reports.
const (
	// OutOfMemory means that the kernel killed a process of the failed script.
	OutOfMemory Symptom = "out_of_memory"
	// BuildEnded means that the build container went away under the job.
	BuildEnded Symptom = "build_ended"
	// PortClosed means that the job's time ran out while it waited for a service's port.
	PortClosed Symptom = "port_closed"
)

// Failure says why a job failed. Wherever a job's result is a *Failure, nil is success.
type Failure struct {
	Reason   Reason  `json:"reason"`
	Message  string  `json:"message"`
	ExitCode int     `json:"exit_code,omitempty"`
	Symptom  Symptom `json:"symptom,omitempty"`
	// Cause is set where it says more than the Reason.
	Cause Cause `json:"cause,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// WorthHolding reports a failure after which the pod may stay for a shell: nobody stopped the job, and build still runs.
func (f *Failure) WorthHolding() bool {
	return f != nil && f.Reason != Timeout && f.Reason != Canceled && f.Reason != Interrupted && f.Symptom != BuildEnded
}

// Failf makes a Failure whose message is meant for the job's owner.
func Failf(reason Reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// TimedOut is the result of a job that reached its timeout.
func TimedOut(timeout time.Duration) *Failure {
	return Failf(Timeout, "execution took longer than the job's timeout of %s", timeout)
}

// AsFailure turns an error into a job's result. The message keeps what wrapped
// the Failure, and an error that holds none is the platform's fault.
func AsFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	failure := Failure{Reason: SystemFailure}
	if known, ok := errors.AsType[*Failure](err); ok {
		failure = *known
	}
	failure.Message = err.Error()
	return &failure
}
