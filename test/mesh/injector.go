// Package mesh stands in for the part of Istio that the sidecar controller depends on: the
// webhooks that add a proxy to each new pod.
package mesh

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// Istio's own switches.
const (
	InjectLabel      = "sidecar.istio.io/inject"
	RevisionLabel    = "istio.io/rev"
	NativeAnnotation = "sidecar.istio.io/nativeSidecar"
)

const defaultRevision = "default"

// An Injector adds a proxy to the new pods that carry its label.
type Injector struct {
	t                     *testing.T
	client                kubernetes.Interface
	server                *httptest.Server
	namespace, key, value string
	// webhooks holds the name of each tag's configuration.
	webhooks map[string]string

	mu      sync.Mutex
	proxies map[string]corev1.Container
	// dryRunProxy replaces them all in dry runs, if set.
	dryRunProxy *corev1.Container
}

// NewInjector registers a webhook for the pods labelled key=value, for as long as the test runs.
// The API server must share this process's loopback. Namespace is any that takes pods and names no revision.
func NewInjector(t *testing.T, client kubernetes.Interface, namespace, key, value string, proxy corev1.Container) *Injector {
	t.Helper()
	i := &Injector{t: t, client: client, namespace: namespace, key: key, value: value,
		webhooks: map[string]string{}, proxies: map[string]corev1.Container{defaultRevision: proxy}}
	i.server = httptest.NewTLSServer(i)
	t.Cleanup(i.server.Close)
	i.Tag(defaultRevision, defaultRevision)
	return i
}

// Inject sets the default revision's proxy from now on, as an upgrade in place would.
func (i *Injector) Inject(proxy corev1.Container) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.proxies[defaultRevision], i.dryRunProxy = proxy, nil
}

// InjectUnlikeDryRuns is Inject, but dry runs show another proxy than pods get.
func (i *Injector) InjectUnlikeDryRuns(proxy, shown corev1.Container) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.proxies[defaultRevision], i.dryRunProxy = proxy, &shown
}

// AddRevision installs another revision, as a canary upgrade does.
func (i *Injector) AddRevision(revision string, proxy corev1.Container) {
	i.t.Helper()
	i.mu.Lock()
	i.proxies[revision] = proxy
	i.mu.Unlock()
	i.Tag(revision, revision)
}

// Tag sends the pods that ask for the tag to a revision, and waits until that is in force.
func (i *Injector) Tag(tag, revision string) {
	t, configurations := i.t, i.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	t.Helper()
	configuration := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{i.key: i.value, RevisionLabel: revision}},
		Webhooks:   i.webhooksFor(tag, revision),
	}
	if configuration.Name = i.webhooks[tag]; configuration.Name != "" {
		stored, err := configurations.Get(t.Context(), configuration.Name, metav1.GetOptions{})
		require.NoError(t, err)
		configuration.ResourceVersion = stored.ResourceVersion
		_, err = configurations.Update(t.Context(), configuration, metav1.UpdateOptions{})
		require.NoError(t, err)
	} else {
		configuration.Name = "injector-" + strings.ToLower(rand.Text())
		i.webhooks[tag] = configuration.Name
		_, err := configurations.Create(t.Context(), configuration, metav1.CreateOptions{})
		require.NoError(t, err)
		t.Cleanup(func() {
			assert.NoError(t, configurations.Delete(context.WithoutCancel(t.Context()), configuration.Name, metav1.DeleteOptions{}))
		})
	}

	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "probe-", Labels: map[string]string{i.key: i.value, RevisionLabel: tag}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		pod, err := i.client.CoreV1().Pods(i.namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		require.Equal(c, revision, pod.Annotations[RevisionLabel], "the webhook is not in force")
	}, time.Minute, 50*time.Millisecond)
}

// webhooksFor selects as Istio does: the namespace's label wins over the pod's, and the default
// revision takes the pods that neither labels.
func (i *Injector) webhooksFor(tag, revision string) []registrationv1.MutatingWebhook {
	type requirements = []metav1.LabelSelectorRequirement
	tagged := requirements{{Key: RevisionLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{tag}}}
	untagged := requirements{{Key: RevisionLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}
	webhook := func(name string, namespace, pod requirements) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name: name + ".injector.mesh.test",
			ClientConfig: registrationv1.WebhookClientConfig{
				URL:      new(i.server.URL + "/" + revision),
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.server.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchExpressions: namespace},
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{i.key: i.value}, MatchExpressions: pod},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			TimeoutSeconds:          new(int32(30)),
		}
	}
	webhooks := []registrationv1.MutatingWebhook{webhook("namespace", tagged, nil), webhook("pod", untagged, tagged)}
	if tag == defaultRevision {
		webhooks = append(webhooks, webhook("neither", untagged, untagged))
	}
	return webhooks
}

func (i *Injector) proxyOf(revision string, dryRun bool) corev1.Container {
	i.mu.Lock()
	defer i.mu.Unlock()
	proxy := i.proxies[revision]
	if dryRun {
		proxy = ptr.Deref(i.dryRunProxy, proxy)
	}
	return *proxy.DeepCopy()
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
	if revision := path.Base(r.URL.Path); pod.Labels[InjectLabel] != "false" && !pod.Spec.HostNetwork {
		if err := inject(&pod, revision, i.proxyOf(revision, ptr.Deref(review.Request.DryRun, false))); err != nil {
			review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: err.Error()}
		} else {
			review.Response.Patch, review.Response.PatchType = patchTo(&pod), new(admissionv1.PatchTypeJSONPatch)
		}
	}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review) // The API server reports a broken answer.
}

func patchTo(pod *corev1.Pod) []byte {
	// Neither type has a field that JSON cannot hold.
	annotations, _ := json.Marshal(pod.Annotations)
	spec, _ := json.Marshal(pod.Spec)
	return fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":%s},{"op":"replace","path":"/spec","value":%s}]`, annotations, spec)
}
