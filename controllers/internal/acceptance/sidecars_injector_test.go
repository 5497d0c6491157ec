//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	"github.com/podrunner/gitlab-runner/test/mesh"
)

// ownProxy declares the proxy in the pod's template, with resources unlike the mesh's.
func ownProxy(image string) option {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "istio-proxy", Image: image, Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("500m")},
			Limits:   corev1.ResourceList{"cpu": resource.MustParse("4")},
		}})
	}
}

// asGateway is what Istio's gateway chart makes.
func asGateway(p *corev1.PodTemplateSpec) {
	p.Spec.Containers = nil
	ownProxy("auto")(p)
	annotated("inject.istio.io/templates", "gateway")(p)
}

// spread has constraints that the API server adds to, and would refuse a second time.
func spread(p *corev1.PodTemplateSpec) {
	p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{}, MatchLabelKeys: []string{"pod-template-hash"},
	}}
}

// slowly leaves it to the controller's watches to start a pass after Ready.
var slowly = []string{"--resync-interval=10h", "--backoff-cap=3s"}

func TestOnlyWhatARestartWouldChangeIsOutdated(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.injector.Inject(proxy(newImage))
	ingress, sized := s.deployment("ingress", 1, asGateway), s.deployment("sized", 1, ownProxy("auto"), native)
	distroless := s.deployment("distroless", 1, annotated("sidecar.istio.io/proxyImageType", "distroless"), spread)
	own := s.deployment("own-image", 1, ownProxy(oldImage))
	s.start()
	s.holds(ready)
	s.assertUntouched()

	const next = "docker.io/istio/proxyv2:1.27.2"
	s.injector.Inject(proxy(next))
	s.awaitProxies(next, ingress, sized)
	s.awaitProxies(next+"-distroless", distroless)
	s.assertStates("Ready", "Processing", "Ready")
	for _, workload := range []*appsv1.Deployment{ingress, sized, distroless} {
		assert.EqualValues(t, 2, reread(t, workload).Generation, workload.Name)
	}
	assert.Zero(t, s.patches(own))
}

func (s *scene) askForRevision(namespace, tag string) {
	edit(s.t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, func(n *corev1.Namespace) { n.Labels[mesh.RevisionLabel] = tag })
}

func TestRestartNeverTakesAPodOutOfTheMesh(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.deployment("web", 1)
	s.askForRevision(s.name, "removed")
	eventually(t, func(c *assert.CollectT) {
		_, _, template := s.parts("probe", nil)
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "probe", Labels: template.Labels}, Spec: template.Spec}
		require.NoError(c, admin.Create(t.Context(), probe, client.DryRunAll))
		assert.Empty(c, mesh.ProxyImage(probe))
	})
	s.upgrade()
	s.holds(ready)
	s.assertUntouched()
}

func TestCanaryUpgradeFollowsRevisionsAndTags(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	require.NoError(t, admin.Delete(t.Context(), s.istiod))
	s.runIstiod("istiod-stable", "1.26.4")
	s.runIstiod("istiod-canary", "1.27.1", labelled(mesh.RevisionLabel, "canary"))
	s.injector.AddRevision("canary", proxy(newImage))
	s.injector.Tag("prod", "default")
	tagged, plain := s.deployment("tagged", 1, labelled(mesh.RevisionLabel, "prod")), s.deployment("plain", 1)
	s.start(slowly...)
	s.assertStates("Ready")
	s.assertUntouched()

	s.injector.Tag("prod", "canary")
	s.awaitProxies(newImage, tagged)
	s.assertStates("Ready", "Processing", "Ready")
	assert.Zero(t, s.patches(plain))

	s.askForRevision(s.name, "canary")
	s.awaitProxies(newImage, plain)
	s.await(ready)
	assert.EqualValues(t, 2, reread(t, tagged).Generation)
}

