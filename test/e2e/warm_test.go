//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const warmPodReady = "A warm pod is ready"

func configWithPool(kubernetes, pool string) harness.Config {
	return harness.Config{
		Global:     harness.Listen + "\nlog_level = \"debug\"",
		Kubernetes: kubernetes + "\n[runners.kubernetes.warm_pool]\nsize = 1\n" + pool,
	}
}

func awaitWarmPods(t *testing.T, runner *harness.Runner, ever int) {
	t.Helper()
	harness.Await(t, fmt.Sprint(ever, " warm pods"), func() bool { return strings.Count(runner.Log(), warmPodReady) >= ever })
}

func TestWarmPodServesOneFittingJob(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		config := configWithPool(`memory_limit_overwrite_max_allowed = "1Gi"`+"\n"+`pod_labels = {job = "$CI_JOB_ID"}`,
			fmt.Sprintf("images = [%q]", images.Bash))
		runner := s.Start(config)
		awaitWarmPods(t, runner, 2)
		idle := s.Pods()
		isWarm := func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(idle, func(warm corev1.Pod) bool { return warm.UID == pod.UID })
		}

		gate, finish := s.Gate()
		bigger := harness.Counter(gate)
		bigger.Variables = append(bigger.Variables, job.Variable{Key: "KUBERNETES_MEMORY_LIMIT", Value: "512Mi"})
		cold := s.Queue(bigger)
		assert.False(t, isWarm(s.Pod(cold)))
		assert.Contains(t, runner.Log(), "The job gets no warm pod: its variables")

		spec := harness.Counter(gate)
		spec.Image, spec.Timeout, spec.Checkout = images.Bash, 100*time.Second, true
		warm := s.Queue(spec).Reached(t, "half")
		pod := s.Pod(warm)
		assert.True(t, isWarm(pod))
		assert.Equal(t, fmt.Sprint(warm.ID), pod.Labels["job"])
		age := warm.Time(gitlab.Taken).Sub(pod.CreationTimestamp.Time)
		assert.InDelta(t, age.Seconds()+101, *pod.Spec.ActiveDeadlineSeconds, 3)
		assert.EqualValues(t, 1, runner.Metric("podrunner_warm_pool_claims_total", `result="hit"`))

		// The job outlives its runner, and the idle pods do not.
		awaitWarmPods(t, runner, 3)
		runner.Kill()
		finish()
		s.Start(harness.Config{})
		harness.CountedOnce(t, warm)
		harness.CountedOnce(t, cold)
		s.AwaitClean()
	})
}

func TestWarmPodsAreRenewed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	runner := s.Start(configWithPool("", `max_age = "2s"`))
	awaitWarmPods(t, runner, 2)

	require.NoError(t, os.WriteFile(runner.ConfigFile, []byte(s.TOML(configWithPool(`pod_labels = {edit = "yes"}`, ""))), 0o600))
	runner.Signal(syscall.SIGHUP)
	harness.Await(t, "only a pod of the new config", func() bool {
		pods := s.Pods()
		return len(pods) == 1 && pods[0].Labels["edit"] == "yes"
	})
	runner.Signal(syscall.SIGTERM)
	runner.Wait()
	s.AwaitClean()
}

func TestWarmPodGivesWayToQuota(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.LimitPods("2")
	// Each replica keeps one pod, and two jobs at once need the room of both.
	awaitWarmPods(t, s.Start(configWithPool("", "")), 1)
	awaitWarmPods(t, s.Start(configWithPool("", "")), 1)
	gate, finish := s.Gate()
	other := harness.Counter(gate)
	other.Image = images.Bash
	first := s.Queue(other).Reached(t, "half")
	second := s.Queue(other).Reached(t, "half")
	finish()
	harness.CountedOnce(t, first)
	harness.CountedOnce(t, second)
}

func TestWarmPodEndsWithoutItsRunner(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	runner := s.Start(configWithPool("", ""))
	awaitWarmPods(t, runner, 1)
	runner.Kill()
	harness.Await(t, "the pod to end", func() bool { return s.Pods()[0].Status.Phase == corev1.PodSucceeded })
}
