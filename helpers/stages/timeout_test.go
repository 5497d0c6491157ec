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

func TestAFilterPassesOnTheLastLines(t *testing.T) {
	p := newPod(t, `exec > >(sort | { sleep 0.1; tee log; })`, "echo error", "exit 1")
	p.Plan.AfterScript = []string{`echo "saved $(grep -c ^error log)"`}
	assert.Equal(t, 1, p.play().ExitCode)
	assert.Equal(t, []string{"error"}, p.lines("error"))
	assert.Equal(t, []string{"saved 1"}, p.lines("saved"))
}
