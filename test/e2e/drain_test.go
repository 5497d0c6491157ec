//go:build e2e && linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

// It runs alone, as the drain finds the jobs of its token in all namespaces, and other tests have the same token.
func TestDrainWaitsForEveryReplicaAndNamespace(t *testing.T) {
	s := harness.New(t, harness.Options{})
	config := harness.Config{Kubernetes: `namespace_overwrite_allowed = "team-.*"`}
	gate, open := s.Gate()
	first := s.Start(config)
	elsewhere := s.Queue(gitlab.JobSpec{
		Script:    []string{gitlab.Mark("start"), gate},
		Variables: job.Variables{{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: s.TeamNamespace()}},
	}).Reached(t, "start")

	code, output := s.RunToEnd(config, "drain", "--timeout=1s")
	require.Equal(t, 1, code, output)
	assert.Regexp(t, fmt.Sprintf(`(?s)%d .* step_script .*stays drained`, elsewhere.ID), output)

	drain := s.Launch(s.Command(s.TOML(config), "drain"))
	first.AwaitLog("Drained")
	s.Start(config).AwaitLog("Drained")
	late := s.Script("true")
	open()
	assert.Zero(t, drain.Wait())
	assert.Equal(t, "success", elsewhere.Outcome())
	assert.Equal(t, "pending", late.Status())

	code, output = s.RunToEnd(config, "drain", "--resume")
	require.Zero(t, code, output)
	assert.Equal(t, "success", late.Wait(t).Outcome())
	s.AwaitClean()
}
