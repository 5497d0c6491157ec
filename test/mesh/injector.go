// Package mesh stands in for the part of Istio that the sidecar controller depends on: a
// webhook that adds a proxy to each new pod.
package mesh

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Istio's own switches, for a pod's labels and annotations in that order.
const (
	InjectLabel      = "sidecar.istio.io/inject"
	NativeAnnotation = "sidecar.istio.io/nativeSidecar"
)

const proxyName = "istio-proxy"

// An Injector adds a proxy to the new pods that carry its label.
type Injector struct {
	proxy atomic.Pointer[corev1.Container]
}

// NewInjector registers a webhook for the pods labelled key=value, for as long as the test runs.
// The API server must share this process's loopback. Namespace is any that takes pods.
func NewInjector(t *testing.T, client kubernetes.Interface, namespace, key, value string, proxy corev1.Container) *Injector {
	t.Helper()
	injector := &Injector{}
	injector.Inject(proxy)
	server := httptest.NewTLSServer(injector)
	t.Cleanup(server.Close)

	labels := map[string]string{key: value}
	webhooks := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	webhook, err := webhooks.Create(t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "injector-" + strings.ToLower(rand.Text())},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "injector.mesh.test",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: labels},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(30)),
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, webhooks.Delete(context.WithoutCancel(t.Context()), webhook.Name, metav1.DeleteOptions{}))
	})

	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-", Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		pod, err := client.CoreV1().Pods(namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		require.NotEmpty(c, ProxyImage(pod), "the webhook is not in force")
	}, time.Minute, 50*time.Millisecond)
	return injector
}

// Inject sets the proxy that pods get from now on, as an upgrade of Istio would.
func (i *Injector) Inject(proxy corev1.Container) {
	proxy.Name = proxyName
	i.proxy.Store(&proxy)
}

// ProxyImage is empty for a pod without a proxy.
func ProxyImage(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if container.Name == proxyName {
			return container.Image
		}
	}
	return ""
}

func (i *Injector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	err := json.NewDecoder(r.Body).Decode(&review)
	if err == nil {
		err = json.Unmarshal(review.Request.Object.Raw, &pod)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if pod.Labels[InjectLabel] != "false" {
		review.Response.Patch, review.Response.PatchType = i.patch(&pod), new(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
}

func (i *Injector) patch(pod *corev1.Pod) []byte {
	proxy := *i.proxy.Load()
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status", "{}")
	if pod.Annotations[NativeAnnotation] == "true" {
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, proxy)
	} else {
		pod.Spec.Containers = append(pod.Spec.Containers, proxy)
	}
	// Neither type has a field that JSON cannot hold.
	annotations, _ := json.Marshal(pod.Annotations)
	spec, _ := json.Marshal(pod.Spec)
	return fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":%s},{"op":"replace","path":"/spec","value":%s}]`, annotations, spec)
}
