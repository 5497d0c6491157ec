package sidecars

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A preview is the proxy that a restart would give a pod, or why that cannot be learnt.
type preview struct {
	next proxy
	err  error
}

// previews returns a function that asks the API server, in a dry run. So the cluster's own
// webhooks answer, with all that they know of revisions, tags, templates and registries.
// Pods that one owner made from one template share an answer.
func (c cluster) previews(ctx context.Context) func(*corev1.Pod) preview {
	type kin struct {
		owner    ref
		template string
		have     proxy
	}
	known := map[kin]preview{}
	return func(pod *corev1.Pod) preview {
		key := kin{ownerOf(pod), pod.Labels[appsv1.ControllerRevisionHashLabelKey], proxyOf(pod)}
		if p, ok := known[key]; ok {
			return p
		}
		var p preview
		p.err = c.retry(func() error {
			fresh := BeforeInjection(pod)
			err := c.writer.Create(ctx, fresh, client.DryRunAll)
			p.next = proxyOf(fresh)
			return err
		})
		if p.err != nil {
			logr.FromContextAsSlogLogger(ctx).Warn("Cannot learn what proxy a restart would give", "pod", pod.Namespace+"/"+pod.Name, "cause", p.err)
		}
		known[key] = p
		return p
	}
}

// BeforeInjection makes a new pod that the injector sees as it saw this one. It starts from the
// pod, as not every owner has a template that we can read.
func BeforeInjection(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	spec := &pod.Spec
	added, _ := injectionOf(pod)
	injected := func(c corev1.Container) bool {
		return c.Name == proxyContainer || slices.Contains(added.Containers, c.Name) || slices.Contains(added.InitContainers, c.Name)
	}
	spec.Containers, spec.InitContainers = slices.DeleteFunc(spec.Containers, injected), slices.DeleteFunc(spec.InitContainers, injected)
	for _, own := range overridesOf(pod) {
		own.Image = cmp.Or(own.Image, "auto")
		if own.Name != proxyContainer && slices.Contains(added.InitContainers, own.Name) {
			spec.InitContainers = append(spec.InitContainers, own)
			continue
		}
		own.RestartPolicy = nil // The injector moves a native proxy itself.
		spec.Containers = append(spec.Containers, own)
	}
	delete(pod.Annotations, injectedAnnotation)
	delete(pod.Annotations, overridesAnnotation)

	// The API server fills these in or adds to them, and may refuse them in a new pod.
	spec.EphemeralContainers, spec.Priority, spec.PreemptionPolicy, spec.Overhead = nil, nil, nil, nil
	spec.Affinity, spec.TopologySpreadConstraints = nil, nil
	for i := range pod.OwnerReferences {
		pod.OwnerReferences[i].BlockOwnerDeletion = nil // Setting it can need a right on the owner.
	}
	return &corev1.Pod{Spec: *spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: cmp.Or(pod.GenerateName, "proxy-preview-"),
		Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences,
	}}
}

// hugeExponent finds amounts such as 1e-999999999, which take minutes to parse. Anyone who can
// create a pod can put one in an annotation.
var hugeExponent = regexp.MustCompile(`["\s:][-+]?[0-9.]*[eE][-+]?[0-9]{7,}["\s,}]`)

// overridesOf gives the pod's own containers that Istio has merged into those it injects.
func overridesOf(pod *corev1.Pod) []corev1.Container {
	var own struct{ Containers, InitContainers []corev1.Container }
	text := pod.Annotations[overridesAnnotation]
	if hugeExponent.MatchString(text) || json.Unmarshal([]byte(text), &own) != nil {
		return nil
	}
	return slices.Concat(own.Containers, own.InitContainers)
}
