package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/podrunner/gitlab-runner/common/config"
)

// State is where the process is in its life.
type State string

// The states of the process.
const (
	Running State = "running"
	// Draining takes no jobs, and waits for those that it has.
	Draining State = "graceful-shutdown"
	// Stopping hands its jobs over or aborts them.
	Stopping State = "forceful-shutdown"
)

// Status is the process at one moment.
type Status struct {
	State      State
	Concurrent int
	// Runners are the config's entries. Jobs may belong to entries that it had before.
	Runners []RunnerStatus
	Jobs    []JobStatus
}

// RunnerStatus is one [[runners]] entry at that moment.
type RunnerStatus struct {
	Entry *config.Runner
	// Problem is what keeps it from taking jobs, a lack of free slots aside.
	Problem error
	// Misconfigured means that the Problem is in its settings, and Drained that it was told to take no jobs.
	Misconfigured, Drained bool
	// Requests for a job are open now, and Pollers may open one.
	Requests, Pollers int
}

// JobStatus is one job at that moment.
type JobStatus struct {
	Entry *config.Runner
	URL   string
	Taken time.Time
	// State, Stage and ExecutorStage take GitLab Runner's values.
	State, Stage, ExecutorStage string
}

// gauges gives a Status as metrics. Two entries with the same labels add up.
func (m *Metrics) gauges(status Status) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	define := definer{promauto.With(registry)}
	define.gauge("gitlab_runner_concurrent", "The value of concurrent.").WithLabelValues().Set(float64(status.Concurrent))
	define.gauge("gitlab_runner_worker_slots_number", "The value of concurrent.").WithLabelValues().Set(float64(status.Concurrent))
	states := define.gauge("gitlab_runner_process_state_info", "1 for the state that the process is in.", "state")
	for _, state := range []State{Running, Draining, Stopping} {
		states.WithLabelValues(string(state)).Set(oneIf(state == status.State))
	}

	jobs := define.gauge("gitlab_runner_jobs", "Jobs that this process is running.", perRunner("state", "stage", "executor_stage")...)
	for _, j := range status.Jobs {
		jobs.WithLabelValues(m.labelled(j.Entry).labels(j.State, j.Stage, j.ExecutorStage)...).Inc()
	}

	limit := define.gauge("gitlab_runner_limit", "The value of limit.", perRunner()...)
	ready := define.gauge("podrunner_runner_ready", "1 if GitLab and the cluster would let the entry take a job.", perRunner()...)
	requests := define.gauge("gitlab_runner_request_concurrency", "Open requests for a job.", "runner", "system_id")
	hardLimit := define.gauge("gitlab_runner_request_concurrency_hard_limit", "The value of request_concurrency.", "runner", "system_id")
	usedLimit := define.gauge("gitlab_runner_request_concurrency_used_limit", "Requests for a job that may be open now.", "runner", "system_id")
	adaptiveLimit := define.gauge("gitlab_runner_request_concurrency_adaptive_limit", "The same as the used limit.", "runner", "system_id")
	for _, runner := range status.Runners {
		r := m.labelled(runner.Entry)
		// An autoscaler needs a sample while there is no job.
		jobs.WithLabelValues(r.labels("idle", "idle", "idle")...)
		limit.WithLabelValues(r.labels()...).Set(float64(runner.Entry.Limit))
		ready.WithLabelValues(r.labels()...).Set(oneIf(runner.Problem == nil && !runner.Drained))
		requests.WithLabelValues(r.short, m.systemID).Add(float64(runner.Requests))
		hardLimit.WithLabelValues(r.short, m.systemID).Add(float64(runner.Entry.EffectiveRequestConcurrency()))
		adaptiveLimit.WithLabelValues(r.short, m.systemID).Add(float64(runner.Pollers))
		usedLimit.WithLabelValues(r.short, m.systemID).Add(float64(runner.Pollers))
	}
	return registry
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
