//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestVariablesReachScriptsAndContainers(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Runner: `
environment = ["PROXY=http://user:proxy-word@proxy", "BOTH=runner"]
pre_build_script = "PRE=pre"
post_build_script = 'echo "post after $PRE"'`})
	const ofContainer = `tr '\0' '\n' < /proc/1/environ | grep -E '^(PROXY|DOLLARS|URL|SECRET)=' | sort | tr '\n' ' '; echo`
	pod := s.NextPod()

	j := s.Queue(gitlab.JobSpec{
		Script: []string{
			`echo "[$BOTH] [$ONE_PASS] [$RAW] [$(cat "$FILE")] [$OF_FILE] [${{ job.inputs.targets[1] }}]"`,
			`echo "$CI_PROJECT_DIR $PWD $CI_RUNNER_VERSION $CI_JOB_TIMEOUT $FF_USE_POD_ACTIVE_DEADLINE_SECONDS"`,
			ofContainer,
		},
		Variables: job.Variables{
			{Key: "BOTH", Value: "job", Public: true},
			{Key: "INNER", Value: "$BOTH", Public: true},
			{Key: "ONE_PASS", Value: "$INNER-${BOTH}-$$", Public: true},
			{Key: "RAW", Value: "$BOTH", Public: true, Raw: true},
			{Key: "FILE", Value: "of the $BOTH", File: true},
			{Key: "OF_FILE", Value: "$FILE", Public: true},
			{Key: "DOLLARS", Value: "$$(PROXY)$$$$", Public: true},
			{Key: "SECRET", Value: "a-protected-value"},
			{Key: "URL", Value: "db://$SECRET", Public: true},
			{Key: "GIT_CLONE_PATH", Value: "$CI_BUILDS_DIR/src", Public: true},
		},
		Fields: map[string]json.RawMessage{"inputs": []byte(`[{"key": "targets", "value": {"type": "array", "content": ["a", "b"]}}]`)},
	})

	harness.Printed(t, j.Wait(t),
		"[job] [$BOTH-job-$] [$BOTH] [of the job] [/builds/src.tmp/FILE] [b]",
		"/builds/src /builds/src 19.3.0 600 true",
		"DOLLARS=$(PROXY)$$ PROXY=http://user:proxy-word@proxy URL=db://a-protected-value ",
		"post after pre")
	require.Equal(t, "success", j.Outcome())
	assert.NotRegexp(t, "proxy-word|a-protected-value|"+j.Token, pod())
}

func TestVariablesOfSeveralMegabytes(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	// Random, so that the plan is too large for a Secret however it is compressed.
	blob := func(size int) string {
		data := make([]byte, size*3/4)
		_, _ = rand.Read(data) // It never fails.
		return base64.StdEncoding.EncodeToString(data)
	}
	variables := job.Variables{{Key: "FILE", Value: blob(1 << 20), File: true}, {Key: "LONG", Value: blob(512 << 10), Public: true}}
	for i := range 40 {
		variables = append(variables, job.Variable{Key: fmt.Sprint("PART", i), Value: blob(20 << 10), Public: true})
	}

	j := s.Queue(gitlab.JobSpec{
		Script:    []string{`sha256sum < "$FILE"`, `printf %s "$LONG" | sha256sum`, `sh -c 'printf %s "$PART39"' | sha256sum`},
		Variables: variables,
		Edit: func(p *job.Payload) {
			p.Services = []job.Image{{Name: "alpine:3", Command: []string{"sleep", "600"}}}
		},
	}).Wait(t)

	assert.Equal(t, "success", j.Outcome())
	for _, key := range []string{"FILE", "LONG", "PART39"} {
		harness.Printed(t, j, fmt.Sprintf("%x  -", sha256.Sum256([]byte(variables.Get(key)))))
	}
	assert.Contains(t, j.Log(), "The container of alpine:3 starts without LONG, PART")
}

func TestUnsupportedJobsFailAtOnce(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: `node_selector_overwrite_allowed = ".*"`})
	jobs := map[string]*gitlab.Job{
		"`run:` keyword":   s.Queue(gitlab.JobSpec{Edit: func(p *job.Payload) { p.Steps, p.Run = nil, `[{"name": "a", "script": "true"}]` }}),
		"secrets:akeyless": s.Queue(gitlab.JobSpec{Fields: map[string]json.RawMessage{"secrets": []byte(`{"A": {"akeyless": {}}}`)}}),
		"Windows":          s.Queue(gitlab.JobSpec{Variables: job.Variables{{Key: "KUBERNETES_NODE_SELECTOR_OS", Value: "kubernetes.io/os=windows"}}}),
	}

	for feature, j := range jobs {
		assert.Equal(t, "runner_configuration_error", j.Wait(t).Outcome(), feature)
		assert.Regexp(t, "ERROR: Job failed.*"+feature+".* not supported", j.Log())
	}
	assert.Empty(t, s.Pods())
}
