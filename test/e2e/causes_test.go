//go:build e2e && linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestCausesOfFailure(t *testing.T) {
	t.Parallel()
	sleeper := gitlab.JobSpec{Script: []string{gitlab.Mark("start"), "sleep 600"}}
	// disrupt does what the scheduler and the API server do: say why, then delete.
	disrupt := func(reason string, grace int64) func(*testing.T, *harness.Env, *gitlab.Job) {
		return func(t *testing.T, s *harness.Env, j *gitlab.Job) {
			pods, name := s.Client.CoreV1().Pods(s.Namespace), s.Pod(j.Reached(t, "start")).Name
			if reason != "" {
				// Without a time, the disruption controller would withdraw the condition as stale.
				patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"DisruptionTarget","status":"True","reason":%q,"lastTransitionTime":%q}]}}`,
					reason, time.Now().UTC().Format(time.RFC3339))
				_, err := pods.Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
				require.NoError(t, err)
			}
			require.NoError(t, pods.Delete(t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: &grace}))
		}
	}
	for name, c := range map[string]struct {
		kubernetes string
		spec       gitlab.JobSpec
		then       func(*testing.T, *harness.Env, *gitlab.Job)
		outcome    string
		words      []string
	}{
		"out of memory": {
			kubernetes: `memory_limit = "48Mi"`,
			spec:       gitlab.JobSpec{Script: []string{"head -c 500000000 /dev/zero | tail -n 1"}},
			outcome:    "script_failure", words: []string{"build container ran out of memory", "48Mi", "memory_limit"},
		},
		"missing image": {
			spec:    gitlab.JobSpec{Script: []string{"true"}, Image: images.Missing},
			outcome: "runner_configuration_error", words: []string{images.Missing, "does not exist"},
		},
		"denied pull": {
			spec:    gitlab.JobSpec{Script: []string{"true"}, Image: images.Private(images.Alpine), Edit: func(p *job.Payload) { p.Credentials = nil }},
			outcome: "runner_configuration_error", words: []string{"denied", "image_pull_secrets"},
		},
		"no shell": {
			spec:    gitlab.JobSpec{Script: []string{"true"}, Image: images.NoShell},
			outcome: "runner_configuration_error", words: []string{images.NoShell + " has no shell"},
		},
		"unschedulable": {
			kubernetes: "cpu_request = \"1000\"\npoll_timeout = 8", spec: sleeper,
			outcome: "runner_system_failure", words: []string{"poll_timeout", "Insufficient cpu"},
		},
		"dead service": {
			spec: gitlab.JobSpec{
				Script:    []string{"sleep 3", "false"},
				Variables: job.Variables{{Key: "PASSWORD", Value: "hunter2hunter2", Masked: true}},
				Edit: func(p *job.Payload) {
					p.Services = []job.Image{{
						Name: images.Alpine, Alias: "db", Entrypoint: []string{"sh", "-c", `echo "bad password $WORD"; exit 3`},
						Variables: job.Variables{{Key: "WORD", Value: "$PASSWORD"}},
					}}
				},
			},
			outcome: "script_failure", words: []string{"The service db", "exit code 3", "[service:db] bad password [MASKED]"},
		},
		"dead service with a port": {
			spec: gitlab.JobSpec{Script: []string{"true"}, Edit: func(p *job.Payload) {
				p.Services = []job.Image{{
					Name: images.Alpine, Alias: "db", Entrypoint: []string{"false"},
					Variables: job.Variables{{Key: "HEALTHCHECK_TCP_PORT", Value: "5432"}},
				}}
			}},
			outcome: "script_failure", words: []string{"the service db ended before its HEALTHCHECK_TCP_PORT was open"},
		},
		"refused right": {
			kubernetes: `namespace_overwrite_allowed = ".*"`,
			spec:       gitlab.JobSpec{Script: []string{"true"}, Variables: job.Variables{{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: "default"}}},
			outcome:    "runner_system_failure", words: []string{`cannot create resource "secrets"`},
		},
		"deleted":   {spec: sleeper, then: disrupt("", 0), outcome: "runner_system_failure", words: []string{"pod was deleted"}},
		"preempted": {spec: sleeper, then: disrupt("PreemptionByScheduler", 2), outcome: "runner_system_failure", words: []string{"preempted"}},
		"node lost": {spec: sleeper, then: disrupt("DeletionByPodGC", 0), outcome: "runner_system_failure", words: []string{"node " + cluster.NodeName + " was lost"}},
		"drained": {
			kubernetes: "pod_termination_grace_period_seconds = 2", spec: sleeper,
			then: func(t *testing.T, s *harness.Env, j *gitlab.Job) {
				s.Evict(s.Pod(j.Reached(t, "start")))
			},
			outcome: "runner_system_failure", words: []string{"evicted, as in a drain"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
			s.Start(harness.Config{Kubernetes: c.kubernetes})
			j := s.Queue(c.spec)
			if c.then != nil {
				c.then(t, s, j)
			}
			assert.Equal(t, c.outcome, j.Wait(t).Outcome())
			for _, words := range c.words {
				assert.Contains(t, j.Log(), words)
			}
			assert.LessOrEqual(t, len(j.Marks()), 1, "runs of the script")
			s.AwaitClean()
		})
	}
}

func TestMissingRightTakesNoJobUntilGranted(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Grant(harness.Rule("", "pods secrets", "create get delete"))
	j := s.Queue(harness.Counter())
	runner := s.Start(harness.Config{})
	runner.AwaitLog("may not create pods/exec")
	assert.Equal(t, "pending", j.Status())

	// The least that any job needs: no list, watch, patch or update, and no WebSocket.
	s.Grant(harness.Rule("", "pods secrets", "create get delete"), harness.Rule("", "pods/exec", "create"))
	harness.CountedOnce(t, j)
	s.AwaitClean()
}
