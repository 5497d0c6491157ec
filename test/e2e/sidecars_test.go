//go:build e2e && linux

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
	"github.com/podrunner/gitlab-runner/test/mesh"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// The test registry serves one image under any tag.
const (
	sidecarsOldProxy = images.Host + "/pause:1.26.4"
	sidecarsNewProxy = images.Host + "/pause:1.27.1"
)

func TestSidecarsRollBesideARunningJob(t *testing.T) {
	image := harness.BuildImage(t, "podrunner-controllers", "podrunner-controllers")
	t.Parallel()
	site := newChartEnv(t, harness.Options{})
	installIstio(t, site.Env)
	injector := mesh.NewInjector(t, site.Client, site.Namespace, "mesh", site.Namespace, corev1.Container{Image: sidecarsOldProxy})

	site.Start(harness.Config{Kubernetes: `pod_labels = {mesh = "` + site.Namespace + `"}`})
	gate, open := site.Gate()
	job := site.Queue(harness.Counter(gate))
	deployInMesh(t, site.Env, "web", nil)
	deployInMesh(t, site.Env, "native", map[string]string{mesh.NativeAnnotation: "true"})
	deployInMesh(t, site.Env, "podrunner", nil)
	awaitProxies := func(image string, apps ...string) {
		harness.Await(t, "ready pods with "+image, func() bool {
			pods := slices.DeleteFunc(site.Pods(), func(pod corev1.Pod) bool { return !slices.Contains(apps, pod.Labels["app.kubernetes.io/name"]) })
			return len(pods) == len(apps) && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
				return mesh.ProxyImage(&pod) != image || pod.Status.Phase != corev1.PodRunning
			})
		})
	}
	awaitProxies(sidecarsOldProxy, "web", "native", "podrunner")
	job.Reached(t, "half")
	jobPod := site.Pod(job)
	require.Equal(t, sidecarsOldProxy, mesh.ProxyImage(jobPod))

	injector.Inject(corev1.Container{Image: sidecarsNewProxy})
	helm := append(site.flags(), "install", "mesh", "deploy/controllers", "--set", "image.name="+image,
		"--set", "sidecars.enabled=true,sidecars.settings.backoff-cap=2s,sidecars.settings.proxy-image="+sidecarsNewProxy)
	harness.RunProgram(t, "", programs.Helm.Path(t), helm...)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(site.kubectl("logs", "deployment/mesh-sidecars", "--tail=40"))
		}
		harness.RunProgram(t, "", programs.Helm.Path(t), append(site.flags(), "uninstall", "mesh")...)
	})
	site.kubectl("rollout", "status", "deployment/mesh-sidecars", "--timeout", harness.Patience.String())

	awaitProxies(sidecarsNewProxy, "web", "native")
	kubectl(t, site.Env, "", "wait", "--namespace=kyma-system", "istio/default", "--for=condition=Ready", "--timeout", harness.Patience.String())
	assert.Regexp(t, `default +Ready +ProxySidecarRestartSucceeded`, kubectl(t, site.Env, "", "get", "istios", "--namespace=kyma-system"))
	for name, generation := range map[string]int64{"web": 2, "native": 2, "podrunner": 1} {
		deployment, err := site.Client.AppsV1().Deployments(site.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, generation, deployment.Generation, name)
	}
	after := site.Pod(job)
	assert.Equal(t, jobPod.UID, after.UID)
	assert.Nil(t, after.DeletionTimestamp)

	open()
	harness.CountedOnce(t, job)
}

func kubectl(t *testing.T, s *harness.Env, input string, args ...string) string {
	t.Helper()
	return harness.RunProgram(t, input, programs.Kubectl.Path(t), append([]string{"--kubeconfig", s.Cluster.Kubeconfig}, args...)...)
}

// installIstio makes what the controller looks for. The namespaces and the CRD stay, as
// their removal would take long and get in the way of the next run.
func installIstio(t *testing.T, s *harness.Env) {
	kubectl(t, s, `---
{apiVersion: v1, kind: Namespace, metadata: {name: kyma-system}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}
`, "apply", "-f", "deploy/crds", "-f", "-")
	kubectl(t, s, "", "wait", "crd/istios.operator.kyma-project.io", "--for=condition=Established", "--timeout", harness.Patience.String())

	objects := `---
{apiVersion: operator.kyma-project.io/v1alpha2, kind: Istio, metadata: {name: default, namespace: kyma-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: istiod, namespace: istio-system}}
---
apiVersion: v1
kind: Pod
metadata: {name: istiod, namespace: istio-system, labels: {app: istiod}}
spec:
  serviceAccountName: istiod
  terminationGracePeriodSeconds: 0
  containers: [{name: discovery, image: "` + sidecarsNewProxy + `"}]
`
	kubectl(t, s, objects, "apply", "-f", "-")
	t.Cleanup(func() { kubectl(t, s, objects, "delete", "-f", "-") })
}

func deployInMesh(t *testing.T, s *harness.Env, name string, annotations map[string]string) {
	labels := map[string]string{"app.kubernetes.io/name": name, "mesh": s.Namespace}
	_, err := s.Client.AppsV1().Deployments(s.Namespace).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations},
				Spec: corev1.PodSpec{
					Containers:                    []corev1.Container{{Name: "app", Image: images.Pause}},
					TerminationGracePeriodSeconds: new(int64(0)),
				},
			},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}
