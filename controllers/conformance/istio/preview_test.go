//go:build linux

package istio

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/controllers/internal/sidecars"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/mesh"
)

const (
	oldVersion = "global.tag=1.31.0"
	newVersion = "global.tag=1.32.0"
)

// A proxy is what the controller compares.
type proxy struct {
	Image, Revision string
	Resources       corev1.ResourceRequirements
	Native          bool
}

func proxyOf(t require.TestingT, pod *corev1.Pod) proxy {
	containers := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "istio-proxy" })
	require.NotEqual(t, -1, i, "the pod has no proxy")
	var status struct{ Revision string }
	require.NoError(t, yaml.Unmarshal([]byte(pod.Annotations["sidecar.istio.io/status"]), &status))
	return proxy{containers[i].Image, status.Revision, containers[i].Resources, i >= len(pod.Spec.Containers)}
}

// A namespace holds one pod of each kind in testdata/pods.yaml.
type namespace struct {
	client    kubernetes.Interface
	name      string
	templates map[string]*corev1.Pod
	pods      map[string]*corev1.Pod
}

func newNamespace(t *testing.T, plane *controlplane.Plane, podLabels map[string]string) *namespace {
	name, err := plane.NewNamespace(t.Context(), "mesh")
	require.NoError(t, err)
	n := &namespace{client: plane.Client, name: name, pods: map[string]*corev1.Pod{}}
	text, err := os.ReadFile("testdata/pods.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, &n.templates))
	for kind, pod := range n.templates {
		pod.GenerateName, pod.Labels = kind+"-", podLabels
	}
	return n
}

// label replaces the namespace's labels, and waits until the revision injects its pods.
func (n *namespace) label(t *testing.T, labels map[string]string, revision string) {
	t.Helper()
	_, err := n.client.CoreV1().Namespaces().Update(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: labels}}, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, revision, n.dryRun(t, c, n.templates["sidecar"]).Revision)
	}, time.Minute, 100*time.Millisecond)
}

func (n *namespace) dryRun(t *testing.T, check require.TestingT, pod *corev1.Pod) proxy {
	pod, err := n.client.CoreV1().Pods(n.name).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(check, err)
	return proxyOf(check, pod)
}

func (n *namespace) createPods(t *testing.T) {
	for kind, template := range n.templates {
		var err error
		n.pods[kind], err = n.client.CoreV1().Pods(n.name).Create(t.Context(), template, metav1.CreateOptions{})
		require.NoError(t, err, kind)
	}
}

// preview requires that the controller's dry run foretells a restart, and then checks each pod's two proxies.
func (n *namespace) preview(t *testing.T, step string, check func(t *testing.T, kind string, have, next proxy)) {
	for kind, pod := range n.pods {
		t.Run(step+"/"+kind, func(t *testing.T) {
			next := n.dryRun(t, t, sidecars.BeforeInjection(pod))
			require.Equal(t, n.dryRun(t, t, n.templates[kind]), next)
			check(t, kind, proxyOf(t, pod), next)
		})
	}
}

func same(t *testing.T, _ string, have, next proxy) { assert.Equal(t, have, next) }

func upgraded(t *testing.T, _ string, have, next proxy) {
	assert.Equal(t, "1.31.0", sidecars.Version(have.Image))
	assert.Equal(t, "1.32.0", sidecars.Version(next.Image))
}

func TestPreviewFollowsAnUpgradeInPlace(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	istiod, n := install(t, plane.Client, "", oldVersion), newNamespace(t, plane, nil)
	n.label(t, map[string]string{"istio-injection": "enabled"}, "default")
	n.createPods(t)
	n.preview(t, "unchanged", same)

	istiod.upgrade(t, oldVersion+",global.proxy.resources.limits.cpu=3000m")
	ownLimit := []string{"gateway", "gateway-without-resources", "request-annotations", "limit-annotation"}
	n.preview(t, "new CPU limit", func(t *testing.T, kind string, have, next proxy) {
		if slices.Contains(ownLimit, kind) {
			assert.Equal(t, have, next)
		} else {
			assert.Equal(t, []string{"2", "3"}, []string{have.Resources.Limits.Cpu().String(), next.Resources.Limits.Cpu().String()})
		}
	})

	istiod.upgrade(t, newVersion)
	n.preview(t, "new version", upgraded)

	istiod.upgrade(t, newVersion+",pilot.cni.enabled=true")
	n.preview(t, "new version with the CNI plugin", upgraded)
}

func TestPreviewFollowsRevisions(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	install(t, plane.Client, "stable", oldVersion)
	install(t, plane.Client, "canary", newVersion)
	stable, canary := map[string]string{mesh.RevisionLabel: "stable"}, map[string]string{mesh.RevisionLabel: "canary"}

	for name, tc := range map[string]struct{ ofNamespace, ofPods map[string]string }{
		"namespace's label": {stable, nil},
		"pod's label":       {nil, stable},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNamespace(t, plane, tc.ofPods)
			n.label(t, tc.ofNamespace, "stable")
			n.createPods(t)
			n.preview(t, "unchanged", same)

			n.label(t, canary, "canary")
			n.preview(t, "moved", func(t *testing.T, kind string, have, next proxy) {
				upgraded(t, kind, have, next)
				assert.Equal(t, []string{"stable", "canary"}, []string{have.Revision, next.Revision})
			})
		})
	}
}

func TestStandInInjectsIstiosProxy(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	install(t, plane.Client, "", oldVersion)
	original := newNamespace(t, plane, nil)
	original.label(t, map[string]string{"istio-injection": "enabled"}, "default")

	copied := newNamespace(t, plane, map[string]string{"injector": "stand-in"})
	mesh.NewInjector(t, plane.Client, copied.name, "injector", "stand-in", corev1.Container{
		Image: hub + "/proxyv2:1.31.0",
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")},
			Limits:   corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("1Gi")},
		},
	})
	for kind, template := range copied.templates {
		t.Run(kind, func(t *testing.T) {
			assert.Equal(t, original.dryRun(t, t, original.templates[kind]), copied.dryRun(t, t, template))
		})
	}
}
