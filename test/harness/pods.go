//go:build linux

package harness

import (
	"encoding/json"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NextPod returns a function that gives the next pod as JSON, however briefly it lives.
func (s *Env) NextPod() func() string {
	s.t.Helper()
	watch, err := s.Client.CoreV1().Pods(s.Namespace).Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(s.t, err)
	s.t.Cleanup(watch.Stop)
	return func() string {
		event := <-watch.ResultChan()
		require.IsType(s.t, &corev1.Pod{}, event.Object)
		text, err := json.Marshal(event.Object)
		require.NoError(s.t, err)
		return string(text)
	}
}

// LimitPods gives the namespace a quota of that many pods, and waits until it counts.
func (s *Env) LimitPods(pods string) {
	s.t.Helper()
	quotas := s.Client.CoreV1().ResourceQuotas(s.Namespace)
	_, err := quotas.Create(s.t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse(pods)}},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	Await(s.t, "the quota to be counted", func() bool {
		quota, err := quotas.Get(s.t.Context(), "pods", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})
}

// Evict evicts the pod, as draining its node would.
func (s *Env) Evict(pod *corev1.Pod) {
	s.t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	require.NoError(s.t, s.Client.CoreV1().Pods(pod.Namespace).EvictV1(s.t.Context(), eviction))
}
