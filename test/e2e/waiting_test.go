//go:build e2e && linux

package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestWaitingForQuota(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.LimitPods("1")
	runner := s.Start(harness.Config{Global: harness.Listen})
	gate, finish := s.Gate()
	first := s.Queue(harness.Counter(gate)).Reached(t, "half")
	second := s.Queue(harness.Counter())
	s.AwaitLog(second, "Waiting for room in the namespace's quota")
	runner.AwaitLog("quota is full")
	third := s.Script("true")
	assert.EqualValues(t, 1, runner.Metric("podrunner_waits_total", `cause="quota"`))
	assert.Never(t, func() bool { return third.Status() != "pending" }, 3*time.Second, 100*time.Millisecond)

	// A job that has no pod yet is handed over too.
	runner.Kill()
	s.Start(harness.Config{})
	finish()
	harness.CountedOnce(t, first)
	harness.CountedOnce(t, second)
	assert.Equal(t, "success", third.Wait(t).Outcome())
	s.AwaitClean()
}

func TestWaitingForTheAPIServer(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	proxy := s.Proxy()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return
		}
		server.ServeHTTP(w, r)
	})
	webhooks := s.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := webhooks.Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.Namespace},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "down.podrunner.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig:      admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: s.Namespace, Name: "absent"}},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.Start(harness.Config{Kubernetes: proxy.TOML()})

	gate, finish := s.Gate()
	job := s.Queue(harness.Counter(gate))
	s.AwaitLog(job, "which is throttling requests")
	proxy.Intercept(nil)
	s.AwaitLog(job, "Waiting for a failing admission webhook")
	require.NoError(t, webhooks.Delete(t.Context(), s.Namespace, metav1.DeleteOptions{}))

	s.AwaitLog(job, "tick 20")
	proxy.FreezeStreams()
	finish()
	harness.CountedOnce(t, job)
	s.AwaitClean()
}

func TestWaitingForARegistry(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	spec := harness.Counter()
	spec.Image = images.RateLimited(images.Alpine, 5*time.Second)
	job := s.Queue(spec)
	harness.CountedOnce(t, job)
	assert.Contains(t, job.Log(), "which has a rate limit")
}

func TestWaitingForANode(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	s.Start(harness.Config{Kubernetes: `node_selector = {"` + s.Namespace + `" = "here"}`})
	job := s.Queue(harness.Counter())
	s.AwaitLog(job, "didn't match Pod's node affinity/selector")

	// A pod that was never bound has run nothing.
	first := s.Pod(job)
	s.Evict(first)
	s.AwaitPod(job, "to be replaced", func(pod *corev1.Pod) bool { return pod.Name != first.Name })

	label := func(ctx context.Context, value string) {
		_, err := s.Client.CoreV1().Nodes().Patch(ctx, cluster.NodeName, types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"`+s.Namespace+`":`+value+`}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	label(t.Context(), `"here"`)
	t.Cleanup(func() { label(context.Background(), "null") })
	harness.CountedOnce(t, job)
	assert.Contains(t, job.Log(), "No script of the job has begun, so it moves to pod")
	s.AwaitClean()
}

func TestWaitingPodIsReplacedAndARunningOneIsNot(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: "pod_termination_grace_period_seconds = 120"})
	gate, finish := s.Gate()
	spec := harness.Counter(gate)
	spec.Image = images.Slow(images.Alpine, 6*time.Second)
	job := s.Queue(spec)
	s.Evict(s.AwaitPod(job, "to have a node", func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }))

	job.Reached(t, "half")
	s.Evict(s.AwaitPod(job, "to be the second", func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }))
	s.AwaitLog(job, "The job has until")
	finish()
	harness.CountedOnce(t, job)
	s.AwaitClean()
}

func TestOutagesLoseNothing(t *testing.T) {
	s := harness.New(t, harness.Options{})
	parts := s.Disrupt()
	runner := s.Start(harness.Config{})
	duringKubelet, passKubelet := s.Gate()
	duringAPI, passAPI := s.Gate()
	job := s.Queue(harness.Counter(duringKubelet, gitlab.Mark("kubelet"), duringAPI)).Reached(t, "half")

	require.NoError(t, parts.StopKubelet())
	passKubelet()
	job.Reached(t, "kubelet")
	require.NoError(t, parts.StartKubelet(t.Context()))

	require.NoError(t, parts.StopAPIServer())
	runner.AwaitLog("cannot reach the cluster")
	late := s.Script("true")
	passAPI()
	job.Reached(t, "end")
	assert.Never(t, func() bool { return late.Status() != "pending" }, 2*time.Second, 100*time.Millisecond)
	require.NoError(t, parts.StartAPIServer(t.Context()))

	assert.Equal(t, "success", job.Wait(t).Outcome())
	assert.True(t, harness.CountedLines(job))
	assert.Equal(t, "success", late.Wait(t).Outcome())
	s.AwaitClean()
}

func TestCancelNeedsNoStream(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	proxy := s.Proxy()
	s.Start(harness.Config{Kubernetes: proxy.TOML()})
	job := s.Script(gitlab.Mark("start"), "sleep 600").Reached(t, "start")
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/exec") {
			http.Error(w, "error dialing backend", http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
	})
	proxy.FreezeStreams()
	job.Cancel()
	assert.Equal(t, "canceled", job.Wait(t).Outcome())
	assert.Contains(t, job.Log(), "the runner had no stream to the pod")
	s.AwaitClean()
}
