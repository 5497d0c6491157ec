package pipeline

import (
	"math"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const maxRetries = 2

var retryReasons = []string{
	"always", "unknown_failure", "script_failure", "api_failure", "stuck_or_timeout_failure",
	"stuck_pending_with_matching_runners", "stuck_pending_no_matching_runners", "no_updates_running",
	"no_updates_canceling", "runner_system_failure", "runner_configuration_error",
	"runner_external_dependency_failure", "runner_interrupted", "runner_unsupported", "stale_schedule",
	"job_execution_timeout", "server_timeout_running", "server_timeout_canceling", "archived_failure",
	"unmet_prerequisites", "scheduler_failure", "data_integrity_failure", "missing_dependency_failure",
}

type retry struct {
	max       int
	reasons   []string
	exitCodes []int
}

func readRetry(v tree.Value) retry {
	if v.Kind != tree.Map {
		return retry{max: v.Int(0, maxRetries)}
	}
	v.Allow("max", "when", "exit_codes")
	r := retry{max: v.Get("max").Int(0, maxRetries), exitCodes: readExitCodes(v.Get("exit_codes"))}
	for _, reason := range v.Get("when").List() {
		r.reasons = append(r.reasons, reason.OneOf(retryReasons...))
	}
	return r
}

func (r retry) covers(failure *job.Failure) bool {
	return len(r.reasons)+len(r.exitCodes) == 0 || slices.Contains(r.reasons, "always") ||
		slices.Contains(r.reasons, string(failure.Reason)) || slices.Contains(r.exitCodes, failure.ExitCode)
}

// readExitCodes leaves out 0, which is the code of a failure that no script caused.
func readExitCodes(v tree.Value) []int {
	var codes []int
	for _, item := range v.List() {
		if code := item.Int(math.MinInt32, math.MaxInt32); code != 0 {
			codes = append(codes, code)
		}
	}
	return codes
}
