//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

const deadlineFlag = "FF_USE_POD_ACTIVE_DEADLINE_SECONDS"

// exampleConfig is the example's config.toml, pointed at the Env and with more edits in pairs.
func exampleConfig(t *testing.T, s *harness.Env, edits ...string) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "examples/deadline/config.toml"))
	require.NoError(t, err)
	namespace := fmt.Sprintf(" namespace = %q", s.Namespace)
	if s.HelperImage != "" {
		namespace += fmt.Sprintf("\nhelper_image = %q", s.HelperImage)
	}
	edits = append(edits, "https://gitlab.example.com/", s.GitLab.URL, "glrt-replace-with-your-token", gitlab.RunnerToken, ` namespace = ""`, namespace)
	for pair := range slices.Chunk(edits, 2) {
		require.Contains(t, string(text), pair[0])
	}
	return strings.NewReplacer(edits...).Replace(string(text))
}

// sleepingJob is the example's job, with another timeout.
func sleepingJob(timeout time.Duration) gitlab.JobSpec {
	return gitlab.JobSpec{
		Script: []string{gitlab.Mark("start"), "sleep 6000s"}, AfterScript: []string{`echo "$CI_JOB_STATUS"`},
		Variables: job.Variables{{Key: deadlineFlag, Value: "true", Public: true}}, Timeout: timeout,
	}
}

// podDeadline is 0 if the field is absent. The API server accepts no such value.
func podDeadline(pod *corev1.Pod) int64 {
	if pod.Spec.ActiveDeadlineSeconds == nil {
		return 0
	}
	return *pod.Spec.ActiveDeadlineSeconds
}

func TestDeadlineExamplePassesThenTimesOut(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		runner := s.Launch(s.Command(exampleConfig(t, s), "run"))

		passing := s.Queue(gitlab.JobSpec{
			Checkout:    true,
			Script:      []string{"cat README", "touch new", `echo "user $(id -u):$(id -g) in ${BASH_VERSION:-sh}"`, "grep -o alpine-service /etc/hosts"},
			AfterScript: []string{`echo "after $CI_JOB_STATUS"`},
		}).Wait(t)
		assert.Equal(t, "success", passing.Outcome())
		harness.Printed(t, passing, "first", "user 100:100 in sh", "alpine-service", "after success")
		assert.NotRegexp(t, "WARNING|ERROR|FATAL", runner.Log())

		const timeout = 15 * time.Second
		sleeper := s.Queue(sleepingJob(timeout))
		assert.EqualValues(t, 16, podDeadline(s.Pod(sleeper)))
		assert.Equal(t, "job_execution_timeout", sleeper.Wait(t).Outcome())
		assert.GreaterOrEqual(t, sleeper.Time(gitlab.Ended).Sub(sleeper.Time(gitlab.Taken)), timeout)
		s.AwaitClean()
	})
}

func TestDeadlineHoldsWithoutTheRunner(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		runner := s.Launch(s.Command(exampleConfig(t, s), "run"))
		sleeper := s.Queue(sleepingJob(30*time.Second)).Reached(t, "start")
		runner.Kill()

		pod := s.AwaitPod(sleeper, "to end", func(pod *corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		})
		assert.Equal(t, "DeadlineExceeded", pod.Status.Reason)
		assert.EqualValues(t, 31, podDeadline(pod))
	})
}

func TestDeadlineFlagPrecedence(t *testing.T) {
	t.Parallel()
	environmentOff := `environment = ["` + deadlineFlag + `=false"]`
	for name, test := range map[string]struct {
		runner, variable string
		deadline         int64
		source           string
	}{
		"on by default":              {deadline: 3601, source: "default"},
		"off by environment":         {runner: environmentOff, source: "environment"},
		"variable beats environment": {runner: environmentOff, variable: "true", deadline: 3601, source: "variable"},
		"off by variable":            {variable: "false", source: "variable"},
		"table beats variable":       {runner: "[runners.feature_flags]\n" + deadlineFlag + " = true", variable: "false", deadline: 3601, source: "feature_flags"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
			s.Start(harness.Config{Runner: test.runner})
			spec := gitlab.JobSpec{Script: []string{"sleep 6000"}, Timeout: time.Hour}
			if test.variable != "" {
				spec.Variables = job.Variables{{Key: deadlineFlag, Value: test.variable, Public: true}}
			}
			sleeper := s.Queue(spec)
			assert.Equal(t, test.deadline, podDeadline(s.Pod(sleeper)))

			s.AwaitLog(sleeper, "$ sleep 6000")
			said := slices.DeleteFunc(sleeper.Lines(), func(line string) bool { return !strings.Contains(line, deadlineFlag) })
			assert.Contains(t, strings.Join(said, "\n"), test.source)
			if test.deadline != 0 {
				assert.Contains(t, strings.Join(said, "\n"), "3601")
			}
		})
	}
}

func TestDeadlineExampleFilesUnderExec(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	cmd := s.Command(exampleConfig(t, s), "exec", "--config", "config.toml")
	pipeline, err := os.ReadFile(filepath.Join(harness.Root(t), "examples/deadline/.gitlab-ci.yml"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, ".gitlab-ci.yml"), pipeline, 0o600))
	s.Launch(cmd)

	harness.Await(t, "the job's pod", func() bool { return len(s.Pods()) > 0 })
	assert.EqualValues(t, 61, podDeadline(&s.Pods()[0]))
}

// A kubeconfig serves every other test, and the pod's own account serves the chart's.
func TestCredentialsInTheConfig(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	cmd := s.Command(exampleConfig(t, s, ` host = ""`, fmt.Sprintf(" host = %q\nca_file = %q\nbearer_token = %q",
		s.Account.Config.Host, s.Cluster.CAFile, s.Account.Config.BearerToken)), "run")
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool { return strings.HasPrefix(variable, "KUBECONFIG=") })
	runner := s.Launch(cmd)

	assert.Equal(t, "success", s.Script("true").Wait(t).Outcome())
	assert.NotContains(t, runner.Log(), s.Account.Config.BearerToken)
}

// Not parallel: linking takes every core, which would starve the tests that run pods.
func TestInstalledRunners(t *testing.T) {
	install := func(t *testing.T, environment string, command ...string) {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir, cmd.Env = harness.Root(t), append(os.Environ(), "CGO_ENABLED=0", environment)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}

	t.Run("make install", func(t *testing.T) {
		prefix := t.TempDir()
		install(t, "MAKEFLAGS=", "make", "install", "PREFIX="+prefix)
		s := harness.New(t, harness.Options{Binary: filepath.Join(prefix, "bin/gitlab-runner")})
		s.Start(harness.Config{})
		assert.Equal(t, "success", s.Script("true").Wait(t).Outcome())
	})

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		install(t, "GOBIN="+bin, "go", "install", ".", "./cmd/podrunner-helper")
		s := harness.New(t, harness.Options{Binary: filepath.Join(bin, "gitlab-runner")})
		runner := s.Start(harness.Config{})
		assert.Equal(t, "success", s.Script("true").Wait(t).Outcome())
		s.AwaitClean()
		runner.Kill()

		require.NoError(t, os.Remove(filepath.Join(bin, "podrunner-helper")))
		waiting := s.Script("true")
		s.Start(harness.Config{}).AwaitLog("podrunner-helper")
		assert.Equal(t, "pending", waiting.Status())
	})
}
