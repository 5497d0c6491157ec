package sidecars

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

const currentImage = "istio/proxyv2:1.27.1"

func amount(text string) *resource.Quantity { return new(resource.MustParse(text)) }

// injectedPod is running and ready, with a current proxy that requests 100m and is limited to 1Gi.
func injectedPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{injectedAnnotation: "{}"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: proxyContainer, Image: currentImage, Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": *amount("100m"), "memory": *amount("1Gi")},
			Limits:   corev1.ResourceList{"memory": *amount("1Gi")},
		}}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func TestCheck(t *testing.T) {
	type (
		resources = istiov1alpha2.Resources
		amounts   = istiov1alpha2.Amounts
		change    = func(*corev1.Pod)
	)
	moreCPU := resources{Requests: amounts{CPU: amount("200m")}}
	image := func(name string) change { return func(p *corev1.Pod) { p.Spec.Containers[0].Image = name } }
	cpu := func(text string) change {
		return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Requests["cpu"] = *amount(text) }
	}
	annotate := func(key, value string) change { return func(p *corev1.Pod) { p.Annotations[key] = value } }
	notInjected := func(p *corev1.Pod) { p.Annotations = nil }
	for name, tc := range map[string]struct {
		pod, restarted  change
		refused         bool
		image           string
		istio, defaults resources
		want            finding
	}{
		"no change":           {},
		"other tag":           {restarted: image("istio/proxyv2:1.27.2"), want: outdated},
		"other registry":      {restarted: image("docker.io/" + currentImage), want: outdated},
		"other revision":      {restarted: annotate(injectedAnnotation, `{"revision":"canary"}`), want: outdated},
		"default by name":     {restarted: annotate(injectedAnnotation, `{"revision":"default"}`)},
		"pinned":              {pod: annotate(pinnedImageAnnotation, currentImage), restarted: image("other:1")},
		"not injected":        {pod: notInjected},
		"no longer injected":  {restarted: notInjected, istio: moreCPU},
		"expected version":    {image: "istio/proxyv2:1.27.2", restarted: image("istio/proxyv2:1.27.2-debug"), want: outdated},
		"unexpected version":  {image: currentImage, restarted: image("istio/proxyv2:1.27.2"), want: unmet},
		"equal as quantities": {istio: resources{Requests: amounts{CPU: amount("0.1")}, Limits: amounts{Memory: amount("1024Mi")}}},
		"other request":       {istio: moreCPU, restarted: cpu("0.2"), want: outdated},
		"not injected yet":    {istio: moreCPU, want: unmet},
		"missing limit":       {istio: resources{Limits: amounts{CPU: amount("1")}}, want: unmet},
		"image all the same":  {istio: moreCPU, restarted: image("istio/proxyv2:1.27.2"), want: outdated},
		"autoscaled":          {restarted: cpu("130m")},
		"default applies":     {istio: resources{Requests: amounts{Memory: amount("1Gi")}}, defaults: moreCPU, restarted: cpu("200m"), want: outdated},
		"default is overlaid": {istio: resources{Requests: amounts{CPU: amount("100m")}}, defaults: moreCPU, restarted: cpu("200m")},
		"own annotation":      {istio: moreCPU, pod: annotate("sidecar.istio.io/proxyMemory", "1Gi")},
		"gateway":             {istio: moreCPU, pod: annotate(overridesAnnotation, gatewayOverrides)},
		"refused":             {refused: true, want: unchecked},
		"refused, and behind": {refused: true, pod: image("istio/proxyv2:1.26.4"), want: outdated},
	} {
		t.Run(name, func(t *testing.T) {
			pod, restarted, istio := injectedPod(), injectedPod(), &istiov1alpha2.Istio{}
			istio.Spec.Components.Proxy.K8s.Resources = tc.istio
			for pod, change := range map[*corev1.Pod]change{pod: tc.pod, restarted: tc.restarted} {
				if change != nil {
					change(pod)
				}
			}
			answer := preview{next: proxyOf(restarted)}
			if tc.refused {
				answer = preview{err: errors.New("quota")}
			}
			s := &survey{
				expected:       expect(istio, Settings{ProxyImage: tc.image, ProxyResources: tc.defaults}),
				istiodVersions: sets.New("1.27.1"), preview: func(*corev1.Pod) preview { return answer },
			}
			assert.Equal(t, tc.want, s.check(pod).finding, "regular")
			pod.Spec.InitContainers, pod.Spec.Containers = pod.Spec.Containers, nil
			assert.Equal(t, tc.want, s.check(pod).finding, "native")
		})
	}
}

func TestVersion(t *testing.T) {
	for image, want := range map[string]string{
		"istio/proxyv2:1.27.1":                   "1.27.1",
		"localhost:5000/pilot:1.27.1-distroless": "1.27.1",
		"pilot:1.28.0-rc.1@sha256:abc":           "1.28.0-rc.1",
		"localhost:5000/pilot":                   "",
		"pilot@sha256:abc":                       "",
	} {
		assert.Equal(t, want, Version(image), image)
	}
}

func FuzzVersion(f *testing.F) {
	f.Add("localhost:5000/pilot:1.27.1-debug@sha256:abc")
	f.Fuzz(func(t *testing.T, image string) { assert.NotRegexp(t, "[/@]", Version(image)) })
}

// A workload annotated by an earlier release must keep its count.
func TestStoredAttemptsStayReadable(t *testing.T) {
	expected := expectation{amounts: [4]*resource.Quantity{2: amount("2")}}.fingerprint(proxyOf(injectedPod()))
	read := func(text string) int {
		return attemptsOf(&metav1.ObjectMeta{Annotations: map[string]string{"podrunner.dev/proxy-restarts": text}}, expected).Count
	}
	assert.Equal(t, 2, read(`{"expectation":"6999a94adb3d","count":2,"through":"2030-01-01T00:00:00Z"}`))
	assert.Zero(t, read(`{"expectation":"another","count":2}`))
	assert.Zero(t, read(`two`))
}
