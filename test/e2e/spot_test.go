//go:build e2e && linux

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestAnEvictedJobSavesItsFilesOrRunsAgain(t *testing.T) {
	t.Parallel()
	for name, consents := range map[string]string{"saves": "false", "runs again": "true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{})
			config := harness.Config{Kubernetes: `pod_termination_grace_period_seconds = 600
[runners.kubernetes.rerun]
max = 1
node_selector = { "kubernetes.io/os" = "linux" }`}
			runner := s.Start(config)
			gate, open := s.Gate()
			j := s.Queue(gitlab.JobSpec{
				Script:      []string{"hostname | tee state", gitlab.Mark("start"), gate},
				AfterScript: []string{"echo after"},
				Variables:   job.Variables{{Key: "PODRUNNER_RERUN", Value: consents}},
				Edit: func(p *job.Payload) {
					p.Artifacts = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"state"}, When: "always"}}
				},
			}).Reached(t, "start")
			first := s.Pod(j)
			require.NoError(t, s.Client.CoreV1().Pods(s.Namespace).EvictV1(t.Context(), &policyv1.Eviction{
				ObjectMeta: metav1.ObjectMeta{Name: first.Name}, DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: new(int64(20))},
			}))

			if consents == "false" {
				assert.Equal(t, string(job.SystemFailure), j.Wait(t).Outcome())
				harness.Printed(t, j, "after")
				assert.Contains(t, string(j.Artifact("archive").Data), "state")
				return
			}
			second := s.AwaitPod(j, "that is new", func(p *corev1.Pod) bool { return p.Name != first.Name })
			assert.Equal(t, "linux", second.Spec.NodeSelector["kubernetes.io/os"])
			assert.Less(t, *second.Spec.ActiveDeadlineSeconds, *first.Spec.ActiveDeadlineSeconds)
			assert.Nil(t, j.Artifact("archive").Data)
			s.AwaitLog(j, "\n"+second.Name+"\n")
			runner.Kill()
			s.Start(config)
			open()
			assert.Equal(t, "success", j.Wait(t).Outcome())
			harness.Printed(t, j, first.Name, second.Name)
			assert.NotNil(t, j.Artifact("archive").Data)
			assert.Equal(t, 2, strings.Count(j.Log(), "\nafter\n"))
			assert.NotContains(t, j.Log(), "Job failed")
			s.AwaitClean()
		})
	}
}
