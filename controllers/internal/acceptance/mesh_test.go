//go:build controlplane && linux

package acceptance

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	"github.com/podrunner/gitlab-runner/test/mesh"
)

const (
	oldImage = "docker.io/istio/proxyv2:1.26.4"
	newImage = "docker.io/istio/proxyv2:1.27.1"

	restartedAtKey = "istio-operator.kyma-project.io/restartedAt"
	// neverReady in a pod's annotations keeps it unready while its proxy has that image.
	neverReady = "never-ready-with"
)

// proxy has the resources of the example's Istio resource.
func proxy(image string) corev1.Container {
	return corev1.Container{Image: image, Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{"cpu": resource.MustParse("0.1"), "memory": resource.MustParse("128Mi")},
		Limits:   corev1.ResourceList{"cpu": resource.MustParse("2000m"), "memory": resource.MustParse("1024Mi")},
	}}
}

// startKubelet reports each test pod as running, which is all that the controllers see of a kubelet.
func startKubelet(ctx context.Context) error {
	factory := informers.NewSharedInformerFactoryWithOptions(plane.Client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = caseLabel }))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		pod := object.(*corev1.Pod)
		broken, ok := pod.Annotations[neverReady]
		_ = setReady(ctx, pod, !ok || broken != mesh.ProxyImage(pod)) // The pod may have gone.
	}})
	factory.Start(ctx.Done())
	return err
}

