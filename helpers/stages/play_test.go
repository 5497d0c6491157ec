//go:build linux

package stages

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

const (
	hang      = "echo started; sleep 600"
	onSuccess = "archive_cache upload_artifacts_on_success"
	onFailure = "archive_cache_on_failure upload_artifacts_on_failure"
)

// TestEndings has a row for each way in which a job can end.
func TestEndings(t *testing.T) {
	timedOut := job.Failf(job.Timeout, "timed out")
	canceled := job.Failf(job.Canceled, "canceled")
	buildEnded := &job.Failure{Reason: job.SystemFailure, Symptom: job.BuildEnded, Message: "the build container ended"}
	for name, test := range map[string]struct {
		script  string
		arrange func(*pod)
		stages  string // between get_sources and cleanup_file_variables
		status  string // what after_script saw
		want    *job.Failure
	}{
		"success": {script: ":", stages: "step_script after_script " + onSuccess, status: "success"},
		"script fails": {
			script: `echo '{"exit":{"code":0}}'; exit 42`, stages: "step_script after_script " + onFailure, status: "failed",
			want: &job.Failure{Reason: job.ScriptFailure, ExitCode: 42, Message: "exit code 42"},
		},
		"upload fails": {
			script: ":", arrange: refuseUploads, stages: "step_script after_script " + onSuccess, status: "success",
			want: &job.Failure{Reason: job.ScriptFailure, ExitCode: 1, Cause: job.CauseArtifacts},
		},
		"upload fails after the script": {
			script: "exit 3", arrange: refuseUploads, stages: "step_script after_script " + onFailure, status: "failed",
			want: &job.Failure{Reason: job.ScriptFailure, ExitCode: 3},
		},
		"cache cannot be saved": {
			script: ":", arrange: func(p *pod) { p.Plan.Cache.Dir = "/dev/null/cache" },
			stages: "step_script after_script " + onSuccess, status: "success",
		},
		"sources fail": {
			script: ":", arrange: func(p *pod) { p.withCheckout().Plan.Sources.Git.Refspecs = []string{"refs/missing"} },
			stages: "upload_artifacts_on_failure", want: &job.Failure{Reason: job.ScriptFailure, ExitCode: 128, Cause: job.CauseSources},
		},
		"download fails": {
			script: ":", stages: "download_artifacts " + onFailure, want: &job.Failure{Reason: job.ScriptFailure, ExitCode: 1, Cause: job.CauseArtifacts},
			arrange: func(p *pod) {
				p.Plan.Artifacts.Dependencies = []job.Dependency{{ID: 1, Name: "gone", Token: p.job.Token, File: &job.ArtifactFile{Name: "artifacts.zip", Size: 1}}}
			},
		},
		"cancel in a step": {
			script: hang, arrange: func(p *pod) { p.at("started", p.cancel) },
			stages: "step_script after_script " + onFailure, status: "canceled", want: canceled,
		},
		"cancel in get_sources": {
			script: ":", want: canceled,
			arrange: func(p *pod) { p.withCheckout().Plan.Sources.Before = []string{hang}; p.at("started", p.cancel) },
		},
		"cancel before the build container starts": {
			script: ":", want: canceled, arrange: func(p *pod) { p.noAgent = true; p.at("Skipping Git", p.cancel) },
		},
		"cancel after the steps": {
			script: ":", stages: "step_script after_script " + onSuccess, status: "success",
			arrange: func(p *pod) { p.at("Running after_script", p.cancel) },
		},
		"script timeout": {
			script: hang, arrange: func(p *pod) { p.set("RUNNER_SCRIPT_TIMEOUT=200ms") },
			stages: "step_script after_script " + onFailure, status: "timedout", want: job.Failf(job.Timeout, "RUNNER_SCRIPT_TIMEOUT"),
		},
		"job timeout": {
			script: hang, arrange: func(p *pod) { p.at("started", func() { p.abort(timedOut) }) }, stages: "step_script", want: timedOut,
		},
		"abort in a cancel's grace period": {
			script: `trap 'echo trapped' TERM; echo started; while :; do sleep 1 || :; done`, stages: "step_script", want: timedOut,
			arrange: func(p *pod) { p.at("started", p.cancel); p.at("trapped", func() { p.abort(timedOut) }) },
		},
		"job timeout in after_script": {
			script: ":", stages: "step_script after_script", want: timedOut,
			arrange: func(p *pod) { p.Plan.AfterScript = []string{hang}; p.at("started", func() { p.abort(timedOut) }) },
		},
		"get_sources timeout": {
			script: ":", want: job.Failf(job.Timeout, "get_sources_timeout"),
			arrange: func(p *pod) {
				p.withCheckout().Plan.Sources.Before, p.Plan.Sources.Timeout = []string{hang}, 100*time.Millisecond
			},
		},
		"build ends in a step": {script: "kill -KILL $PPID", stages: "step_script " + onFailure, want: buildEnded},
		"build never starts": {
			script: ":", want: buildEnded, arrange: func(p *pod) { p.noAgent = true; p.at("Skipping Git", func() { p.Agent.Close() }) },
		},
		"after_script fails": {
			script: ":", arrange: func(p *pod) { p.Plan.AfterScript = []string{"exit 5"} }, stages: "step_script after_script " + onSuccess,
		},
		"after_script times out": {
			script: ":", stages: "step_script after_script " + onSuccess,
			arrange: func(p *pod) { p.set("RUNNER_AFTER_SCRIPT_TIMEOUT=100ms").Plan.AfterScript = []string{hang} },
		},
		"after_script fails, and counts": {
			script: ":", stages: "step_script after_script " + onFailure,
			arrange: func(p *pod) { p.set("AFTER_SCRIPT_IGNORE_ERRORS=false").Plan.AfterScript = []string{"exit 5"} },
			want:    &job.Failure{Reason: job.ScriptFailure, ExitCode: 5, Message: "after_script: exit code 5"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, "touch out", test.script)
			p.Plan.AfterScript = []string{`echo "status $CI_JOB_STATUS"`}
			p.Plan.Artifacts.Uploads = []job.Artifact{{Paths: []string{"out"}, When: job.Always, Type: "archive", Format: "zip"}}
			p.Plan.Cache = plan.Cache{Dir: t.TempDir(), Entries: []job.Cache{{Key: "key", Paths: []string{"out"}, When: job.Always, Policy: "push"}}}
			if test.arrange != nil {
				test.arrange(p)
			}
			got := p.play()

			assert.Equal(t, strings.Fields("prepare_script get_sources "+test.stages+" cleanup_file_variables"), p.stages)
			assert.Equal(t, test.status, strings.TrimPrefix(strings.Join(p.lines("status "), ""), "status "))
			assert.NoDirExists(t, p.Plan.ProjectDir+".tmp")
			if test.want == nil {
				assert.Nil(t, got)
				assert.NotEmpty(t, p.job.Artifact("archive").Data)
				return
			}
			require.NotNil(t, got)
			assert.Contains(t, got.Message, test.want.Message)
			got.Message = test.want.Message
			assert.Equal(t, test.want, got)
		})
	}
}

