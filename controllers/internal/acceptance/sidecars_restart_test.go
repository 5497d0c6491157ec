//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	"github.com/podrunner/gitlab-runner/test/mesh"
)

func (s *scene) node(unschedulable bool) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{GenerateName: s.name + "-", Labels: map[string]string{caseLabel: s.name}},
		Spec:       corev1.NodeSpec{Unschedulable: unschedulable},
	}
	s.create(node)
	return node
}

func (s *scene) statefulSet(name string, options ...option) *appsv1.StatefulSet {
	object, selector, template := s.parts(name, options)
	set := deploy(s, &appsv1.StatefulSet{ObjectMeta: object, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: selector, Template: template}}, 2)
	eventually(s.t, func(t *assert.CollectT) { assert.EqualValues(t, 2, reread(t, set).Status.ReadyReplicas) })
	return set
}

// daemonSet needs the scene to have one node.
func (s *scene) daemonSet(name string, options ...option) *appsv1.DaemonSet {
	object, selector, template := s.parts(name, options)
	template.Spec.NodeSelector = map[string]string{caseLabel: s.name}
	return deploy(s, &appsv1.DaemonSet{ObjectMeta: object, Spec: appsv1.DaemonSetSpec{
		Selector: selector, Template: template,
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{
			MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
		}},
	}}, 1)
}

func (s *scene) replicaSet(name string, replicas int32, options ...option) *appsv1.ReplicaSet {
	object, selector, template := s.parts(name, options)
	return deploy(s, &appsv1.ReplicaSet{ObjectMeta: object, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector, Template: template}}, int(replicas))
}

func (s *scene) replicationController(name string, replicas int32, options ...option) *corev1.ReplicationController {
	object, selector, template := s.parts(name, options)
	return deploy(s, &corev1.ReplicationController{ObjectMeta: object, Spec: corev1.ReplicationControllerSpec{
		Replicas: &replicas, Selector: selector.MatchLabels, Template: &template,
	}}, int(replicas))
}

func TestOutdatedWorkloadsAreRolledOnce(t *testing.T) {
	t.Parallel()
	smaller := proxy(newImage)
	smaller.Resources.Limits["memory"] = resource.MustParse("512Mi")
	for name, before := range map[string]corev1.Container{"image": proxy(oldImage), "resources": smaller} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.injector.Inject(before)
			s.node(false)
			platform := s.deployment("z", 1, inPlatform)
			workloads := []client.Object{
				platform, s.deployment("web", 2), s.deployment("web-native", 2, native),
				s.statefulSet("db"), s.statefulSet("db-native", native),
				s.daemonSet("agent"), s.daemonSet("agent-native", native),
			}

			s.upgrade()
			eventually(t, func(t *assert.CollectT) {
				for _, workload := range workloads {
					for _, pod := range s.pods(workload) {
						_, err := time.Parse(time.RFC3339, pod.Annotations[restartedAtKey])
						require.NoError(t, err, pod.Name)
					}
				}
			})
			s.awaitProxies(newImage, workloads...)
			s.await(ready)
			s.holds(ready)
			s.assertStates("Processing", "Ready")

			rolled := s.controller.lines(func(l line) bool { return l.Msg == "Restarting a workload" })
			require.Len(t, rolled, len(workloads))
			assert.Equal(t, "kyma-system/"+platform.Name, rolled[0].Workload, "the platform goes first")
			assert.EqualValues(t, 2, reread(t, platform).Generation)
			awaitEvent(t, platform, "Normal", "ProxySidecarRestart", "Istio proxy")
			awaitEvent(t, s.istio, "Normal", "Ready", "succeeded")
		})
	}
}

func TestUpToDatePodsAreUntouched(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.deployment("pinned", 1, annotated("sidecar.istio.io/proxyImage", oldImage))
	s.deployment("plain", 1, labelled(mesh.InjectLabel, "false"))
	s.injector.Inject(proxy(newImage))
	s.deployment("current", 1)
	s.pod("current-native", native)
	younger := &istiov1alpha2.Istio{ObjectMeta: metav1.ObjectMeta{Namespace: "kyma-system", Name: s.name + "z", Labels: s.istio.Labels}}
	younger.Spec.Components.Proxy.K8s.Resources.Limits.CPU = new(resource.MustParse("7"))
	s.create(younger)

	s.start()
	s.holds(ready)
	s.assertStates("Ready")
	s.assertUntouched()
	assert.Zero(t, reread(t, younger).Status)
}

func TestChangeOfTheIstioResourceStartsAPass(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.injector.Inject(proxy(newImage))
	web := s.deployment("web", 1)
	s.start("--resync-interval=10h")
	s.assertStates("Ready")

	larger := proxy(newImage)
	larger.Resources.Limits["cpu"] = resource.MustParse("3")
	s.injector.Inject(larger)
	edit(t, s.istio, func(istio *istiov1alpha2.Istio) {
		istio.Spec.Components.Proxy.K8s.Resources.Limits.CPU = larger.Resources.Limits.Cpu()
	})
	s.assertStates("Ready", "Processing", "Ready")
	assert.EqualValues(t, 2, reread(t, web).Generation)
	assert.Equal(t, "10h0m0s", s.passes()[0].Next)
}