func setReady(ctx context.Context, pod *corev1.Pod, ready bool) error {
	status := map[bool]string{true: "True", false: "False"}[ready]
	_, err := plane.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType,
		[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"`+status+`"}]}}`), metav1.PatchOptions{}, "status")
	return err
}

// A scene is one test's mesh. Until upgrade, new pods get the old proxy.
type scene struct {
	t *testing.T
	// name is also that of the user's namespace.
	name       string
	injector   *mesh.Injector
	istio      *istiov1alpha2.Istio
	istiod     *corev1.Pod
	identity   *identity
	apiProxy   *apiProxy
	controller *process
}

func newScene(t *testing.T) *scene {
	t.Helper()
	s := &scene{t: t, name: newCase(), istio: readExample[istiov1alpha2.Istio](t, "istio.yaml")}
	require.NoError(t, createNamespace(t.Context(), s.name))
	s.injector = mesh.NewInjector(t, plane.Client, s.name, caseLabel, s.name, proxy(oldImage))
	s.identity = installed["sidecars"]
	s.apiProxy = newAPIProxy(t, s.identity, s.name)
	s.istio.Name, s.istio.Labels = s.name, map[string]string{caseLabel: s.name}
	s.create(s.istio)
	s.istiod = s.runIstiod("istiod", "1.27.1")
	return s
}

func (s *scene) runIstiod(name, version string, options ...option) *corev1.Pod {
	return s.pod(name, append([]option{in("istio-system"), labelled("app", "istiod"), labelled(mesh.InjectLabel, "false"), func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0] = corev1.Container{Name: "discovery", Image: "docker.io/istio/pilot:" + version}
	}}, options...)...)
}

func (s *scene) create(object client.Object) {
	s.t.Helper()
	require.NoError(s.t, admin.Create(s.t.Context(), object))
}

// upgrade makes Istio inject the new proxy, and starts the controller.
func (s *scene) upgrade(args ...string) {
	s.injector.Inject(proxy(newImage))
	s.start(args...)
}

func (s *scene) start(args ...string) {
	s.controller = launch(s.t, s.identity, s.apiProxy,
		append([]string{"--backoff-base=100ms", "--backoff-cap=400ms", "--resync-interval=401ms", "--retry-interval=1ms"}, args...)...)
}

// An option shapes a pod, or a workload through its template.
type option = func(*corev1.PodTemplateSpec)

func in(namespace string) option { return func(p *corev1.PodTemplateSpec) { p.Namespace = namespace } }

func labelled(key, value string) option {
	return func(p *corev1.PodTemplateSpec) { p.Labels[key] = value }
}

func annotated(key, value string) option {
	return func(p *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

var (
	native     = annotated(mesh.NativeAnnotation, "true")
	inPlatform = in("kyma-system")
	asModule   = labelled("kyma-project.io/module", "serverless")
)

// parts are what every kind of workload is made of.
func (s *scene) parts(name string, options []option) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
	selector := map[string]string{caseLabel: s.name, "workload": name}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Labels: maps.Clone(selector)},
		Spec: corev1.PodSpec{
			Containers:  []corev1.Container{{Name: "app", Image: "app"}},
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
	for _, option := range options {
		option(&template)
	}
	object := metav1.ObjectMeta{Namespace: template.Namespace, Name: name, Labels: selector}
	if object.Namespace != s.name {
		object.Name += "-" + s.name // Other tests share that namespace.
	}
	template.Namespace = ""
	return object, &metav1.LabelSelector{MatchLabels: selector}, template
}

func (s *scene) pod(name string, options ...option) *corev1.Pod {
	object, _, template := s.parts(name, options)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = object.Namespace, object.Name
	return deploy(s, pod, 1)
}

func (s *scene) deployment(name string, replicas int32, options ...option) *appsv1.Deployment {
	object, selector, template := s.parts(name, options)
	return deploy(s, &appsv1.Deployment{ObjectMeta: object, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: selector, Template: template,
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(0)),
		}},
	}}, int(replicas))
}

// deploy creates a workload, and waits until that many of its pods run.
func deploy[T client.Object](s *scene, workload T, pods int) T {
	s.t.Helper()
	s.create(workload)
	eventually(s.t, func(t *assert.CollectT) {
		running := s.pods(workload)
		require.Len(t, running, pods)
		for _, pod := range running {
			require.Equal(t, corev1.PodRunning, pod.Status.Phase)
		}
	})
	return workload
}

func (s *scene) pods(workload client.Object) []corev1.Pod {
	var pods corev1.PodList
	assert.NoError(s.t, admin.List(s.t.Context(), &pods, client.InNamespace(workload.GetNamespace()),
		client.MatchingLabels{caseLabel: s.name, "workload": workload.GetLabels()["workload"]}))
	return pods.Items
}

func (s *scene) awaitProxies(image string, workloads ...client.Object) {
	s.t.Helper()
	eventually(s.t, func(t *assert.CollectT) {
		for _, workload := range workloads {
			pods := s.pods(workload)
			require.NotEmpty(t, pods)
			for _, pod := range pods {
				require.Equal(t, image, mesh.ProxyImage(&pod), pod.Name)
			}
		}
	})
}

// A verdict is the state, then the status, reason and message of ProxySidecarRestartSucceeded,
// then the status and reason of Ready.
type verdict [6]string

var (
	ready      = verdict{"Ready", "True", "ProxySidecarRestartSucceeded", "Proxy sidecar restart succeeded", "True", "ReconcileSucceeded"}
	processing = verdict{"Processing", "False", "ProxySidecarRestartPartiallySucceeded", "Proxy sidecar restart partially succeeded", "Unknown", "ReconcileUnknown"}
	failure    = verdict{"Error", "False", "ProxySidecarRestartFailed", "Proxy sidecar restart failed", "False", "ReconcileFailed"}
)

// warning takes the list of workloads, in which ~ stands for the user's namespace.
func (s *scene) warning(workloads string) verdict {
	return verdict{"Warning", "False", "ProxySidecarManualRestartRequired",
		"The sidecars of the following workloads could not be restarted: " + strings.ReplaceAll(workloads, "~", s.name), "False", "ReconcileFailed"}
}

func (s *scene) await(want verdict) {
	s.t.Helper()
	eventually(s.t, func(t *assert.CollectT) { s.check(t, want) })
}

func (s *scene) check(t require.TestingT, want verdict) {
	status := reread(t, s.istio).Status
	restart, ready := meta.FindStatusCondition(status.Conditions, "ProxySidecarRestartSucceeded"), meta.FindStatusCondition(status.Conditions, "Ready")
	require.NotNil(t, restart)
	require.NotNil(t, ready)
	assert.Equal(t, want, verdict{string(status.State), string(restart.Status), restart.Reason, restart.Message, string(ready.Status), ready.Reason})
	assert.Equal(t, status.State == "Ready", status.Description == "", "description %q", status.Description)
}

// holds asserts that further passes end as want.
func (s *scene) holds(want verdict) {
	s.t.Helper()
	enough := len(s.passes()) + 3
	eventually(s.t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, len(s.passes()), enough) })
	s.check(s.t, want)
}

func (s *scene) passes() []line {
	return s.controller.lines(func(l line) bool { return l.Msg == "Pass ended" })
}

// states lists those that passes have ended in, without repeats.
func (s *scene) states() (states []string) {
	for _, pass := range s.passes() {
		states = append(states, pass.State)
	}
	return slices.Compact(states)
}

func (s *scene) assertStates(want ...string) {
	s.t.Helper()
	// The log follows the status.
	eventually(s.t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, len(s.states()), len(want)) })
	assert.Equal(s.t, want, s.states())
}

// patches counts the controller's tries at patching a workload.
func (s *scene) patches(workload client.Object) int {
	return s.apiProxy.count(http.MethodPatch, "s/"+workload.GetName())
}

// assertUntouched checks that the controller has written to no workload and no pod.
func (s *scene) assertUntouched() {
	s.t.Helper()
	assert.Empty(s.t, s.apiProxy.seen(func(c call) bool {
		return c.method != http.MethodGet && !c.query.Has("dryRun") && !strings.Contains(c.path, "/events") && !strings.Contains(c.path, "/istios/")
	}))
}