func refuseUploads(p *pod) {
	p.gitlab.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, Times: 100, Status: http.StatusRequestEntityTooLarge})
}

func TestPreparationFails(t *testing.T) {
	p := newPod(t, ":")
	p.Plan.ProjectDir = "/dev/null/app"
	failure := p.play()
	require.NotNil(t, failure)
	assert.Equal(t, job.SystemFailure, failure.Reason)
	assert.Contains(t, failure.Message, "the helper's user must be able to write")
	assert.NotContains(t, p.stages, "get_sources")
}

func TestStepsFollowTheirConditions(t *testing.T) {
	p := newPod(t, "echo ran script")
	p.Plan.Steps = append(p.Plan.Steps,
		job.Step{Name: "early", Script: []string{"echo ran early"}, When: job.OnFailure},
		job.Step{Name: "lint", Script: []string{"exit 1"}, AllowFailure: true},
		job.Step{Name: "Release", Script: []string{"echo ran release; exit 2"}, When: job.OnSuccess},
		job.Step{Name: "skipped", Script: []string{"echo ran skipped"}},
		job.Step{Name: "../rescue", Script: []string{"echo ran rescue; exit 3"}, When: job.OnFailure})
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 2, Message: "exit code 2"}, p.play())
	assert.Equal(t, []string{"ran script", "ran release", "ran rescue"}, p.lines("ran "))
	assert.Contains(t, p.stages, "step_release")
}

