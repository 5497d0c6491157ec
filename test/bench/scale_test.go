//go:build e2e && linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

const (
	scaleStep, scaleSteps = 250, 4
	quietSpell            = time.Minute
)

// BenchmarkScale has one runner hold a thousand running jobs, on a real API server and simulated nodes.
func BenchmarkScale(b *testing.B) {
	s := harness.New(b, harness.Options{})
	plane := controlplane.New(b, controlplane.Options{})
	namespace, err := plane.NewNamespace(b.Context(), "scale")
	require.NoError(b, err)
	account, err := plane.NewAccount(b.Context(), namespace, "runner")
	require.NoError(b, err)
	require.NoError(b, account.Grant(b.Context(), harness.SmallestRole()...))
	calls := func() []controlplane.Call {
		all, err := account.Calls()
		require.NoError(b, err)
		return withoutHeartbeats(all)
	}
	nodes := simulateNodes(b, plane.Client, namespace)

	kubeconfig := filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, os.WriteFile(kubeconfig, account.Kubeconfig, 0o600))
	command := s.Command(strings.Replace(s.TOML(harness.Config{Concurrent: scaleStep * scaleSteps}), s.Namespace, namespace, 1), "run")
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig)
	runner := s.Launch(command)

	// With these, a job has as many variables as one of a real GitLab.
	variables := make(job.Variables, 120)
	for i := range variables {
		variables[i] = job.Variable{Key: fmt.Sprint("CI_VARIABLE_", i), Value: fmt.Sprint("https://gitlab.example.com/", i*i*i), Public: true}
	}
	figures := map[string]float64{}
	var jobs []*gitlab.Job
	for range scaleSteps {
		for range scaleStep {
			jobs = append(jobs, s.Queue(gitlab.JobSpec{Script: []string{"true"}, Variables: variables, Timeout: time.Hour}))
		}
		for _, job := range jobs {
			s.AwaitLog(job, simulatedLine)
		}
		time.Sleep(5 * rest)
		figures[fmt.Sprint("MiB@", len(jobs))] = memoryMiB(b, runner, "VmRSS")
	}

	before := len(calls())
	time.Sleep(quietSpell)
	during := calls()[before:]
	assert.Empty(b, during, "calls while jobs merely run")
	figures["quiet-calls"] = float64(len(during))

	nodes.finishJobs()
	awaitSuccess(b, jobs)
	figures["peak-MiB"] = memoryMiB(b, runner, "VmHWM")
	report(b, figures)
	runner.Kill()
}
