// Package metrics counts what the runner does, and serves the pages of
// listen_address. Names that start with gitlab_runner_ are GitLab Runner's,
// labels included, so that dashboards and autoscalers keep working.
package metrics

import (
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/version"
)

var (
	jobBuckets   = []float64{30, 60, 300, 600, 1800, 3600, 7200, 10800, 18000, 36000}
	waitBuckets  = []float64{1, 3, 10, 30, 60, 120, 300, 900, 1800, 3600}
	callBuckets  = []float64{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60}
	startBuckets = []float64{0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 180, 600}
)

// Metrics holds the counts of one process. Gauges are not kept: each scrape reads a Status.
type Metrics struct {
	registry *prometheus.Registry
	systemID string
	costs    *costs

	logged                                  *prometheus.CounterVec
	configsLoaded, configsNotLoaded         prometheus.Counter
	configsSaved, configsNotSaved           prometheus.Counter
	configRejected                          prometheus.Gauge
	calls, retries                          *prometheus.CounterVec
	callTime                                *prometheus.HistogramVec
	polls, failedPolls, concurrencyReached  *prometheus.CounterVec
	rests, setbacks, slotChanges            *prometheus.CounterVec
	expressions                             prometheus.Counter
	badExpressions                          *prometheus.CounterVec
	roles                                   *Roles
	jobs, modes, failedJobs, causes, reruns *prometheus.CounterVec
	queueSize, queueDepth                   *prometheus.GaugeVec
	jobTime, queueTime, stageTime           *prometheus.HistogramVec
	startTime                               *prometheus.HistogramVec
	adoptions, reaped, waits, poolTries     *prometheus.CounterVec
	workspaceJobs, workspaceSaved           *prometheus.CounterVec
}

// New starts all counts at zero.
func New(systemID string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	define := definer{promauto.With(registry)}
	define.gauge("gitlab_runner_version_info", "Always 1, with the build in its labels.",
		"name", "version", "revision", "branch", "go_version", "built_at", "os", "architecture").
		WithLabelValues("podrunner", version.Version, version.Revision, "", runtime.Version(), "", runtime.GOOS, runtime.GOARCH).Set(1)

	m := &Metrics{
		registry: registry,
		systemID: systemID,
		costs:    newCosts(define),

		logged:           define.counter("gitlab_runner_errors_total", "Warnings and errors in the runner's log.", "level"),
		configsLoaded:    define.counter("gitlab_runner_configuration_loaded_total", "Loads of the config.").WithLabelValues(),
		configsNotLoaded: define.counter("gitlab_runner_configuration_loading_error_total", "Failed loads of the config.").WithLabelValues(),
		configsSaved:     define.counter("gitlab_runner_configuration_saved_total", "Writes of the config.").WithLabelValues(),
		configsNotSaved:  define.counter("gitlab_runner_configuration_saving_error_total", "Failed writes of the config.").WithLabelValues(),
		configRejected:   define.gauge("podrunner_config_rejected", "1 while the config's last edit is not in use.").WithLabelValues(),

		calls: define.counter("gitlab_runner_api_request_statuses_total", "Calls to GitLab. Status 0 is no answer.",
			"runner", "system_id", "endpoint", "status", "method"),
		callTime: define.histogram("gitlab_runner_api_request_duration_seconds", "Time until GitLab answers.", callBuckets,
			"runner", "system_id", "endpoint", "status_class", "method"),
		retries:     define.counter("gitlab_runner_api_request_retries_total", "Repeats of failed calls about a job.", "path", "method"),
		polls:       define.counter("gitlab_runner_worker_feeds_total", "Requests for a job.", perRunner()...),
		failedPolls: define.counter("gitlab_runner_worker_feed_failures_total", "Requests for a job that failed.", perRunner()...),
		concurrencyReached: define.counter("gitlab_runner_request_concurrency_exceeded_total",
			"Jobs that arrived while request_concurrency requests were open and a slot was free.", "runner", "system_id"),
		slotChanges: define.counter("gitlab_runner_worker_slot_operations_total", "Slots that concurrent added or took away.", "operation"),
		rests:       define.counter("gitlab_runner_worker_health_check_failures_total", "Rests after unhealthy_requests_limit.", perRunner()...),
		setbacks: define.counter("gitlab_runner_worker_processing_failures_total", "Failed jobs, and checks that found the executor not ready.",
			perRunner("failure_type")...),

		jobs:       define.counter("gitlab_runner_jobs_total", "Jobs taken from GitLab.", perRunner()...),
		modes:      define.counter("gitlab_runner_job_execution_mode_total", "Jobs taken, by executor.", "mode", "executor"),
		failedJobs: define.counter("gitlab_runner_failed_jobs_total", "Jobs that failed.", "runner", "runner_name", "failure_reason", "mode"),
		causes:     define.counter("podrunner_failed_jobs_total", "Jobs that failed, by cause.", perRunner("cause")...),
		reruns:     define.counter("podrunner_reruns_total", "Times that a job started again after its pod was lost.", perRunner()...),
		queueSize:  define.gauge("gitlab_runner_job_queue_size", "Jobs in GitLab's queue when it last handed out a job.", perRunner()...),
		queueDepth: define.gauge("gitlab_runner_job_queue_depth", "The last job's place in GitLab's queue.", perRunner()...),
		jobTime:    define.histogram("gitlab_runner_job_duration_seconds", "Time from when GitLab hands a job out until its result.", jobBuckets, perRunner("mode")...),
		queueTime: define.histogram("gitlab_runner_job_queue_duration_seconds", "Time that jobs waited in GitLab.", waitBuckets,
			perRunner("project_jobs_running")...),
		stageTime: define.histogram("gitlab_runner_job_stage_duration_seconds", "Time per stage, under FF_EXPORT_HIGH_CARDINALITY_METRICS.",
			waitBuckets, perRunner("stage")...),

		expressions:    define.counter("gitlab_runner_job_inputs_interpolations_total", "Expressions of job inputs that were filled in.").WithLabelValues(),
		badExpressions: define.counter("gitlab_runner_job_inputs_interpolation_failures_total", "Expressions that failed their job.", "error_type"),
		roles:          newRoles(define),

		startTime: define.histogram("podrunner_job_start_seconds", "Time from when GitLab hands a job out until its pod reaches a phase.", startBuckets, perRunner("phase")...),
		adoptions: define.counter("podrunner_adoptions_total", "Jobs taken over from another runner.", perRunner()...),
		reaped:    define.counter("podrunner_reaped_objects_total", "Left-over objects that were removed.", perRunner("kind")...),
		waits:     define.counter("podrunner_waits_total", "Times that a job had to wait for the cluster.", perRunner("cause")...),
		poolTries: define.counter("podrunner_warm_pool_claims_total", "Jobs that did or did not get a warm pod.", perRunner("result")...),

		workspaceJobs:  define.counter("podrunner_workspace_jobs_total", "Jobs that wanted a workspace, by what they got.", perRunner("result")...),
		workspaceSaved: define.counter("podrunner_workspace_saved_bytes_total", "Git objects and caches that jobs found in their workspace.", perRunner()...),
	}
	for _, level := range (logCounter{}).Levels() {
		m.logged.WithLabelValues(level.String())
	}
	return m
}

