package sidecars

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

const (
	proxyContainer        = "istio-proxy"
	injectedAnnotation    = "sidecar.istio.io/status"
	overridesAnnotation   = "proxy.istio.io/overrides"
	pinnedImageAnnotation = "sidecar.istio.io/proxyImage"
	revisionLabel         = "istio.io/rev"
	defaultRevision       = "default"
)

// A proxy is what we compare of a pod's istio-proxy. The zero value means that it has none.
type proxy struct {
	image, revision string
	// amounts are the CPU and memory requests and then the limits, in thousandths.
	amounts [4]int64
}

// An injection is what Istio says it has added to a pod.
type injection struct {
	Containers, InitContainers []string
	Revision                   string
}

func injectionOf(pod *corev1.Pod) (added injection, injected bool) {
	text, injected := pod.Annotations[injectedAnnotation]
	_ = json.Unmarshal([]byte(text), &added) // Its presence alone marks the pod.
	return added, injected
}

func proxyOf(pod *corev1.Pod) proxy {
	added, injected := injectionOf(pod)
	c := cmp.Or(container(pod.Spec.Containers, proxyContainer), container(pod.Spec.InitContainers, proxyContainer))
	if !injected || c == nil {
		return proxy{}
	}
	requests, limits := c.Resources.Requests, c.Resources.Limits
	return proxy{c.Image, cmp.Or(added.Revision, defaultRevision), [4]int64{
		requests.Cpu().MilliValue(), requests.Memory().MilliValue(), limits.Cpu().MilliValue(), limits.Memory().MilliValue(),
	}}
}

// An expectation is what the settings and the Istio resource ask of proxies. A part that is
// empty or nil asks nothing.
type expectation struct {
	image   string
	amounts [4]*resource.Quantity
}

func expect(istio *istiov1alpha2.Istio, settings Settings) expectation {
	set, defaults := istio.Spec.Components.Proxy.K8s.Resources, settings.ProxyResources
	return expectation{settings.ProxyImage, [4]*resource.Quantity{
		cmp.Or(set.Requests.CPU, defaults.Requests.CPU), cmp.Or(set.Requests.Memory, defaults.Requests.Memory),
		cmp.Or(set.Limits.CPU, defaults.Limits.CPU), cmp.Or(set.Limits.Memory, defaults.Limits.Memory),
	}}
}

// fingerprint names the aim of a restart. It is stored on workloads, so it must mean the same in every release.
func (e expectation) fingerprint(next proxy) string {
	text := cmp.Or(next.image, e.image)
	for _, amount := range e.amounts {
		text += " "
		if amount != nil {
			text += fmt.Sprint(amount.MilliValue())
		}
	}
	if next.revision != defaultRevision {
		text += next.revision
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// A finding says how a pod's proxy stands.
type finding int

const (
	upToDate finding = iota
	outdated
	// unmet means that Istio does not inject what is expected, so a restart would not help.
	unmet
	// unchecked means that it has istiod's version, and that no more could be learnt.
	unchecked
)

// compare takes the proxy that a pod has, and the one that a restart would give it. Resources
// count only on their way to an expected value, as an autoscaler may set them anew for each pod.
func (e expectation) compare(have, next proxy, ownResources bool) finding {
	result := upToDate
	if have.image != next.image || have.revision != next.revision {
		result = outdated
	}
	for i, amount := range e.amounts {
		switch {
		case amount == nil || ownResources || amount.MilliValue() == have.amounts[i]:
		case amount.MilliValue() == next.amounts[i]:
			result = outdated
		case result == upToDate:
			result = unmet
		}
	}
	switch {
	case next == proxy{}:
		return upToDate // A restart would take it out of the mesh, which is its owner's decision.
	case result == outdated && e.image != "" && Version(next.image) != Version(e.image):
		return unmet
	default:
		return result
	}
}

// hasOwnResources tells whether the pod replaces the mesh's resources, by annotations or, as a
// gateway does, by a container of its own.
func hasOwnResources(pod *corev1.Pod) bool {
	for _, name := range []string{"proxyCPU", "proxyMemory", "proxyCPULimit", "proxyMemoryLimit"} {
		if _, ok := pod.Annotations["sidecar.istio.io/"+name]; ok {
			return true
		}
	}
	own := container(overridesOf(pod), proxyContainer)
	return own != nil && len(own.Resources.Requests)+len(own.Resources.Limits) > 0
}

func container(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}

// Version reads Istio's version from an image's tag, without its variant. It is empty for an
// image without a tag.
func Version(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return strings.TrimSuffix(strings.TrimSuffix(tag, "-distroless"), "-debug")
}
