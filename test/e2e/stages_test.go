//go:build e2e && linux

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const printStatus = `echo "status $CI_JOB_STATUS"`

func uploadOnFailure(p *job.Payload) {
	p.Artifacts = []job.Artifact{{Paths: []string{"out"}, When: job.OnFailure, Type: "archive", Format: "zip"}}
}

func TestStagesInAnImageWithAnotherUserAndNoBash(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: "memory_request = '32Mi'\nmemory_limit = '256Mi'\ncpu_request = '10m'"})
	j := s.Queue(gitlab.JobSpec{
		Image:     images.NonRoot,
		Variables: job.Variables{{Key: "FILE", Value: "body", File: true}},
		Script: []string{
			`echo "uid $(id -u) $(cat "$FILE")" >/dev/stdout`, `echo NEXT=passed >>"$GITLAB_ENV"`,
			`chmod 400 "$FILE"`,
			"kill -TERM 1; kill -INT 1; kill -HUP 1",
			"(sleep 0.1 &); sleep 1", `echo "zombies $(cat /proc/[0-9]*/stat | grep -c ') Z ')"`,
			`! touch "$0" 2>/dev/null || exit 1`,
			"dd if=/dev/zero of=/dev/null bs=100M count=1",
		},
		AfterScript: []string{`echo "next $NEXT"`, "kill 0"},
	}).Wait(t)

	assert.Equal(t, "success", j.Outcome())
	harness.Printed(t, j, "uid 1234 body", "zombies 0", "next passed")
	assert.Regexp(t, `(?m)^step_script +\d.*s$`, j.Log())
	assert.Regexp(t, `Peak memory of build +1\d\d\.\d MiB \(request 32Mi, limit 256Mi\)`, j.Log())
	assert.Regexp(t, `CPU time of build +\d.* cores on average, .* at most \(request 10m, limit none\)`, j.Log())
}

func TestStagesSurviveAScriptThatDeletesEverything(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	j := s.Queue(gitlab.JobSpec{
		Script:      []string{"cd /; rm -rf /* 2>&- || :", "test -e /bin/sh || echo gone", "exit 7"},
		AfterScript: []string{printStatus},
	}).Wait(t)

	assert.Equal(t, "script_failure", j.Outcome())
	assert.Equal(t, 7, j.ExitCode())
	harness.Printed(t, j, "gone", "WARNING: after_script failed, but job will continue unaffected: the container has neither bash nor sh")
	s.AwaitClean()
}

func TestStagesCancelReachesEveryProcess(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	j := s.Queue(gitlab.JobSpec{
		Script: []string{
			`(setsid sh -c 'trap "echo daemon stopped; exit" TERM; touch out; sleep 600 & wait' &)`,
			"until [ -e out ]; do sleep 0.1; done", "trap '' TERM", gitlab.Mark("start"), "while :; do echo waiting; sleep 1; done",
		},
		AfterScript: []string{printStatus, `echo "left $(ps | grep -c '[s]tep_script')"`},
		Edit:        uploadOnFailure,
	})
	j.Reached(t, "start").Cancel()

	assert.Equal(t, "canceled", j.Wait(t).Status())
	harness.Printed(t, j, "daemon stopped", "status canceled", "left 0")
	assert.NotEmpty(t, j.Artifact("archive").Data)
}

func TestStagesTimeouts(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	spec := gitlab.JobSpec{Script: []string{"touch out", "sleep 600"}, AfterScript: []string{printStatus}, Edit: uploadOnFailure}
	whole, script := spec, spec
	whole.Timeout = 15 * time.Second
	script.Variables = job.Variables{{Key: "RUNNER_SCRIPT_TIMEOUT", Value: "3s"}}
	byJob, byScript := s.Queue(whole), s.Queue(script)

	assert.Equal(t, "job_execution_timeout", byScript.Wait(t).Outcome())
	harness.Printed(t, byScript, "status timedout")
	assert.NotEmpty(t, byScript.Artifact("archive").Data)

	assert.Equal(t, "job_execution_timeout", byJob.Wait(t).Outcome())
	assert.NotContains(t, byJob.Log(), "Running after_script")
	assert.Empty(t, byJob.Artifact("archive").Data)
}

func TestStagesTellAKillForMemoryFromExitCode137(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: "memory_limit = '48Mi'"})
	killed, lookalike := s.Script("dd if=/dev/zero of=/dev/null bs=200M count=1"), s.Script("kill -KILL $$")

	assert.Regexp(t, `Job failed: .*48Mi`, killed.Wait(t).Log())
	harness.Printed(t, lookalike.Wait(t), "ERROR: Job failed: exit code 137")
}