func TestCancelLetsTheScriptTidyUpBeforeAfterScript(t *testing.T) {
	p := newPod(t, `sh -c 'sleep 600 & trap "sleep 0.1; echo done tidying; exit" TERM; echo started; wait'`)
	p.Plan.AfterScript = []string{"echo done after"}
	p.at("started", p.cancel)
	assert.Equal(t, job.Failf(job.Canceled, "canceled"), p.play())
	assert.Equal(t, []string{"done tidying", "done after"}, p.lines("done "))
}

func TestBadTimeoutsAreIgnored(t *testing.T) {
	p := newPod(t, ":").set("RUNNER_SCRIPT_TIMEOUT=10", "RUNNER_AFTER_SCRIPT_TIMEOUT=2h")
	p.Plan.AfterScript = []string{":"}
	assert.Nil(t, p.play())
	assert.ElementsMatch(t, []string{
		`WARNING: RUNNER_SCRIPT_TIMEOUT is ignored: "10" is not a duration such as 90s or 1h30m`,
		"WARNING: RUNNER_AFTER_SCRIPT_TIMEOUT is ignored: 2h0m0s would end after the job's own timeout",
	}, p.lines("WARNING"))
}

func TestBackgroundProcessesLastThroughAfterScript(t *testing.T) {
	p := newPod(t, "sleep 600 & echo $! >pid", "printf 'unfinished hun'").set("AFTER_SCRIPT_IGNORE_ERRORS=false")
	p.Plan.Log.Masks = []string{"hunter2"}
	p.Plan.AfterScript = []string{`kill -0 "$(cat pid)"`}
	p.Plan.Artifacts.Uploads = []job.Artifact{{Paths: []string{"pid"}, Type: "archive", Format: "zip"}}
	p.at("Uploading artifacts", func() {
		assert.NoDirExists(t, filepath.Join("/proc", strings.TrimSpace(readFile(t, p.Plan.ProjectDir, "pid"))))
	})
	require.Nil(t, p.play())
	assert.Empty(t, p.triggers)
	assert.Regexp(t, `\nunfinished \nRunning after_script\n.*\nhun\nUploading`, p.text(), "what may start a secret waits for the process's end")
}

func TestSections(t *testing.T) {
	p := newPod(t, "echo a\necho b").set("FF_SCRIPT_SECTIONS=true")
	p.Plan.Log.Sections = true
	require.Nil(t, p.play())
	var markers []string
	for _, match := range regexp.MustCompile(`section_(start|end):\d+:(\w+)`).FindAllStringSubmatch(p.log.String(), -1) {
		markers = append(markers, map[string]string{"start": "<", "end": ">"}[match[1]]+match[2])
	}
	assert.Equal(t, "<prepare_script >prepare_script <get_sources >get_sources <step_script <step_script_0 >step_script_0 >step_script "+
		"<cleanup_file_variables >cleanup_file_variables <job_cost >job_cost", strings.Join(markers, " "))
}

func TestAJobCannotChangeAFlagThatTheConfigSets(t *testing.T) {
	const flag = "FF_ENABLE_BASH_EXIT_CODE_CHECK"
	p := newPod(t, "false && :", ":").set(flag + "=false")
	p.Plan.Flags[flag] = true
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 1, Message: "exit code 1"}, p.play())
}
