package sidecars

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const gatewayOverrides = `{"containers":[{"name":"istio-proxy","resources":{"limits":{"cpu":"2"}}}]}`

func TestBeforeInjection(t *testing.T) {
	for name, tc := range map[string]struct{ injected, want string }{
		"sidecar": {`
metadata:
  name: web-1-abc
  generateName: web-1-
  namespace: shop
  uid: "1"
  finalizers: [theirs]
  labels: {app: web}
  annotations:
    sidecar.istio.io/proxyImageType: distroless
    sidecar.istio.io/status: '{"initContainers":["istio-init"],"containers":["istio-proxy"],"revision":"default"}'
  ownerReferences: [{name: web-1, blockOwnerDeletion: true}]
spec:
  priority: 7
  initContainers: [{name: migrate}, {name: istio-init}]
  containers: [{name: app}, {name: istio-proxy}]
  ephemeralContainers: [{name: debugger}]
status: {phase: Running}`, `
metadata:
  generateName: web-1-
  namespace: shop
  labels: {app: web}
  annotations: {sidecar.istio.io/proxyImageType: distroless}
  ownerReferences: [{name: web-1}]
spec:
  initContainers: [{name: migrate}]
  containers: [{name: app}]`},

		"gateway": {`
metadata:
  annotations:
    sidecar.istio.io/status: '{"initContainers":null,"containers":["istio-proxy"]}'
    proxy.istio.io/overrides: '` + gatewayOverrides + `'
spec:
  containers: [{name: istio-proxy, image: "proxyv2:1", args: [router]}]`, `
metadata: {generateName: proxy-preview-, annotations: {}}
spec:
  containers: [{name: istio-proxy, image: auto, resources: {limits: {cpu: "2"}}}]`},

		"native, with containers of its own": {`
metadata:
  annotations:
    sidecar.istio.io/status: '{"initContainers":["istio-init","istio-proxy"]}'
    proxy.istio.io/overrides: '{"initContainers":[{"name":"istio-init"},{"name":"istio-proxy","image":"ours:1","restartPolicy":"Always"}]}'
spec:
  initContainers: [{name: istio-init, image: "proxyv2:1"}, {name: istio-proxy, image: "ours:1"}]
  containers: [{name: app}]`, `
metadata: {generateName: proxy-preview-, annotations: {}}
spec:
  initContainers: [{name: istio-init, image: auto}]
  containers: [{name: app}, {name: istio-proxy, image: "ours:1"}]`},
	} {
		var injected, want corev1.Pod
		require.NoError(t, yaml.UnmarshalStrict([]byte(tc.injected), &injected), name)
		require.NoError(t, yaml.UnmarshalStrict([]byte(tc.want), &want), name)
		given := injected.DeepCopy()
		assert.Equal(t, &want, BeforeInjection(&injected), name)
		assert.Equal(t, given, &injected, "%s was changed in place", name)
	}
}

func FuzzIstiosAnnotations(f *testing.F) {
	f.Add(`{"containers":["istio-proxy"],"revision":"canary"}`, gatewayOverrides)
	f.Add(`{"containers":7}`, `{"containers":[{"resources":{"limits":{"cpu":"1e-999999999"}}}]}`)
	f.Fuzz(func(t *testing.T, status, overrides string) {
		pod := injectedPod()
		pod.Annotations[injectedAnnotation], pod.Annotations[overridesAnnotation] = status, overrides
		assert.Equal(t, currentImage, proxyOf(pod).image)
		assert.Zero(t, proxyOf(BeforeInjection(pod)))
	})
}