func TestChangedDefaultsRollOnlyWhatTheyApplyTo(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.injector.Inject(proxy(newImage))
	web, own := s.deployment("web", 1), s.deployment("own", 1, annotated("sidecar.istio.io/proxyMemory", "128Mi"))
	edit(t, s.istio, func(istio *istiov1alpha2.Istio) { istio.Spec.Components.Proxy.K8s.Resources.Limits.Memory = nil })
	s.start("--proxy-memory-limit=1Gi", "--proxy-cpu-limit=9")
	s.assertStates("Ready")
	s.controller.stop()

	larger := proxy(newImage)
	larger.Resources.Limits["memory"] = resource.MustParse("2Gi")
	s.injector.Inject(larger)
	s.start("--proxy-memory-limit=2Gi", "--proxy-cpu-limit=9")
	s.assertStates("Processing", "Ready")
	assert.EqualValues(t, 2, reread(t, web).Generation)
	assert.Zero(t, s.patches(own))
}

func TestPodsWithoutARolloutAreEvictedOneAtATime(t *testing.T) {
	t.Parallel()
	for kind, create := range map[string]func(*scene, ...option) client.Object{
		"ReplicaSet":            func(s *scene, o ...option) client.Object { return s.replicaSet("old", 3, o...) },
		"ReplicationController": func(s *scene, o ...option) client.Object { return s.replicationController("old", 3, o...) },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			owner := create(s, annotated(neverReady, newImage))
			s.upgrade("--max-attempts=1")

			for evicted := 1; evicted <= 3; evicted++ {
				var fresh []corev1.Pod
				eventually(t, func(t *assert.CollectT) {
					fresh = slices.DeleteFunc(s.pods(owner), func(p corev1.Pod) bool {
						return mesh.ProxyImage(&p) != newImage || p.Status.Phase != corev1.PodRunning
					})
					require.Len(t, fresh, evicted)
				})
				if evicted < 3 {
					s.holds(processing)
				}
				assert.Equal(t, evicted, s.apiProxy.count(http.MethodPost, "/eviction"), "the last replacement is not ready yet")
				for _, pod := range fresh {
					require.NoError(t, setReady(t.Context(), &pod, true))
				}
			}
			s.assertStates("Processing", "Ready")
		})
	}
}

func TestDisruptionBudgetMeansWait(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	set := s.replicaSet("guarded", 1)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "guard"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: set.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
	}
	s.create(budget)

	s.upgrade()
	s.holds(processing)
	assert.NotZero(t, s.apiProxy.count(http.MethodPost, "/eviction"))
	s.awaitProxies(oldImage, set)

	require.NoError(t, admin.Delete(t.Context(), budget))
	s.awaitProxies(newImage, set)
	s.assertStates("Processing", "Ready")
}

func TestNothingRestartsBeforeIstiodIsUpgraded(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := s.deployment("web", 1)
	old := s.runIstiod("istiod-old", "1.26.4")

	s.upgrade()
	s.holds(processing)
	assert.Contains(t, reread(t, s.istio).Status.Description, "1.26.4")
	require.NoError(t, admin.Delete(t.Context(), s.istiod))
	require.NoError(t, admin.Delete(t.Context(), old))
	s.holds(processing)
	assert.Contains(t, reread(t, s.istio).Status.Description, "no istiod")
	s.assertUntouched()

	s.runIstiod("istiod-new", "1.27.1-distroless")
	s.awaitProxies(newImage, web)
	s.assertStates("Processing", "Ready")
}

func TestAllPagesAreReadInOnePass(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := s.deployment("web", 100, annotated(neverReady, newImage))
	edit(t, web, func(d *appsv1.Deployment) { d.Spec.Strategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(1)) }) // Spares the server 100 more pods.
	generation := reread(t, web).Generation
	var expired atomic.Bool
	s.apiProxy.refuseIf(func(c call) bool { return isLaterPage(c) && !expired.Swap(true) }, http.StatusGone, metav1.StatusReasonExpired)

	s.upgrade("--backoff-base=1h", "--backoff-cap=1h")
	s.assertStates("Processing")
	var pages []string
	for _, c := range s.apiProxy.seen(func(c call) bool { return c.is(http.MethodGet, "/v1/pods") }) {
		assert.Equal(t, "30", c.query.Get("limit"))
		pages = append(pages, map[bool]string{false: "first", true: "next"}[c.query.Has("continue")])
	}
	assert.Equal(t, "first next first next next next", strings.Join(pages, " "), "the expired token restarts the listing")
	assert.Equal(t, generation+1, reread(t, web).Generation)
	assert.Len(t, s.passes(), 1, "the status write must not start a pass")
}
