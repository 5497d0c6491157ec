//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	code, output := s.RunToEnd(harness.Config{}, "doctor", "--pod")
	assert.Zero(t, code)
	assert.NotRegexp(t, "(?m)^(warn|FAIL)", output)
	assert.Contains(t, output, "ok   a real job")

	code, output = s.RunToEnd(harness.Config{Kubernetes: fmt.Sprintf("helper_image = %q", images.Alpine)}, "doctor", "--pod")
	assert.Equal(t, 1, code)
	assert.Regexp(t, "FAIL a real job.*git: not found", output)
	s.AwaitClean()

	s.LimitPods("0")
	s.Grant(harness.Rule("", "pods pods/exec secrets", "create get update delete"))
	code, output = s.RunToEnd(harness.Config{Token: "glrt-revoked", Kubernetes: "pod_disruption_budget = true\nmemory = 1"}, "doctor")
	assert.Equal(t, 1, code)
	for _, line := range []string{
		"warn config: .*memory", "FAIL GitLab and the token", "ok   right to run jobs", "warn right to hand jobs over: .*list secrets",
		"note right to make Services: .*create services",
		"FAIL right to make disruption budgets", "FAIL dry run of a job's pod: .*exceeded quota.*raise the quota",
	} {
		assert.Regexp(t, "(?m)^"+line, output)
	}
}

func TestJobsAreReadFromTheCluster(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.LimitPods("1")
	runner := s.Start(harness.Config{})
	running := s.Script(gitlab.Mark("start"), "sleep 600").Reached(t, "start")
	waiting := s.Script("true")
	s.AwaitLog(waiting, "quota")
	runner.Kill()

	_, table := s.RunToEnd(harness.Config{}, "jobs")
	assert.Regexp(t, fmt.Sprintf(`(?m)^%d +\S+ +group/app +step_script +%s +%s +\S+s +\d+m\d+s$`, running.ID, s.Pod(running).Name, cluster.NodeName), table)

	code, text := s.RunToEnd(harness.Config{}, "jobs", "--json")
	require.Zero(t, code)
	type row struct {
		ID         int64
		Stage, Pod string
	}
	var rows []row
	require.NoError(t, json.Unmarshal([]byte(text), &rows))
	assert.ElementsMatch(t, []row{{running.ID, "step_script", s.Pod(running).Name}, {waiting.ID, "waiting", ""}}, rows)
}
