//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func oneWorkspace(class, wait, more string) harness.Config {
	return harness.Config{Global: harness.Listen, Kubernetes: fmt.Sprintf("workspaces = {storage_class = %q, size = '1Gi', max = 1, wait = %q}\n%s", class, wait, more)}
}

func TestAWorkspaceServesOnePodAtATime(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	class, _ := s.OfferDisks(1)
	config := oneWorkspace(class, "2m", "pod_security_context.run_as_user = 1000\nhold_on_failure_max = '1h'\ncleanup_grace_period_seconds = 0")
	runner := s.Start(config)
	checkOut := func(hold string, script ...string) *gitlab.Job {
		return s.Queue(gitlab.JobSpec{Checkout: true, Script: script, Variables: job.Variables{{Key: "PODRUNNER_HOLD", Value: hold}}}).Wait(t)
	}

	first := checkOut("", "cat README")
	harness.Printed(t, first, "first")
	harness.Await(t, "a cold job to be counted", func() bool { return runner.Metric("podrunner_workspace_jobs_total", `result="cold"`) == 1 })
	harness.Await(t, "the pod to end", func() bool { pods := s.Pods(); return len(pods) == 0 || pods[0].Status.Phase != corev1.PodRunning })
	runner.Signal(syscall.SIGQUIT)
	runner.Wait()
	_, table := s.RunToEnd(config, "workspaces")
	require.Regexp(t, "group/app +unprotected +1Gi +free ", table, "a runner that stops frees its last job's workspace")
	runner = s.Start(config)
	claim := s.Claims()[0]
	assert.Contains(t, first.Log(), "Using workspace "+claim.Name)

	held := checkOut("10m", "cat README", "false")
	harness.Printed(t, held, "first")
	assert.Contains(t, held.Log(), "Using workspace "+claim.Name)
	runner.AwaitLog("Holding the failed job's pod")
	assert.Equal(t, claim.UID, s.Claims()[0].UID)
	assert.EqualValues(t, 1, runner.Metric("podrunner_workspace_jobs_total", `result="warm"`))
	assert.Positive(t, runner.Metric("podrunner_workspace_saved_bytes_total", ""))

	runner.Kill()
	s.Start(config)
	without := checkOut("", "cat README")
	harness.Printed(t, without, "first")
	assert.Contains(t, without.Log(), "No workspace: all of the runner's workspaces are in use")
	code, output := s.RunToEnd(config, "workspaces", "--remove", "group/app")
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "a job is using it")

	require.NoError(t, s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), s.Pod(held).Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	harness.Await(t, "the claim of a pod that was deleted by force to go", func() bool { return len(s.Claims()) == 0 })
}

func TestAWorkspaceNeverCostsAJob(t *testing.T) {
	t.Parallel()
	t.Run("no volume comes", func(t *testing.T) {
		t.Parallel()
		s := harness.New(t, harness.Options{})
		class, _ := s.OfferDisks(0)
		s.Start(oneWorkspace(class, "3s", ""))
		for _, why := range []string{"it goes on without a workspace, since after 3s", "No workspace: none is free, and the runner makes none until"} {
			j := s.Queue(gitlab.JobSpec{Checkout: true, Script: []string{"cat README"}}).Wait(t)
			harness.Printed(t, j, "first")
			assert.Contains(t, j.Log(), why)
		}
		assert.Empty(t, s.Claims())
	})
	t.Run("the volume is full", func(t *testing.T) {
		t.Parallel()
		s := harness.New(t, harness.Options{})
		class, folders := s.OfferDisks(1)
		require.NoError(t, syscall.Mount("tmpfs", folders[0], "tmpfs", 0, "size=256k"))
		s.GitLab.Commit("app", map[string]string{"README": "first\n", "large": strings.Repeat("a line\n", 100_000)})
		s.Start(oneWorkspace(class, "2m", ""))
		j := s.Queue(gitlab.JobSpec{Checkout: true, Script: []string{"cat README"}}).Wait(t)
		assert.Equal(t, "success", j.Outcome())
		assert.Contains(t, j.Log(), "it goes on without a workspace")
		assert.Equal(t, 1, strings.Count(j.Log(), "\nfirst\n"))
		assert.NotContains(t, j.Log(), "Job failed")
		harness.Await(t, "the claim to go", func() bool { return len(s.Claims()) == 0 })
	})
}
