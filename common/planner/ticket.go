package planner

import (
	"math"
	"strconv"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	defaultTimeout = 2 * time.Hour
	// The timeout plus one second must fit the pod's deadline, which has 32 bits.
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
		Pipeline:       pipelineID(payload),
		Public:         gitLabsOwn(payload, "CI_PROJECT_VISIBILITY") == "public",
		Taken:          taken,
		Timeout:        timeout,
		Slot:           slot,
		FailureReasons: payload.Features.FailureReasons,
	}
}

func pipelineID(payload *job.Payload) int64 {
	id, _ := strconv.ParseInt(gitLabsOwn(payload, "CI_PIPELINE_ID"), 10, 64)
	return id
}