func TestUpgradeInAnotherNamespaceIsNoticed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	require.NoError(t, admin.Delete(t.Context(), s.istiod))
	old := s.runIstiod("istiod-old", "1.26.4", in(s.name))
	web := s.deployment("web", 1)
	s.start(append(slowly, "--istio-namespace="+s.name)...)
	s.assertStates("Ready")

	s.injector.Inject(proxy(newImage))
	s.runIstiod("istiod-new", "1.27.1", in(s.name))
	require.NoError(t, admin.Delete(t.Context(), old))
	s.awaitProxies(newImage, web)
	s.await(ready)
}

func TestProxyImageHoldsBackOtherVersions(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := s.deployment("web", 1)
	s.upgrade("--proxy-image=docker.io/istio/proxyv2:1.28.0")
	s.holds(processing)
	assert.Contains(t, reread(t, s.istio).Status.Description, "1.28.0")
	s.runIstiod("istiod-canary", "1.28.0", labelled(mesh.RevisionLabel, "canary"))
	s.await(ready)
	s.assertUntouched()
	s.controller.stop()

	s.start("--proxy-image=" + newImage)
	s.awaitProxies(newImage, web)
}

// installAlone gives the scene a release of its own, from the fewest values that the chart takes.
func (s *scene) installAlone() (manifests string) {
	rendered, err := render(s.t.Context(), s.name, "--set", "sidecars.enabled=true")
	require.NoError(s.t, err)
	s.identity, err = createIdentity(s.t.Context(), rendered)
	require.NoError(s.t, err)
	s.apiProxy = newAPIProxy(s.t, s.identity, s.name)
	return string(rendered)
}

func TestOneHelmCommandIsEnoughOnPlainIstio(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	assert.NotContains(t, s.installAlone(), "kyma-system")
	s.apiProxy.hideGroup("operator.kyma-project.io")
	web, bare := s.deployment("web", 1), s.pod("bare")

	s.upgrade()
	s.awaitProxies(newImage, web)
	awaitEvent(t, bare, "Warning", "ProxySidecarRestartFailed", "no owner")
	require.NoError(t, admin.Delete(t.Context(), bare))
	s.assertStates("Warning", "Ready")
	assert.NoError(t, s.identity.audit(false))
}

func TestRefusedDryRunRestartsNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	old := s.deployment("old", 1)
	s.injector.Inject(proxy(newImage))
	s.deployment("current", 1)
	s.apiProxy.forbid(http.MethodPost, "/pods")

	s.start()
	s.holds(s.warning("~/old"))
	awaitEvent(t, old, "Warning", "ProxySidecarRestartFailed", "not today")
	s.assertUntouched()
	s.apiProxy.allowAll()
	s.awaitProxies(newImage, old)
}

func TestKymasOperatorStopsTheController(t *testing.T) {
	t.Parallel()
	awaitRefusal := func(s *scene, sign string) {
		eventually(s.t, func(t *assert.CollectT) { assert.Contains(t, string(s.controller.output()), "podrunner-controllers: ") })
		require.EqualError(s.t, s.controller.wait(), "exit status 1")
		_, reason, _ := strings.Cut(string(s.controller.output()), "podrunner-controllers: ")
		assert.Contains(s.t, reason, "Kyma's Istio operator")
		assert.Contains(s.t, reason, sign)
	}
	t.Run("there at start-up", func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		s.deployment("web", 1)
		edit(t, s.istio, func(istio *istiov1alpha2.Istio) {
			istio.Finalizers = []string{"istios.operator.kyma-project.io/istio-installation"}
		})
		s.upgrade()
		awaitRefusal(s, "finalizer")
		s.assertUntouched()
		assert.Zero(t, reread(t, s.istio).Status)
	})
	t.Run("installed later", func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		s.start(slowly...)
		s.assertStates("Ready")
		operator := s.pod("operator", inPlatform, labelled("app.kubernetes.io/component", "istio-operator.kyma-project.io"))
		awaitRefusal(s, operator.Name)
	})
}
