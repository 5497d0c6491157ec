package sidecars

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func TestOutdated(t *testing.T) {
	type (
		resources = istiov1alpha2.Resources
		amounts   = istiov1alpha2.Amounts
	)
	moreCPU := resources{Requests: amounts{CPU: amount("200m")}}
	for name, tc := range map[string]struct {
		image           string
		istio, defaults resources
		annotations     map[string]string
		want            bool
	}{
		"nothing configured":   {},
		"other tag":            {image: "istio/proxyv2:1.27.2", want: true},
		"other registry":       {image: "docker.io/" + currentImage, want: true},
		"pinned":               {image: "other:1", istio: moreCPU, annotations: map[string]string{"proxyImage": currentImage}},
		"equal as quantities":  {istio: resources{Requests: amounts{CPU: amount("0.1")}, Limits: amounts{Memory: amount("1024Mi")}}},
		"other request":        {istio: moreCPU, want: true},
		"missing limit":        {istio: resources{Limits: amounts{CPU: amount("1")}}, want: true},
		"default applies":      {istio: resources{Requests: amounts{Memory: amount("1Gi")}}, defaults: moreCPU, want: true},
		"default is overlaid":  {istio: resources{Requests: amounts{CPU: amount("100m")}}, defaults: moreCPU},
		"annotations alone":    {istio: moreCPU, annotations: map[string]string{"proxyMemory": "1Gi"}},
		"annotation differs":   {annotations: map[string]string{"proxyCPU": "1"}, want: true},
		"limit is the request": {annotations: map[string]string{"proxyMemoryLimit": "1Gi"}},
		"limit is not":         {annotations: map[string]string{"proxyMemoryLimit": "1Gi", "proxyMemory": "1Mi"}, want: true},
		"CPU limit differs":    {annotations: map[string]string{"proxyCPULimit": "100m"}, want: true},
		"unparsable":           {istio: moreCPU, annotations: map[string]string{"proxyCPU": "1", "proxyMemory": "lots"}},
		"huge exponent":        {annotations: map[string]string{"proxyCPU": "1e999999999"}},
		"unparsable, old":      {image: "other:1", annotations: map[string]string{"proxyMemory": "lots"}, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			pod, istio := injectedPod(), &istiov1alpha2.Istio{}
			istio.Spec.Components.Proxy.K8s.Resources = tc.istio
			for key, value := range tc.annotations {
				pod.Annotations["sidecar.istio.io/"+key] = value
			}
			expected := expect(istio, Settings{ProxyImage: cmp.Or(tc.image, currentImage), ProxyResources: tc.defaults})
			assert.Equal(t, tc.want, expected.outdated(pod), "regular")

			pod.Spec.InitContainers, pod.Spec.Containers = pod.Spec.Containers, nil
			assert.Equal(t, tc.want, expected.outdated(pod), "native")
			pod.Annotations = nil
			assert.False(t, expected.outdated(pod), "not injected")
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

func FuzzPodText(f *testing.F) {
	for _, seed := range []string{"100m", "1e-999999999", "9Ei", "localhost:5000/pilot:1.27.1-debug@sha256:abc"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		assert.NotRegexp(t, "[/@]", Version(text))

		pod := injectedPod()
		pod.Annotations["sidecar.istio.io/proxyCPU"] = text
		requested, err := parseAmount(text)
		assert.Equal(t, err == nil && !requested.Equal(*amount("100m")), expectation{image: currentImage}.outdated(pod))
	})
}

// A workload annotated by an earlier release must keep its count.
func TestStoredAttemptsStayReadable(t *testing.T) {
	expected := expectation{image: currentImage, resources: istiov1alpha2.Resources{Limits: istiov1alpha2.Amounts{CPU: amount("2")}}}
	read := func(text string) int {
		return attemptsOf(&metav1.ObjectMeta{Annotations: map[string]string{"podrunner.dev/proxy-restarts": text}}, expected).Count
	}
	assert.Equal(t, 2, read(`{"expectation":"6999a94adb3d","count":2,"through":"2030-01-01T00:00:00Z"}`))
	assert.Zero(t, read(`{"expectation":"another","count":2}`))
	assert.Zero(t, read(`two`))
}
