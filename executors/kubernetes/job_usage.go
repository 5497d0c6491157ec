package kubernetes

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
)

// finished is a job whose usage is still to be reported.
type finished struct {
	attempt lifecycle.Attempt
	failure *job.Failure
}

func (f *finished) killed() bool { return f.failure != nil && f.failure.Cause == job.CauseOutOfMemory }

// remember adds the job to the history before GitLab has its result, so that a retry finds it there.
func (r *run) remember(failure *job.Failure) {
	e, a := r.executor, r.state.Attempt
	if e.history == nil {
		return
	}
	r.finished = &finished{a, failure}
	if a.Usage == nil {
		return
	}
	key, part := sizing.KeyOf(e.runner.WebURL(), r.job.Ticket)
	e.history.Add(key, sizing.Outcome{
		Ended: time.Now(), Took: a.Usage.Helper.Elapsed, Protected: r.job.Objects.Sizing.Protected, Failed: failure != nil, Part: part,
		Use: a.Usage.Build, Given: a.Pod.Size(), Killed: r.finished.killed(), KilledAt: a.KilledAt, Own: r.job.Objects.Sizing.Own,
	}.Record())
}

// reportUsage writes the job's record in the runner's log, and counts it. It comes after the result, which must not wait for it.
func (r *run) reportUsage(ctx context.Context) {
	if r.finished == nil {
		return
	}
	a, ticket := r.finished.attempt, r.job.Ticket
	usage := *cmp.Or(a.Usage, &job.Usage{Waited: time.Since(ticket.Taken) - r.job.RerunAfter})
	size, seconds := a.Pod.Size(), usage.Helper.Elapsed.Seconds()
	fields := logrus.Fields{
		"project_path": ticket.Project, "job_name": ticket.Name, "succeeded": r.finished.failure == nil,
		"waited_s": roundSeconds(usage.Waited), "ran_s": roundSeconds(usage.Helper.Elapsed), "disk_bytes": usage.Disk,
		"memory_request_bytes": size.MemoryRequest, "memory_limit_bytes": size.MemoryLimit, "cpu_request_millicores": size.CPURequest,
		"killed_for_memory": r.finished.killed(),
	}
	r.finished = nil
	r.countWorkspace(usage.Workspace)
	cost := costOf(a.Pod.Requests(), usage)
	add := func(prefix string, use job.Use) {
		fields[prefix+"cpu_s"], fields[prefix+"cpu_throttled_s"] = roundSeconds(use.CPU), roundSeconds(use.Throttled)
	}
	for prefix, use := range map[string]job.Use{"": usage.Build, "helper_": usage.Helper} {
		fields[prefix+"memory_peak_bytes"], fields[prefix+"cpu_peak_millicores"] = use.PeakMemory, int64(use.PeakCores*1000)
		add(prefix, use)
	}
	for name, use := range r.measureServices(ctx, a) {
		fields["service_"+name+"_memory_bytes"] = use.Memory
		cost.UsedMemory, cost.UsedCPU = cost.UsedMemory+float64(use.Memory)*seconds, cost.UsedCPU+use.CPU.Seconds()
		add("service_"+name+"_", use)
	}
	r.executor.spend(ticket, cost)
	r.log.WithFields(fields).Info("Job usage")
}

// costOf leaves out what services have used.
func costOf(requests sizing.Resources, usage job.Usage) executors.Cost {
	seconds := usage.Helper.Elapsed.Seconds()
	return executors.Cost{
		RequestedMemory: float64(requests.MemoryRequest) * seconds, RequestedCPU: float64(requests.CPURequest) / 1000 * seconds,
		UsedMemory: usage.Build.MemorySeconds + usage.Helper.MemorySeconds, UsedCPU: (usage.Build.CPU + usage.Helper.CPU).Seconds(),
	}
}

// spend keeps the path of a project that is not public out of the metrics, since any job can read those.
func (e *executor) spend(ticket job.Ticket, cost executors.Cost) {
	project := strconv.FormatInt(ticket.ProjectID, 10)
	if ticket.Public || e.runner.MetricsProjectPaths {
		project = ticket.Project
	}
	e.observer.Spent(project, cost)
}

func roundSeconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }
