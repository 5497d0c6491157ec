//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const takenOver = "Job taken over"

func TestAdoptionInEveryStage(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		first := s.Start(harness.Config{})
		whileRunning, finish := s.Gate()
		whileAlone, finishAlone := s.Gate()
		running := s.Queue(harness.Counter(whileRunning)).Reached(t, "half")
		ended := s.Queue(harness.Counter(whileAlone)).Reached(t, "half")
		canceled := s.Queue(gitlab.JobSpec{
			Script: []string{gitlab.Mark("start"), "sleep 600"}, AfterScript: []string{`echo "after $CI_JOB_STATUS"`},
		}).Reached(t, "start")
		slow := harness.Counter()
		slow.Image = images.Slow(images.Alpine, 8*time.Second)
		pending := s.Queue(slow)
		s.Pod(pending)
		first.Kill()
		canceled.Cancel()
		finishAlone()
		ended.Reached(t, "end")

		// The token is rotated, and GitLab has another job by now.
		const rotated = "glrt-rotated-runner-token"
		s.GitLab.SetToken(1, rotated)
		late := s.Script("true")
		s.Start(harness.Config{Concurrent: 1, Token: rotated})
		harness.CountedOnce(t, ended)
		harness.CountedOnce(t, pending)
		harness.Printed(t, canceled.Wait(t), "after canceled")
		assert.Equal(t, "pending", late.Status(), "adopted jobs count against concurrent")
		finish()
		harness.CountedOnce(t, running)
		assert.Equal(t, "success", late.Wait(t).Outcome())
		s.AwaitClean()
	})
}

// The runner dies as each of a job's writes to the API server is answered, in turn.
func TestAdoptionAfterACrashBetweenAnyTwoCalls(t *testing.T) {
	t.Parallel()
	calls := []string{
		"POST secrets", "PUT secrets", "POST namespaces", "POST pods", "POST poddisruptionbudgets", "PUT secrets again", "DELETE pods", "DELETE secrets",
	}
	for _, call := range calls {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
			ownNamespace := call == "POST namespaces" || call == "DELETE pods"
			require.NoError(t, s.Account.GrantEverywhere(t.Context(), append(harness.SmallestRole(),
				harness.Rule("", "namespaces", "create delete"), harness.Rule("policy", "poddisruptionbudgets", "create"))...))
			config := harness.Config{
				Runner:     `environment = ["FF_USE_POD_ACTIVE_DEADLINE_SECONDS=false"]`,
				Kubernetes: fmt.Sprintf("pod_disruption_budget = true\nnamespace_per_job = %t\n", ownNamespace),
			}
			proxy, doomed := s.Proxy(), config
			doomed.Kubernetes += proxy.TOML()
			runner := s.Start(doomed)
			words := strings.Fields(call)
			method, resource := words[0], words[1]
			var seen atomic.Int32
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				parts := strings.Split(r.URL.Path, "/")
				matches := r.Method == method && (parts[len(parts)-1] == resource || method != http.MethodPost && parts[len(parts)-2] == resource)
				if matches && int(seen.Add(1)) == len(words)-1 {
					server.ServeHTTP(httptest.NewRecorder(), r)
					runner.Kill()
					return
				}
				server.ServeHTTP(w, r)
			})
			job := s.Queue(harness.Counter())
			runner.Wait()

			s.Start(config)
			harness.CountedOnce(t, job)
			s.AwaitClean()
			harness.Await(t, "the job's namespace to go", func() bool {
				namespace, err := s.Client.CoreV1().Namespaces().Get(t.Context(), fmt.Sprint("ci-job-", job.ID), metav1.GetOptions{})
				return apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil
			})
		})
	}
}

func TestAdoptionFromAReplicaThatComesBack(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"frozen", "partitioned"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{})
			proxy := s.Proxy()
			first := s.Start(harness.Config{Global: `log_level = "debug"`, Kubernetes: proxy.TOML()})
			gate, finish := s.Gate()
			running := s.Queue(harness.Counter(gate)).Reached(t, "half")
			// This one has no helper to fence the first runner off.
			stuck := harness.Counter()
			stuck.Image = images.RateLimited(images.Alpine, time.Hour)
			waiting := s.Queue(stuck)
			s.Pod(waiting)

			if fault == "frozen" {
				first.Signal(syscall.SIGSTOP)
			} else {
				proxy.Partition()
			}
			second := s.Start(harness.Config{})
			harness.Await(t, "both jobs to be taken over", func() bool { return strings.Count(second.Log(), takenOver) == 2 })
			s.AwaitLog(running, "taken this job over")
			first.Signal(syscall.SIGCONT)
			proxy.Intercept(nil)
			harness.Await(t, "the first runner to let go", func() bool { return strings.Count(first.Log(), "Another runner has the job now") == 2 })

			assert.Len(t, s.Pods(), 2)
			assert.Equal(t, "running", waiting.Status())
			finish()
			harness.CountedOnce(t, running)
			waiting.Cancel()
			assert.Equal(t, "canceled", waiting.Wait(t).Outcome())
			s.AwaitClean()
			assert.False(t, first.Exited())
		})
	}
}

func TestAdoptionLeavesOthersAlone(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	stranger := s.GitLab.AddRunner()
	gate, finish := s.Gate()
	other := s.Start(harness.Config{Token: stranger.Token})
	spec := harness.Counter(gate)
	spec.RunnerID = stranger.ID
	theirs := s.Queue(spec).Reached(t, "half")
	other.Kill()
	// GitLab Runner's pod: the same labels, less ours.
	twin := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "gitlab-runner", Labels: s.Pod(theirs).Labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "build", Image: images.Pause}}},
	}
	for key := range twin.Labels {
		if strings.HasPrefix(key, "podrunner.dev/") {
			delete(twin.Labels, key)
		}
	}
	_, err := s.Client.CoreV1().Pods(s.Namespace).Create(t.Context(), twin, metav1.CreateOptions{})
	require.NoError(t, err)
	before := s.Leftovers()

	// A takeover of our own job proves that a whole sweep has run.
	first := s.Start(harness.Config{})
	ours := s.Queue(harness.Counter(gate)).Reached(t, "half")
	first.Kill()
	second := s.Start(harness.Config{})
	second.AwaitLog(takenOver)
	finish()
	harness.CountedOnce(t, ours)
	s.AwaitClean(before...)
	assert.ElementsMatch(t, before, s.Leftovers())
	assert.Equal(t, "running", theirs.Status())
}

func TestAdoptionOfAPodThatEndedAlone(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	first := s.Start(harness.Config{})
	gate, finish := s.Gate()
	const timeout = 25 * time.Second
	failed := s.Queue(gitlab.JobSpec{Script: []string{gitlab.Mark("start"), gate, "exit 7"}, Timeout: timeout}).Reached(t, "start")
	slept := s.Queue(gitlab.JobSpec{Script: []string{gitlab.Mark("start"), "sleep 6000"}, Timeout: timeout}).Reached(t, "start")
	first.Kill()
	finish()
	for _, job := range []*gitlab.Job{failed, slept} {
		s.AwaitPod(job, "to reach its deadline", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	}

	s.Start(harness.Config{})
	assert.Equal(t, "script_failure", failed.Wait(t).Outcome())
	assert.Equal(t, 7, failed.ExitCode())
	assert.Equal(t, "job_execution_timeout", slept.Wait(t).Outcome())
	s.AwaitClean()
}

// One node holds the runner and its jobs, and is drained.
func TestJobsWhosePodsWentWithTheirRunnerAreReported(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	team := s.TeamNamespace()
	config := harness.Config{Kubernetes: `namespace_overwrite_allowed = "team-.*"`}
	first := s.Start(config)
	sleeper := gitlab.JobSpec{Script: []string{gitlab.Mark("start"), "sleep 600"}}
	atHome := s.Queue(sleeper).Reached(t, "start")
	sleeper.Variables = job.Variables{{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: team}}
	elsewhere := s.Queue(sleeper).Reached(t, "start")

	first.Signal(syscall.SIGTERM)
	first.Wait()
	for _, namespace := range []string{s.Namespace, team} {
		require.NoError(t, s.Client.CoreV1().Pods(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
	}
	s.AwaitEmpty(team) // so the garbage collector has had its turn

	s.Start(config)
	for _, j := range []*gitlab.Job{atHome, elsewhere} {
		assert.Equal(t, "runner_system_failure", j.Wait(t).Outcome())
		assert.Contains(t, j.Log(), "the job's pod was deleted")
		assert.Equal(t, []string{"start"}, j.Marks())
	}
	s.AwaitClean()
}

func TestSignals(t *testing.T) {
	t.Parallel()
	withoutLeases := harness.SmallestRole()
	withoutLeases[4] = harness.Rule("", "configmaps", "get")
	withoutList := harness.Rule("", "pods pods/exec pods/attach secrets", "create get update delete")

	t.Run("SIGTERM hands over", func(t *testing.T) {
		t.Parallel()
		s := harness.New(t, harness.Options{})
		s.Grant(withoutLeases...)
		proxy := s.Proxy()
		first := s.Start(harness.Config{Kubernetes: proxy.TOML()})
		gate, finish := s.Gate()
		running := s.Queue(harness.Counter(gate)).Reached(t, "half")
		// The signal comes while this one is not yet in the cluster.
		var signalled atomic.Bool
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") && !signalled.Swap(true) {
				first.Signal(syscall.SIGTERM)
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			server.ServeHTTP(w, r)
		})
		young := s.Queue(harness.Counter())
		assert.Zero(t, first.Wait())
		assert.Equal(t, "running", running.Status())

		finish()
		s.Start(harness.Config{})
		harness.CountedOnce(t, running)
		harness.CountedOnce(t, young)
		s.AwaitClean() // The heartbeats were Secrets.
	})

	t.Run("SIGTERM as GitLab hands a job out", func(t *testing.T) {
		t.Parallel()
		s := harness.New(t, harness.Options{})
		job := s.Queue(harness.Counter())
		s.GitLab.Inject(gitlab.Fault{Route: gitlab.RequestJob, Delay: 2 * time.Second})
		first := s.Start(harness.Config{})
		job.Reached(t, gitlab.Taken)
		first.Signal(syscall.SIGTERM)
		assert.Zero(t, first.Wait())
		s.Start(harness.Config{})
		harness.CountedOnce(t, job)
	})

	for name, abort := range map[string]struct {
		signal syscall.Signal
		global string
		fewer  bool
	}{
		"SIGINT aborts":                 {signal: syscall.SIGINT},
		"SIGTERM aborts if told to":     {signal: syscall.SIGTERM, global: "abort_on_sigterm = true"},
		"SIGTERM aborts without a list": {signal: syscall.SIGTERM, fewer: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{})
			if abort.fewer {
				s.Grant(withoutList)
			}
			runner := s.Start(harness.Config{Global: abort.global})
			job := s.Script(gitlab.Mark("start"), "sleep 600").Reached(t, "start")
			runner.Signal(abort.signal)
			assert.Equal(t, "runner_interrupted", job.Wait(t).Outcome())
			runner.Wait()
			s.AwaitClean()
			if abort.fewer {
				assert.Equal(t, 1, strings.Count(runner.Log(), "may not list secrets"), "start-up says once what is lost")
				assert.Contains(t, runner.Log(), "may not list pods, watch pods")
			}
		})
	}
}
