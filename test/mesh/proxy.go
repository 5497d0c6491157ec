package mesh

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	proxyName = "istio-proxy"
	prefix    = "sidecar.istio.io/"
)

// ProxyImage is empty for a pod without a proxy.
func ProxyImage(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if container.Name == proxyName {
			return container.Image
		}
	}
	return ""
}

// inject gives the pod the mesh's proxy, as changed by the pod's annotations and then by its own
// istio-proxy container. The gateway template sets no resources, and is never a native sidecar.
func inject(pod *corev1.Pod, revision string, proxy corev1.Container) (err error) {
	gateway := pod.Annotations["inject.istio.io/templates"] == "gateway"
	proxy.Name, proxy.Image = proxyName, imageFor(pod, proxy.Image)
	if gateway {
		proxy.Resources = corev1.ResourceRequirements{}
	} else if proxy.Resources, err = resourcesFor(pod, proxy.Resources); err != nil {
		return err
	}

	list := "containers"
	if pod.Annotations[NativeAnnotation] == "true" && !gateway {
		list, proxy.RestartPolicy = "initContainers", new(corev1.ContainerRestartPolicyAlways)
	}
	if i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == proxyName }); i >= 0 {
		own := pod.Spec.Containers[i]
		pod.Spec.Containers = slices.Delete(pod.Spec.Containers, i, i+1)
		if own.Image == "auto" {
			own.Image = ""
		}
		proxy.Image = cmp.Or(own.Image, proxy.Image)
		proxy.Resources.Requests = overlay(own.Resources.Requests, proxy.Resources.Requests)
		proxy.Resources.Limits = overlay(own.Resources.Limits, proxy.Resources.Limits)
		overrides, err := json.Marshal(map[string][]corev1.Container{list: {own}})
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "proxy.istio.io/overrides", string(overrides))
	}

	if proxy.RestartPolicy != nil {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, proxy)
	} else {
		pod.Spec.Containers = append(pod.Spec.Containers, proxy)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, prefix+"status", fmt.Sprintf(`{%q:[%q],"revision":%q}`, list, proxyName, revision))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, RevisionLabel, revision)
	return nil
}

func imageFor(pod *corev1.Pod, image string) string {
	if pinned := pod.Annotations[prefix+"proxyImage"]; strings.Contains(pinned, "/") {
		return pinned
	}
	variant := pod.Annotations[prefix+"proxyImageType"]
	if variant == "" {
		return image
	}
	plain := strings.TrimSuffix(strings.TrimSuffix(image, "-distroless"), "-debug")
	return strings.TrimSuffix(plain+"-"+variant, "-default")
}

// resourcesFor lets any one annotation replace all of the mesh's values.
func resourcesFor(pod *corev1.Pod, ofMesh corev1.ResourceRequirements) (corev1.ResourceRequirements, error) {
	own := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for suffix, list := range map[string]corev1.ResourceList{"": own.Requests, "Limit": own.Limits} {
		for name, annotation := range map[corev1.ResourceName]string{"cpu": "proxyCPU", "memory": "proxyMemory"} {
			if text, ok := pod.Annotations[prefix+annotation+suffix]; ok {
				amount, err := resource.ParseQuantity(text)
				if err != nil {
					return own, err
				}
				list[name] = amount
			}
		}
	}
	if len(own.Requests)+len(own.Limits) == 0 {
		return ofMesh, nil
	}
	return own, nil
}

func overlay(top, bottom corev1.ResourceList) corev1.ResourceList {
	both := corev1.ResourceList{}
	maps.Copy(both, bottom)
	maps.Copy(both, top)
	return both
}
