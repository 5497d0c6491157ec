//go:build linux

package stages

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/agent"
)

type stageTime struct {
	name string
	took time.Duration
}

// reportCost helps the job's owner to size its requests and limits.
func (p *player) reportCost() {
	if len(p.times) == 0 {
		return
	}
	defer p.notices.Section("job_cost", "Time and resources used")()
	for _, line := range costLines(p.times, p.usage, p.Plan.Resources) {
		p.notices.Printf("%s", line)
	}
}

func costLines(times []stageTime, usage agent.Usage, resources plan.Resources) (lines []string) {
	row := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%-28s ", label)+fmt.Sprintf(format, args...))
	}
	var inScripts time.Duration
	for _, stage := range times {
		row(stage.name, "%s", round(stage.took))
		if stage.name == "after_script" || strings.HasPrefix(stage.name, "step_") {
			inScripts += stage.took
		}
	}
	if inScripts == 0 {
		return lines
	}
	memory, cpu := "not known", "not known"
	if usage.PeakMemory > 0 {
		memory = fmt.Sprintf("%.1f MiB with file cache", float64(usage.PeakMemory)/(1<<20))
	}
	if usage.CPU > 0 {
		cpu = round(usage.CPU).String()
		// In a shorter job, starting the container outweighs the scripts.
		if inScripts >= time.Second {
			cpu += fmt.Sprintf(", %.2f cores on average", usage.CPU.Seconds()/inScripts.Seconds())
		}
	}
	const beside = "%s (request %s, limit %s)"
	row("Peak memory of build", beside, memory, cmp.Or(resources.MemoryRequest, "none"), cmp.Or(resources.MemoryLimit, "none"))
	row("CPU time of build", beside, cpu, cmp.Or(resources.CPURequest, "none"), cmp.Or(resources.CPULimit, "none"))
	return lines
}

func round(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(100 * time.Millisecond)
}
