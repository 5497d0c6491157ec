package localexec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// findings are what one attempt at a job tells the summary.
type findings struct {
	job     *pipeline.Job
	attempt int
	// closing is the failure's message as the log has it, where it is masked.
	closing  string
	coverage string
	// refusal is why an upload was refused.
	refusal string
}

// read sees each line of the log.
func (f *findings) read(line string) {
	if message, ok := strings.CutPrefix(line, "ERROR: Job failed: "); ok {
		f.closing = message
	}
	f.coverage = cmp.Or(f.job.Coverage(line), f.coverage)
}

func (f *findings) cause(failure *job.Failure) string {
	switch {
	case f.refusal != "" && strings.Contains(failure.Message, f.refusal):
		return f.refusal
	case f.closing == "":
		return string(failure.Reason)
	case failure.Reason != job.ScriptFailure:
		// The reason is what retry:when takes.
		return fmt.Sprintf("%s: %.200s", failure.Reason, f.closing)
	}
	return fmt.Sprintf("%.200s", f.closing)
}

func (f *findings) outcome(failure *job.Failure, canceled bool) outcome {
	state, details := view.Passed, []string{}
	switch {
	case failure == nil:
	case canceled:
		return outcome{state: view.Canceled}
	case f.job.MayFail(failure):
		state, details = view.Tolerated, append(details, f.cause(failure), "allowed to fail")
	default:
		state, details = view.Failed, append(details, f.cause(failure))
	}
	if f.attempt > 1 {
		details = append(details, fmt.Sprintf("on a retry, at attempt %d", f.attempt))
	}
	if f.coverage != "" {
		details = append(details, "coverage "+f.coverage+"%")
	} else if f.job.HasCoverage() && failure == nil {
		details = append(details, "no line matches its coverage pattern")
	}
	if len(f.job.Absent()) > 0 {
		details = append(details, "without some things that only GitLab can give it: see its warnings")
	}
	return outcome{state, strings.Join(details, ", ")}
}
