package metrics

import (
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// mode is GitLab Runner's word for jobs that run as shell scripts.
const mode = "traditional"

// Runner counts for one [[runners]] entry. It is the Observer of the entry's
// executor and of its GitLab client.
type Runner struct {
	all                   *Metrics
	short, name, executor string
}

// Runner starts an entry's counts at zero, so that its first event shows as an increase.
func (m *Metrics) Runner(entry *config.Runner) *Runner {
	r := m.labelled(entry)
	m.jobs.WithLabelValues(r.labels()...)
	m.failedPolls.WithLabelValues(r.labels()...)
	m.concurrencyReached.WithLabelValues(r.short, m.systemID)
	m.rests.WithLabelValues(r.labels()...)
	m.adoptions.WithLabelValues(r.labels()...)
	for _, reason := range []job.Reason{job.ScriptFailure, job.SystemFailure, job.ConfigurationError} {
		m.failedJobs.WithLabelValues(r.short, r.name, string(reason), mode)
	}
	return r
}

func (m *Metrics) labelled(entry *config.Runner) *Runner {
	return &Runner{all: m, short: text(entry.ShortToken()), name: text(entry.Name), executor: text(entry.Executor)}
}

// text is a label's value: Prometheus' client panics on one that is not UTF-8.
func text(value string) string { return strings.ToValidUTF8(value, "?") }

func (r *Runner) labels(more ...string) []string {
	values := []string{r.short, r.name, r.all.systemID}
	for _, value := range more {
		values = append(values, text(value))
	}
	return values
}

// Polled counts a request for a job.
func (r *Runner) Polled() { r.all.polls.WithLabelValues(r.labels()...).Inc() }

// PollFailed counts a request for a job that ended in an error.
func (r *Runner) PollFailed() { r.all.failedPolls.WithLabelValues(r.labels()...).Inc() }

// RequestConcurrencyReached counts a time when a higher request_concurrency might have brought another job.
func (r *Runner) RequestConcurrencyReached() {
	r.all.concurrencyReached.WithLabelValues(r.short, r.all.systemID).Inc()
}

// TokenPaused counts a rest after GitLab kept rejecting the token.
func (r *Runner) TokenPaused() { r.all.rests.WithLabelValues(r.labels()...).Inc() }

// ExecutorNotReady counts a request for a job that the executor's state held back.
func (r *Runner) ExecutorNotReady() {
	r.all.setbacks.WithLabelValues(r.labels("no_free_executor")...).Inc()
}

// JobTaken counts a hand-out.
func (r *Runner) JobTaken(info job.Info) {
	r.all.jobs.WithLabelValues(r.labels()...).Inc()
	r.all.modes.WithLabelValues(mode, r.executor).Inc()
	r.all.queueSize.WithLabelValues(r.labels()...).Set(float64(info.QueueSize))
	r.all.queueDepth.WithLabelValues(r.labels()...).Set(float64(info.QueueDepth))
	r.all.queueTime.WithLabelValues(r.labels(info.ProjectJobsRunning)...).Observe(info.SecondsInQueue)
}

// JobEnded counts a result, nil for success.
func (r *Runner) JobEnded(failure *job.Failure, took time.Duration) {
	r.all.jobTime.WithLabelValues(r.labels(mode)...).Observe(took.Seconds())
	if failure != nil {
		r.all.setbacks.WithLabelValues(r.labels("job_failure")...).Inc()
		r.all.failedJobs.WithLabelValues(r.short, r.name, text(string(failure.Reason)), mode).Inc()
		r.all.causes.WithLabelValues(r.labels(string(failure.EffectiveCause()))...).Inc()
	}
}

// StageEnded records a stage's duration.
func (r *Runner) StageEnded(stage string, took time.Duration) {
	r.all.stageTime.WithLabelValues(r.labels(stage)...).Observe(took.Seconds())
}

// Called implements gitlab.Observer.
func (r *Runner) Called(endpoint, method string, status int, took time.Duration) {
	r.all.calls.WithLabelValues(r.short, r.all.systemID, endpoint, strconv.Itoa(status), method).Inc()
	r.all.callTime.WithLabelValues(r.short, r.all.systemID, endpoint, strconv.Itoa(status/100)+"xx", method).Observe(took.Seconds())
}

// Retried implements gitlab.Observer.
func (r *Runner) Retried(path, method string) { r.all.retries.WithLabelValues(path, method).Inc() }

// Started implements executors.Observer.
func (r *Runner) Started(phase string, after time.Duration) {
	r.all.startTime.WithLabelValues(r.labels(phase)...).Observe(after.Seconds())
}

// Adopted implements executors.Observer.
func (r *Runner) Adopted() { r.all.adoptions.WithLabelValues(r.labels()...).Inc() }

// Rerun implements executors.Observer.
func (r *Runner) Rerun() { r.all.reruns.WithLabelValues(r.labels()...).Inc() }

// Reaped implements executors.Observer.
func (r *Runner) Reaped(kind string) { r.all.reaped.WithLabelValues(r.labels(kind)...).Inc() }

// Waited implements executors.Observer.
func (r *Runner) Waited(cause string) { r.all.waits.WithLabelValues(r.labels(cause)...).Inc() }

// Workspace implements executors.Observer.
func (r *Runner) Workspace(result string, saved int64) {
	r.all.workspaceJobs.WithLabelValues(r.labels(result)...).Inc()
	r.all.workspaceSaved.WithLabelValues(r.labels()...).Add(float64(saved))
}

// WarmPool implements executors.Observer.
func (r *Runner) WarmPool(hit bool) {
	result := "miss"
	if hit {
		result = "hit"
	}
	r.all.poolTries.WithLabelValues(r.labels(result)...).Inc()
}
