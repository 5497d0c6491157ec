//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestLogShowsWhatTheScriptPrinted(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	spec := gitlab.JobSpec{
		Variables: job.Variables{{Key: "KEY", Value: "hunter2hunter2", Masked: true}},
		Script: []string{
			"printf 'slow %.6s' $KEY; sleep 1; echo ${KEY#??????}",
			"echo gl''pat-0123456789 'https://host/?X-Amz-''Signature=0123456789&page=2'",
			`printf 'bad \377 byte\n'`, `head -c 300000 /dev/zero | tr '\0' x; echo`, "printf 'no newline'",
		},
	}
	stamped := s.Queue(spec)
	spec.Variables = append(spec.Variables, job.Variable{Key: "FF_TIMESTAMPS", Value: "false"})
	plain := s.Queue(spec)

	for _, j := range []*gitlab.Job{stamped, plain} {
		assert.Equal(t, "success", j.Wait(t).Outcome())
		harness.Printed(t, j, "slow [MASKED]", "glpat-[MASKED] https://host/?X-Amz-Signature=[MASKED]&page=2",
			"bad \ufffd byte", strings.Repeat("x", 300000), "no newline")
		assert.NotContains(t, string(j.Trace()), "hunter")
		assert.Regexp(t, `(?s)section_start:\d+:step_script\r.*section_end:\d+:step_script\r`, string(j.Trace()))
	}
	assert.Regexp(t, `Z 01O\+\[MASKED\]\n`, string(stamped.Trace()))
	assert.NotContains(t, string(plain.Trace()), "Z 01O")
}

func TestLogOfANoisyBackgroundProcessEndsAtTheLimit(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Runner: "output_limit = 64"})
	j := s.Queue(gitlab.JobSpec{
		Script:      []string{"yes noise & echo $! >pid", "seq 100000"},
		AfterScript: []string{`kill "$(cat pid)"`, "sleep 1", gitlab.Mark("after"), "echo last words"},
	}).Wait(t)

	assert.Equal(t, "success", j.Outcome())
	assert.Equal(t, []string{"after"}, j.Marks())
	assert.InDelta(t, 63<<10, len(j.Trace()), 1<<10)
	_, rest, found := strings.Cut(j.Log(), "The log is near its limit")
	require.True(t, found)
	assert.Regexp(t, `(?s)^[^\n]*output_limit[^\n]*\n\d+ bytes of output are left out here.*\nlast words\n.*Job succeeded\n$`, rest)
	s.AwaitClean()
}

func TestAJobThatNobodyWatchesCostsGitLabFewCalls(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	j := s.Queue(gitlab.JobSpec{
		Checkout: true,
		Script:   []string{"sleep 6", gitlab.Mark("start"), "for i in $(seq 20); do echo tick $i; sleep 0.5; done", gitlab.Mark("end"), "sleep 1"},
		Edit: func(p *job.Payload) {
			p.Artifacts = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"README"}}}
		},
	})
	j.Watch(false)
	s.Start(harness.Config{})
	callsAt := func(mark string) int {
		j.Reached(t, mark)
		return s.GitLab.Calls(gitlab.AppendTrace) + s.GitLab.Calls(gitlab.UpdateJob)
	}
	before, after := callsAt("start"), callsAt("end")
	assert.LessOrEqual(t, after-before, 1+int(j.Time("end").Sub(j.Time("start"))/(20*time.Second)))
	harness.Printed(t, j.Wait(t), "tick 1", "tick 20")

	for _, route := range []gitlab.Route{gitlab.RequestJob, gitlab.Repository, gitlab.UploadArtifact, gitlab.UpdateJob} {
		assert.Regexp(t, "^gitlab-runner ", s.GitLab.UserAgent(route), route)
		assert.Equal(t, s.GitLab.UserAgent(gitlab.RequestJob), s.GitLab.UserAgent(route), route)
	}
}
