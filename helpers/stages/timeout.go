//go:build linux

package stages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/artifacts"
)

// shortestHidden keeps a value such as "1" from hiding half of a command.
const shortestHidden = 4

func timedOut(err error) bool { return err != nil && job.AsFailure(err).Reason == job.Timeout }

func (p *player) timeLeft() time.Duration { return time.Until(p.Deadline()) }

// listProcesses shows what a script was waiting for.
func (p *player) listProcesses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), agentTimeout)
	defer cancel()
	if processes, err := p.session.List(ctx); err == nil {
		p.printProcesses(processes)
	}
}

// killedProcesses gathers those of git and the hooks, which run in the helper's own container.
type killedProcesses struct {
	mu  sync.Mutex
	all agent.Processes
}

func (k *killedProcesses) note(pid int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	found := agent.ListChild(pid)
	k.all.Listed, k.all.More = append(k.all.Listed, found.Listed...), k.all.More+found.More
}

// printProcesses hides the value of every private variable, masked or not, since no script chose to print these commands.
func (p *player) printProcesses(processes agent.Processes) {
	if len(processes.Listed) == 0 {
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

// sayWhatAfterScriptDropped is for an after_script that the job's own timeout has ended.
func (p *player) sayWhatAfterScriptDropped(succeeded bool) {
	if artifacts.PendingUpload(p.Plan, succeeded) {
		p.notices.Warnf("The job's timeout passed during after_script, and left no time for the upload of artifacts and reports. "+
			"To keep that time, set the variables %s and %s to less than %s together.", scriptTimeoutVariable, afterScriptTimeoutVariable, p.Plan.Timeout)
	}
}
