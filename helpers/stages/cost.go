//go:build linux

package stages

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// helloPatience covers a kubelet that is slow to report the pod, as in a burst.
const helloPatience = 10 * time.Second

type stageTime struct {
	name string
	took time.Duration
}

// cost is what the log's last section shows.
type cost struct {
	times     []stageTime
	usage     job.Usage
	resources plan.Resources
	// buildEnded and diskPartial mean that the true figures may be higher.
	buildEnded, diskPartial bool
}

// reportCost helps the job's owner to size its requests and limits.
func (p *player) reportCost(ctx context.Context, began time.Time, failure *job.Failure) {
	p.measures.finish()
	waited := p.waitedUntil(ctx, began)
	p.measures.update(func(u *job.Usage) { u.Waited = waited })
	c := cost{times: p.times, usage: p.measures.usage, resources: p.Plan.Resources}
	if len(c.times) == 0 {
		return
	}
	c.buildEnded, c.diskPartial = failure != nil && failure.Symptom == job.BuildEnded, p.measures.diskPartial
	if p.measures.limitRaised {
		c.resources.MemoryLimit = fmt.Sprintf("raised to %dMi", c.usage.Build.MemoryLimit>>20)
	}
	defer p.notices.Section("job_cost", "Time and resources used")()
	for _, line := range c.lines() {
		p.notices.Printf("%s", line)
	}
}

// waitedUntil gives the time from GitLab's hand-out to began, or 0 if that is not known. Only a runner's
// hello tells it, and a short job can end before that. No runner takes a result before its hello either.
func (p *player) waitedUntil(ctx context.Context, began time.Time) time.Duration {
	if p.Deadline == nil || p.Plan.Timeout == 0 {
		return 0
	}
	select {
	case <-p.AllStarted:
	case <-p.Terminated:
	case <-ctx.Done():
	case <-time.After(helloPatience):
	}
	if !latch.Closed(p.AllStarted) {
		return 0
	}
	return max(began.Sub(p.Deadline().Add(p.Plan.RerunAfter-p.Plan.Timeout)), 0)
}

func (c cost) lines() (lines []string) {
	row := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%-28s ", label)+fmt.Sprintf(format, args...))
	}
	if c.usage.Waited > 0 {
		row("Wait for the pod", "%s", round(c.usage.Waited))
	}
	for _, stage := range c.times {
		row(stage.name, "%s", round(stage.took))
	}
	if build, r := c.usage.Build, c.resources; build.Elapsed > 0 {
		const beside = "%s (request %s, limit %s)"
		row("Peak memory of build", beside, size(build.PeakMemory, c.buildEnded), cmp.Or(r.MemoryRequest, "none"), cmp.Or(r.MemoryLimit, "none"))
		row("CPU time of build", beside, cpu(build), cmp.Or(r.CPURequest, "none"), cmp.Or(r.CPULimit, "none"))
	}
	row("Peak memory of helper", "%s", size(c.usage.Helper.PeakMemory, false))
	row("CPU time of helper", "%s", cpu(c.usage.Helper))
	if c.usage.Disk > 0 {
		row("Project folder on disk", "%s", size(c.usage.Disk, c.diskPartial))
	}
	return lines
}

func size(bytes int64, orMore bool) string {
	if bytes <= 0 {
		return "not known"
	}
	text := fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	if orMore {
		text += " or more"
	}
	return text
}

func cpu(use job.Use) string {
	if use.CPU <= 0 {
		return "not known"
	}
	text := round(use.CPU).String()
	if use.PeakCores > 0 {
		text += fmt.Sprintf(", %.2f cores on average, %.2f at most", use.CPU.Seconds()/use.Elapsed.Seconds(), use.PeakCores)
	}
	if use.Throttled >= time.Millisecond {
		text += fmt.Sprintf(", throttled for %s", round(use.Throttled))
	}
	return text
}

func round(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(100 * time.Millisecond)
}
