//go:build controlplane && linux

package acceptance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	jobByLabel      = labelled("job.runner.gitlab.com/pod", "runner-abc")
	jobByAnnotation = annotated("job.runner.gitlab.com/id", "7")
)

func TestPodsOnTheirWayOutAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	onNode := func(node *corev1.Node) option { return func(p *corev1.PodTemplateSpec) { p.Spec.NodeName = node.Name } }
	draining, working := s.node(true), s.node(false)
	for _, where := range []option{in(s.name), inPlatform} {
		editStatus(t, s.pod("evicted", where), func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "Evicted" })
		editStatus(t, s.pod("disrupted", where), func(pod *corev1.Pod) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
				LastTransitionTime: metav1.NewTime(time.Now().Add(time.Hour)), // Or it is soon cleared as stale.
			})
		})
		// No kubelet confirms the deletion, so the pod stays terminating.
		require.NoError(t, admin.Delete(t.Context(), s.pod("terminating", where, onNode(working))))
		s.pod("draining", where, onNode(draining))
		s.deployment("drained", 1, where, onNode(draining))
	}

	s.upgrade("--stall-deadline=1ms")
	s.holds(ready)
	s.assertStates("Ready")
	s.assertUntouched()
	assert.Equal(t, "400ms", s.passes()[0].Next, "outdated pods remain, so the next pass comes after the cap")
}

func TestWarmPodsAreLeftAloneAndAreNoJobs(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	warm := s.pod("warm", labelled("podrunner.dev/warm", "true"))
	runner := s.deployment("runner", 1, labelled("app.kubernetes.io/name", "podrunner"))

	s.upgrade()
	s.awaitProxies(newImage, runner)
	s.assertStates("Processing", "Ready")
	s.awaitProxies(oldImage, warm)
}

func TestCIJobsAndTheirRunnerAreSpared(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	jobs := []*corev1.Pod{s.pod("job", jobByLabel), s.pod("platform-job", inPlatform, jobByAnnotation)}
	runner := s.deployment("runner", 1, labelled("app.kubernetes.io/name", "podrunner"))
	// One of this Deployment's two pods runs a job, so rolling it for the other would end that job.
	shared := s.deployment("shared", 2)
	adopted := &s.pods(shared)[0]
	edit(t, adopted, func(pod *corev1.Pod) { pod.Labels["job.runner.gitlab.com/pod"] = "x" })
	eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, 2, reread(t, shared).Status.ReadyReplicas) })

	s.upgrade()
	s.holds(ready)
	s.assertStates("Ready")
	s.assertUntouched()

	edit(t, adopted, func(pod *corev1.Pod) { delete(pod.Labels, "job.runner.gitlab.com/pod") })
	editStatus(t, jobs[0], func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	s.awaitProxies(newImage, shared)
	s.await(ready)
	s.holds(ready)
	assert.Zero(t, s.patches(runner), "one job still runs")

	editStatus(t, jobs[1], func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	s.awaitProxies(newImage, runner)
	assert.NotContains(t, s.states(), "Warning")
	assert.NotContains(t, s.states(), "Error")
}
