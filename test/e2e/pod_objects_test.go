//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestPodPullsWithCredentialsAndFallsBack(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: `pull_policy = ["never", "always"]`})
	// No node has these images, so `never` fails and `always` needs a login.
	queue := func(password string, variables ...job.Variable) *gitlab.Job {
		image, err := images.Derive(t.Context(), images.Alpine, images.Additions{Files: map[string][]byte{"/unique": []byte(rand.Text())}})
		require.NoError(t, err)
		return s.Queue(gitlab.JobSpec{Script: []string{gitlab.Mark("start")}, Image: images.Private(image), Variables: variables, Edit: func(p *job.Payload) {
			p.Credentials = []job.Credential{{Type: "registry", URL: images.Host, Username: images.User, Password: password}}
		}})
	}
	authConfig := fmt.Sprintf(`{"auths": {"https://%s/v2/": {"username": %q, "password": %q}}}`, images.Host, images.User, images.Password)

	fromGitLab := queue(images.Password)
	fromVariable := queue("outranked", job.Variable{Key: "DOCKER_AUTH_CONFIG", Value: authConfig})
	refused := queue("mistaken")

	for _, j := range []*gitlab.Job{fromGitLab, fromVariable} {
		assert.Equal(t, "success", j.Wait(t).Outcome())
		assert.Equal(t, []string{"start"}, j.Marks())
	}
	assert.Equal(t, "runner_configuration_error", refused.Wait(t).Outcome())
	s.AwaitClean()
}

func TestPodInANamespaceOfItsOwn(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	require.NoError(t, s.Account.GrantEverywhere(t.Context(), append(harness.SmallestRole(), harness.Rule("", "namespaces", "create delete"))...))
	s.Start(harness.Config{Kubernetes: "namespace_per_job = true"})

	j := s.Script(`echo "in $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)"`).Wait(t)

	name := fmt.Sprint("ci-job-", j.ID)
	harness.Printed(t, j, "in "+name)
	harness.Await(t, "the job's namespace to go", func() bool {
		_, err := s.Client.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func TestPodDisruptionBudgetRefusesEviction(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Grant(append(harness.SmallestRole(), harness.Rule("policy", "poddisruptionbudgets", "create get"))...)
	s.Start(harness.Config{Kubernetes: "pod_disruption_budget = true"})
	j := s.Script(gitlab.Mark("start"), "sleep 600").Reached(t, "start")
	pod, policy := s.Pod(j), s.Client.PolicyV1()

	harness.Await(t, "the budget to count the pod", func() bool {
		budget, err := policy.PodDisruptionBudgets(s.Namespace).Get(t.Context(), pod.Name+"-pdb", metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == 1
	})
	err := policy.Evictions(s.Namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}})

	assert.True(t, apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause), "got %v", err)
	j.Cancel()
	j.Wait(t)
	s.AwaitClean()
}
