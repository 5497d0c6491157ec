package sidecars

import (
	"cmp"
	"crypto/sha256"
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
	pinnedImageAnnotation = "sidecar.istio.io/proxyImage"
)

// An expectation is what an up-to-date proxy looks like. A nil amount is not compared.
type expectation struct {
	image     string
	resources istiov1alpha2.Resources
}

func expect(istio *istiov1alpha2.Istio, settings Settings) expectation {
	set, defaults := istio.Spec.Components.Proxy.K8s.Resources, settings.ProxyResources
	return expectation{
		image:     settings.ProxyImage,
		resources: istiov1alpha2.Resources{Requests: overlay(set.Requests, defaults.Requests), Limits: overlay(set.Limits, defaults.Limits)},
	}
}

func overlay(top, bottom istiov1alpha2.Amounts) istiov1alpha2.Amounts {
	return istiov1alpha2.Amounts{CPU: cmp.Or(top.CPU, bottom.CPU), Memory: cmp.Or(top.Memory, bottom.Memory)}
}

// fingerprint is stored on workloads, so it must mean the same in every release.
func (e expectation) fingerprint() string {
	text := e.image
	for _, amount := range []*resource.Quantity{e.resources.Requests.CPU, e.resources.Requests.Memory, e.resources.Limits.CPU, e.resources.Limits.Memory} {
		text += " "
		if amount != nil {
			text += fmt.Sprint(amount.MilliValue())
		}
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

func (e expectation) outdated(pod *corev1.Pod) bool {
	_, injected := pod.Annotations[injectedAnnotation]
	_, pinned := pod.Annotations[pinnedImageAnnotation]
	proxy := cmp.Or(container(pod.Spec.Containers, proxyContainer), container(pod.Spec.InitContainers, proxyContainer))
	if !injected || pinned || proxy == nil {
		return false
	}
	want := e.resourcesFor(pod)
	return proxy.Image != e.image || differ(want.Requests, proxy.Resources.Requests) || differ(want.Limits, proxy.Resources.Limits)
}

// resourcesFor follows Istio's injector, to which a pod's own annotations replace the mesh's values.
func (e expectation) resourcesFor(pod *corev1.Pod) istiov1alpha2.Resources {
	annotated, unparsable := false, false
	read := func(name string) *resource.Quantity {
		text, ok := pod.Annotations["sidecar.istio.io/"+name]
		if !ok {
			return nil
		}
		amount, err := parseAmount(text)
		annotated, unparsable = true, unparsable || err != nil
		return &amount
	}
	requests := istiov1alpha2.Amounts{CPU: read("proxyCPU"), Memory: read("proxyMemory")}
	limits := istiov1alpha2.Amounts{CPU: read("proxyCPULimit"), Memory: read("proxyMemoryLimit")}
	switch {
	case unparsable:
		return istiov1alpha2.Resources{}
	case annotated:
		return istiov1alpha2.Resources{Requests: overlay(requests, limits), Limits: limits}
	default:
		return e.resources
	}
}

// parseAmount refuses exponents such as 1e-999999999, on which ParseQuantity or Cmp would spend
// minutes. Anyone who can create a pod can write one.
func parseAmount(text string) (resource.Quantity, error) {
	if i := strings.IndexAny(text, "eE"); len(text) > 32 || i >= 0 && len(text)-i > 4 {
		return resource.Quantity{}, resource.ErrNumeric
	}
	return resource.ParseQuantity(text)
}

func differ(want istiov1alpha2.Amounts, have corev1.ResourceList) bool {
	return want.CPU != nil && !want.CPU.Equal(*have.Cpu()) || want.Memory != nil && !want.Memory.Equal(*have.Memory())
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
