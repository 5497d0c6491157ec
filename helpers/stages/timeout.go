//go:build linux

package stages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/helpers/artifacts"
)

// shortestHidden keeps a value such as "1" from hiding half of a command.
const shortestHidden = 4

func timedOut(err error) bool { return err != nil && job.AsFailure(err).Reason == job.Timeout }

func (p *player) timeLeft() time.Duration { return time.Until(p.Deadline()) }

// listProcesses shows what a script was waiting for. No script chose to print these
// commands, so they hide the value of every private variable, masked or not.
func (p *player) listProcesses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), agentTimeout)
	defer cancel()
	processes, err := p.session.List(ctx)
	if err != nil || len(processes.Listed) == 0 {
		return
	}
	settings := p.Plan.Log
	settings.Masks = slices.Clone(settings.Masks)
	for _, v := range p.Plan.Variables {
		if !v.Public && len(v.Value) >= shortestHidden {
			settings.Masks = append(settings.Masks, v.Value)
		}
	}
	lines := []string{"These processes were still running:", "    PID  PARENT  COMMAND"}
	for _, process := range processes.Listed {
		lines = append(lines, fmt.Sprintf("%7d %7d  %s", process.ID, process.Parent, process.Command))
	}
	if processes.More > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", processes.More))
	}
	p.notices.Printf("%s", joblog.Mask(settings, strings.Join(lines, "\n")))
}

// sayWhatIsDropped is for steps that the job's own timeout has ended.
func (p *player) sayWhatIsDropped() {
	var dropped []string
	if len(p.Plan.AfterScript) > 0 {
		dropped = append(dropped, "after_script")
	}
	if artifacts.PendingUpload(p.Plan, false) {
		dropped = append(dropped, "the upload of artifacts and reports")
	}
	if len(dropped) > 0 {
		p.notices.Warnf("The job's timeout left no time for %s. To keep that time, set the variable RUNNER_SCRIPT_TIMEOUT to less than %s.",
			strings.Join(dropped, " and "), p.Plan.Timeout)
	}
}