func perRunner(more ...string) []string {
	return slices.Concat([]string{"runner", "runner_name", "system_id"}, more)
}

type definer struct{ factory promauto.Factory }

func (d definer) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return d.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (d definer) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return d.factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func (d definer) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return d.factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// ConfigLoaded counts an attempt to load the config.
func (m *Metrics) ConfigLoaded(err error) {
	either(err, m.configsLoaded, m.configsNotLoaded).Inc()
	m.configRejected.Set(oneIf(err != nil))
}

// ConfigSaved counts an attempt to write the config.
func (m *Metrics) ConfigSaved(err error) { either(err, m.configsSaved, m.configsNotSaved).Inc() }

// SlotsResized counts a change of concurrent.
func (m *Metrics) SlotsResized(by int) {
	m.slotChanges.WithLabelValues("started").Add(float64(max(by, 0)))
	m.slotChanges.WithLabelValues("stopped").Add(float64(max(-by, 0)))
}

// Interpolated counts an expression of job inputs. Its errorType is empty if it was filled in.
func (m *Metrics) Interpolated(errorType string) {
	if errorType == "" {
		m.expressions.Inc()
	} else {
		m.badExpressions.WithLabelValues(errorType).Inc()
	}
}

func either(err error, good, bad prometheus.Counter) prometheus.Counter {
	if err != nil {
		return bad
	}
	return good
}

// CountLog counts the log's warnings and errors from now on.
func (m *Metrics) CountLog(log *logrus.Logger) { log.AddHook(logCounter{m.logged}) }

type logCounter struct{ logged *prometheus.CounterVec }

func (logCounter) Levels() []logrus.Level {
	return []logrus.Level{logrus.PanicLevel, logrus.FatalLevel, logrus.ErrorLevel, logrus.WarnLevel}
}

func (c logCounter) Fire(entry *logrus.Entry) error {
	c.logged.WithLabelValues(entry.Level.String()).Inc()
	return nil
}
