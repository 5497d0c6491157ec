//go:build linux

package stages

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestATimeoutShowsWhatRanAndWhatWasDropped(t *testing.T) {
	p := newPod(t, `sh -c 'echo hanging; sleep 600; :' "$MASKED" "$PRIVATE" "$PUBLIC"`)
	p.Plan.Variables = append(p.Plan.Variables,
		job.Variable{Key: "MASKED", Value: "first-secret", Public: true, Masked: true},
		job.Variable{Key: "PRIVATE", Value: "pa$$"}, job.Variable{Key: "PUBLIC", Value: "plain", Public: true})
	p.Plan.Log.Masks, p.Plan.Timeout, p.Plan.AfterScript = []string{"first-secret"}, time.Hour, []string{"true"}
	p.at("hanging", func() { p.abort(job.TimedOut(time.Hour)) })

	assert.Equal(t, job.TimedOut(time.Hour), p.play())
	assert.Regexp(t, `\d+ +\d+  sh -c echo hanging; sleep 600; : \[MASKED\] \[MASKED\] plain\n`, p.text())
	assert.Contains(t, p.text(), "left no time for after_script. To keep that time, set the variable RUNNER_SCRIPT_TIMEOUT to less than 1h0m0s")
}

func TestATimeoutInAfterScriptSaysWhatWasDropped(t *testing.T) {
	p := newPod(t, "touch out")
	p.Plan.AfterScript, p.Plan.Artifacts.Uploads = []string{hang}, []job.Artifact{{Paths: []string{"out"}, When: job.OnSuccess}}
	p.at("started", func() { p.abort(job.TimedOut(time.Hour)) })

	assert.Equal(t, job.TimedOut(time.Hour), p.play())
	assert.Regexp(t, "no time for the upload of artifacts and reports.*RUNNER_AFTER_SCRIPT_TIMEOUT", p.text())
}

func TestLongStepsDoNotShortenAfterScript(t *testing.T) {
	p := newPod(t, ":").set("RUNNER_AFTER_SCRIPT_TIMEOUT=20m")
	p.Plan.AfterScript = []string{":"}
	left := time.Hour
	p.Deadline = func() time.Time { return time.Now().Add(left) }
	p.OnStage = func(name string) {
		if name == "step_script" {
			left = 15 * time.Minute
		}
	}
	assert.Nil(t, p.play())
	assert.Empty(t, p.lines("WARNING"))
}

func TestATimeoutInTheSourcesShowsWhatRan(t *testing.T) {
	const hanging = `sh -c 'echo hanging >&2; sleep 600; :' $PRIVATE`
	for name, test := range map[string]struct{ hook, parent string }{
		"a hook": {hanging, "/hooks"},
		"git":    {`git config --global url.ssh://server/.insteadOf $CI_SERVER_URL; export GIT_SSH_VARIANT=simple GIT_SSH_COMMAND="` + hanging + `"`, "git .* origin --no-recurse-submodules"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, ":").withCheckout().set("PRIVATE=a-secret", "HOME="+t.TempDir())
			p.Plan.Sources.Before = []string{test.hook}
			p.at("hanging", func() { p.abort(job.TimedOut(time.Hour)) })

			assert.Equal(t, job.TimedOut(time.Hour), p.play())
			assert.Len(t, p.lines("These processes were still running"), 1)
			assert.Regexp(t, `\d+ +\d+  .*`+test.parent+`(?s:.*)\d+ +\d+  sh -c echo hanging >&2; sleep 600; : \[MASKED\]`, p.text())
		})
	}
}

func TestAFilterPassesOnTheLastLines(t *testing.T) {
	p := newPod(t, `exec > >(sort | { sleep 0.1; tee log; })`, "echo error", "exit 1")
	p.Plan.AfterScript = []string{`echo "saved $(grep -c ^error log)"`}
	assert.Equal(t, 1, p.play().ExitCode)
	assert.Equal(t, []string{"error"}, p.lines("error"))
	assert.Equal(t, []string{"saved 1"}, p.lines("saved"))
}
