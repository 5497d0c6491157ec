package metrics

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
)

var entry = &config.Runner{Name: "ci", Token: "glrt-abcdefghi-secret", Executor: "kubernetes", Limit: 4}

func get(handler http.Handler, path string) (int, string) {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

func pages(status Status, profiling bool) http.Handler {
	return New("s_1").Handler(func() Status { return status }, profiling)
}

// busyScrape is /metrics after one of each event.
func busyScrape(t *testing.T) string {
	t.Helper()
	m := New("s_1")
	log := logrus.New()
	log.SetOutput(io.Discard)
	m.CountLog(log)
	log.Warn("once")
	m.ConfigLoaded(errors.New("bad"))
	m.ConfigSaved(nil)
	m.SlotsResized(8)
	m.Interpolated("parse")
	m.Roles().AssumingRole()(errors.New("denied"))
	m.Roles().AssumingRole()
	m.Roles().ReusedRole()

	r := m.Runner(entry)
	r.Polled()
	r.TokenPaused()
	r.Called("request_job", http.MethodPost, http.StatusCreated, time.Second)
	r.Retried("/api/v4/jobs/{id}", http.MethodPut)
	r.JobTaken(job.Info{SecondsInQueue: 2, ProjectJobsRunning: "+Inf", QueueSize: 5})
	r.Started("attached", time.Second)
	r.StageEnded("step_\xff", time.Second)
	r.JobEnded(job.Failf(job.Timeout, "late"), 45*time.Second)
	r.Adopted()
	r.Reaped("pod")
	r.Waited("quota")
	r.WarmPool(true)
	r.Workspace("warm", 2048)
	r.Spent("group/app", executors.Cost{})

	running := JobStatus{Entry: entry, State: "running", Stage: "step_script", ExecutorStage: "run"}
	status := Status{State: Running, Concurrent: 8, Runners: []RunnerStatus{{Entry: entry}, {Entry: entry}}, Jobs: []JobStatus{running, running}}
	code, scrape := get(m.Handler(func() Status { return status }, false), "/metrics")
	require.Equal(t, http.StatusOK, code, scrape)
	return scrape
}

func TestNamesAndLabels(t *testing.T) {
	scrape := busyScrape(t)
	const r = `runner="abcdefghi",runner_name="ci"`
	for _, sample := range []string{
		`gitlab_runner_jobs{executor_stage="run",` + r + `,stage="step_script",state="running",system_id="s_1"} 2`,
		`gitlab_runner_jobs{executor_stage="idle",` + r + `,stage="idle",state="idle",system_id="s_1"} 0`,
		`gitlab_runner_concurrent 8`,
		`gitlab_runner_limit{` + r + `,system_id="s_1"} 4`,
		`gitlab_runner_jobs_total{` + r + `,system_id="s_1"} 1`,
		`gitlab_runner_job_queue_size{` + r + `,system_id="s_1"} 5`,
		`gitlab_runner_failed_jobs_total{failure_reason="job_execution_timeout",mode="traditional",` + r + `} 1`,
		`gitlab_runner_job_duration_seconds_bucket{mode="traditional",` + r + `,system_id="s_1",le="60"} 1`,
		`gitlab_runner_job_queue_duration_seconds_sum{project_jobs_running="+Inf",` + r + `,system_id="s_1"} 2`,
		`gitlab_runner_api_request_statuses_total{endpoint="request_job",method="POST",runner="abcdefghi",status="201",system_id="s_1"} 1`,
		`gitlab_runner_cache_s3_assume_role_cache_hits_total 1`,
		`gitlab_runner_cache_s3_assume_role_cache_misses_total 2`,
		`gitlab_runner_cache_s3_assume_role_duration_seconds_count 1`,
		`gitlab_runner_cache_s3_assume_role_failures_total 1`,
		`gitlab_runner_cache_s3_assume_role_requests_in_flight 1`,
		`gitlab_runner_errors_total{level="warning"} 1`,
		`gitlab_runner_configuration_loaded_total 0`,
		`gitlab_runner_configuration_loading_error_total 1`,
		`podrunner_config_rejected 1`,
		`gitlab_runner_failed_jobs_total{failure_reason="runner_configuration_error",mode="traditional",` + r + `} 0`,
		`gitlab_runner_process_state_info{state="running"} 1`,
		`podrunner_workspace_jobs_total{result="warm",` + r + `,system_id="s_1"} 1`,
		`podrunner_workspace_saved_bytes_total{` + r + `,system_id="s_1"} 2048`,
		`podrunner_warm_pool_claims_total{result="hit",` + r + `,system_id="s_1"} 1`,
	} {
		assert.True(t, strings.Contains(scrape, "\n"+sample+"\n"), sample)
	}
	assert.NotContains(t, scrape, "secret")
}

func TestReadiness(t *testing.T) {
	good, bad := RunnerStatus{Entry: entry}, RunnerStatus{Entry: entry, Problem: errors.New("no cluster")}
	for name, test := range map[string]struct {
		status Status
		code   int
		text   string
	}{
		"ready":                      {Status{State: Running, Runners: []RunnerStatus{good}}, 200, `runner abcdefghi "ci": ready`},
		"one of two":                 {Status{State: Running, Runners: []RunnerStatus{good, bad}}, 200, "no cluster"},
		"drained":                    {Status{State: Running, Runners: []RunnerStatus{{Entry: entry, Drained: true}}}, 200, "drained"},
		"bad settings in one of two": {Status{State: Running, Runners: []RunnerStatus{good, {Entry: entry, Problem: errors.New("2GB"), Misconfigured: true}}}, 503, "2GB"},
		"none":                       {Status{State: Running, Runners: []RunnerStatus{bad}}, 503, "no cluster"},
		"no runners":                 {Status{State: Running}, 503, "no runners"},
		"draining":                   {Status{State: Draining, Runners: []RunnerStatus{good}}, 503, "graceful-shutdown"},
	} {
		code, text := get(pages(test.status, false), "/health/ready")
		assert.Equal(t, test.code, code, name)
		assert.Contains(t, text, test.text, name)
	}
}

func TestDebugPages(t *testing.T) {
	status := Status{State: Draining, Jobs: []JobStatus{{URL: "https://x/-/jobs/1", State: "running", Stage: "a", ExecutorStage: "run", Taken: time.Now()}}}
	list := func(from, to string) string {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(to)})
		request, answer := httptest.NewRequestWithContext(ctx, http.MethodGet, "/debug/jobs/list", nil), httptest.NewRecorder()
		request.RemoteAddr = net.JoinHostPort(from, "1")
		pages(status, false).ServeHTTP(answer, request)
		return answer.Body.String()
	}
	assert.Regexp(t, `^url=https://x/-/jobs/1 state=running stage=a executor_stage=run duration=\d+s\n$`, list("::1", "::1"))
	assert.Contains(t, list("192.0.2.1", "192.0.2.2"), "loopback only")
	assert.Contains(t, list("127.0.0.6", "192.0.2.2"), "loopback only")
	_, state := get(pages(status, false), "/debug/process/state")
	assert.Equal(t, "graceful-shutdown", state)

	for profiling, want := range map[bool]int{false: http.StatusNotFound, true: http.StatusOK} {
		code, _ := get(pages(status, profiling), "/debug/pprof/goroutine")
		assert.Equal(t, want, code)
	}
}

