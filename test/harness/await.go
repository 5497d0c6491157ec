//go:build linux

package harness

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/gitlab"
)

const (
	// Patience bounds every wait. It is far above any real one, so that a busy machine fails no test.
	Patience = 3 * time.Minute
	interval = 100 * time.Millisecond
)

// Await polls until the condition holds, or stops the test and names what it waited for.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !poll(condition) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

func poll(condition func() bool) bool {
	for end := time.Now().Add(Patience); !condition(); time.Sleep(interval) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

// Printed checks that the job's log has each of these whole lines.
func Printed(t testing.TB, job *gitlab.Job, lines ...string) {
	t.Helper()
	assert.Subset(t, job.Lines(), lines, "the log of job %d", job.ID)
}

// AwaitLog waits until the job's log holds text.
func (s *Env) AwaitLog(job *gitlab.Job, text string) {
	s.t.Helper()
	Await(s.t, fmt.Sprintf("job %d to print %q", job.ID, text), func() bool { return strings.Contains(job.Log(), text) })
}

// Pods lists the namespace's pods.
func (s *Env) Pods() []corev1.Pod {
	s.t.Helper()
	pods, err := s.Client.CoreV1().Pods(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return pods.Items
}

// Pod waits for the job's pod.
func (s *Env) Pod(job *gitlab.Job) *corev1.Pod {
	s.t.Helper()
	return s.AwaitPod(job, "to exist", func(*corev1.Pod) bool { return true })
}

// AwaitPod waits until the job has a pod of which the condition holds.
func (s *Env) AwaitPod(job *gitlab.Job, what string, condition func(*corev1.Pod) bool) (found *corev1.Pod) {
	s.t.Helper()
	Await(s.t, fmt.Sprintf("the pod of job %d %s", job.ID, what), func() bool {
		for _, pod := range s.Pods() {
			// GitLab Runner sets this annotation too, so it can be tested as a peer.
			if pod.Annotations["job.runner.gitlab.com/id"] == strconv.FormatInt(job.ID, 10) && condition(&pod) {
				found = &pod
			}
		}
		return found != nil
	})
	return found
}

// Leftovers names the namespace's objects of the kinds that jobs make, as "pods/NAME".
// Leases are not among them: they belong to runners.
func (s *Env) Leftovers() (names []string) {
	s.t.Helper()
	ctx, all, core := s.t.Context(), metav1.ListOptions{}, s.Client.CoreV1()
	secrets, err1 := core.Secrets(s.Namespace).List(ctx, all)
	services, err2 := core.Services(s.Namespace).List(ctx, all)
	budgets, err3 := s.Client.PolicyV1().PodDisruptionBudgets(s.Namespace).List(ctx, all)
	require.NoError(s.t, errors.Join(err1, err2, err3))
	for _, pod := range s.Pods() {
		names = append(names, "pods/"+pod.Name)
	}
	for _, secret := range secrets.Items {
		names = append(names, "secrets/"+secret.Name)
	}
	for _, service := range services.Items {
		names = append(names, "services/"+service.Name)
	}
	for _, budget := range budgets.Items {
		names = append(names, "poddisruptionbudgets/"+budget.Name)
	}
	return names
}

// AwaitClean waits until there are no Leftovers but the test's own, which it names.
func (s *Env) AwaitClean(own ...string) {
	s.t.Helper()
	var left []string
	clean := poll(func() bool {
		left = slices.DeleteFunc(s.Leftovers(), func(name string) bool { return slices.Contains(own, name) })
		return len(left) == 0
	})
	if !clean {
		s.t.Fatalf("still there after %v: %v", Patience, left)
	}
}

// AwaitEmpty waits until another namespace has no pod and no Secret.
func (s *Env) AwaitEmpty(namespace string) {
	s.t.Helper()
	Await(s.t, "the namespace "+namespace+" to be empty", func() bool {
		pods, err1 := s.Client.CoreV1().Pods(namespace).List(s.t.Context(), metav1.ListOptions{})
		secrets, err2 := s.Client.CoreV1().Secrets(namespace).List(s.t.Context(), metav1.ListOptions{})
		return errors.Join(err1, err2) == nil && len(pods.Items)+len(secrets.Items) == 0
	})
}
