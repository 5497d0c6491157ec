package planner

import (
	"math"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	defaultTimeout = 2 * time.Hour
	// One second more must still fit a pod's 32-bit deadline.
	maxTimeoutSeconds = math.MaxInt32 - 1
)

// Ticket is what is needed to report on a job, even one that cannot be planned.
func Ticket(payload *job.Payload, taken time.Time, slot job.Slot) job.Ticket {
	timeout := defaultTimeout
	if seconds := payload.Runner.TimeoutSeconds; seconds > 0 {
		timeout = time.Duration(min(seconds, maxTimeoutSeconds)) * time.Second
	}
	return job.Ticket{
		ID:             payload.ID,
		Token:          payload.Token,
		Name:           payload.Info.Name,
		ProjectID:      payload.Info.ProjectID,
		Project:        projectPath(payload),
		Taken:          taken,
		Timeout:        timeout,
		Slot:           slot,
		FailureReasons: payload.Features.FailureReasons,
	}
}