var (
	metricName = regexp.MustCompile(`\b(?:gitlab_runner|podrunner|process|go)_\w+`)
	labelUse   = regexp.MustCompile(`(\w+)(?:=~?|!=)"|by \(([^)]*)\)`)
)

func TestDashboardAndAlertsNameOnlyWhatExists(t *testing.T) {
	scrape := busyScrape(t)
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	require.NoError(t, yaml.Unmarshal(read(t, "../../deploy/monitoring/dashboard.json"), &dashboard))
	require.NoError(t, yaml.Unmarshal(read(t, "../../deploy/monitoring/alerts.yaml"), &alerts))
	queries := []string{dashboard.Templating.List[1].Query}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, rule := range alerts.Groups[0].Rules {
		queries = append(queries, rule.Expr)
	}
	require.Greater(t, len(queries), 15)

	for _, query := range queries {
		names := metricName.FindAllString(query, -1)
		require.NotEmpty(t, names, query)
		samples := `,instance="from Prometheus"`
		for _, name := range names {
			found := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(scrape)
			assert.NotEmpty(t, found, "there is no metric %s", name)
			samples += found
		}
		for _, use := range labelUse.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(use[1]+use[2], ", ") {
				assert.Regexp(t, `[{,]`+label+`="`, samples, query)
			}
		}
	}
}

func TestManualListsEveryMetric(t *testing.T) {
	manual := strings.Split(string(read(t, "../../docs/operate/monitoring.md")), "`")
	for _, family := range regexp.MustCompile(`# TYPE (?:gitlab_runner_(\w+)|(podrunner_\w+))`).FindAllStringSubmatch(busyScrape(t), -1) {
		assert.True(t, slices.Contains(manual, family[1]+family[2]), family[0])
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}
