//go:build controlplane && linux

package deploy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const required = "image: example.test/podrunner:1\ngitlabUrl: https://gitlab.test\nrunnerToken: glrt-secret\n"

// helm renders the chart. It talks to no cluster.
func helm(t *testing.T, values string) (string, error) {
	cmd := exec.Command(programs.Helm.Path(t), "template", "ci", "./runner", "--namespace=tools", "--values=-")
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	cmd.Stdin = strings.NewReader(values)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

type release struct {
	objects  map[string]string
	warnings string
}

func render(t *testing.T, values string) release {
	output, err := helm(t, values)
	require.NoError(t, err, output)
	r := release{objects: map[string]string{}}
	for _, document := range strings.Split("\n"+output, "\n---\n")[1:] {
		var object metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		r.objects[object.Kind] = document
	}
	r.warnings = decode[appsv1.Deployment](t, r.objects["Deployment"]).Annotations["podrunner.dev/warnings"]
	return r
}

func decode[T appsv1.Deployment | corev1.Secret | corev1.ServiceAccount | rbacv1.Role | rbacv1.RoleBinding](t *testing.T, document string) (object T) {
	require.NotEmpty(t, document)
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), &object))
	return object
}

func TestEveryValueHasItsEffect(t *testing.T) {
	t.Parallel()
	values, err := os.ReadFile("testdata/values.yaml")
	require.NoError(t, err)
	r := render(t, string(values))
	assert.Empty(t, r.warnings)

	deployment := decode[appsv1.Deployment](t, r.objects["Deployment"])
	pod, runner := deployment.Spec.Template, deployment.Spec.Template.Spec.Containers[0]
	assert.Equal(t, "ci-gitlab-runner", deployment.Name)
	assert.Equal(t, map[string]string{"app": "ci-gitlab-runner"}, deployment.Spec.Selector.MatchLabels)
	assert.EqualValues(t, 3, *deployment.Spec.Replicas)
	assert.Subset(t, pod.Labels, map[string]string{"app": "ci-gitlab-runner", "team": "7"})
	assert.Subset(t, pod.Annotations, map[string]string{"note": "a: \"b\"", "prometheus.io/scrape": "true", "prometheus.io/port": "9000"})
	assert.Equal(t, "robot", pod.Spec.ServiceAccountName)
	assert.EqualValues(t, 3600, *pod.Spec.TerminationGracePeriodSeconds)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.Spec.ImagePullSecrets)
	assert.Equal(t, map[string]string{"pool": "ci"}, pod.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "ci", Operator: "Exists"}}, pod.Spec.Tolerations)
	assert.NotNil(t, pod.Spec.Affinity.PodAntiAffinity)
	assert.Equal(t, "high", pod.Spec.PriorityClassName)
	assert.Equal(t, "example.test/ci/podrunner:1.5", runner.Image)
	assert.Equal(t, resource.MustParse("128Mi"), runner.Resources.Limits["memory"])
	assert.Subset(t, runner.Env, []corev1.EnvVar{
		{Name: "CI_SERVER_URL", Value: "https://gitlab.test"}, {Name: "LISTEN_ADDRESS", Value: ":9000"},
		{Name: "RUNNER_OUTPUT_LIMIT", Value: "10000000"},
		{Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}},
	})
	assert.Contains(t, runner.VolumeMounts, corev1.VolumeMount{Name: "patches", MountPath: "/patches"})
	assert.Contains(t, runner.Env, corev1.EnvVar{Name: "TMPDIR", Value: "/var/tmp/podrunner"})
	assert.Contains(t, runner.VolumeMounts, corev1.VolumeMount{Name: "podrunner-tmp", MountPath: "/var/tmp/podrunner"})
	assert.Contains(t, pod.Spec.Volumes, corev1.Volume{Name: "podrunner-tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})

	var mounted []string
	for _, source := range pod.Spec.Volumes[1].Projected.Sources {
		mounted = append(mounted, source.Secret.Name)
	}
	mounted = append(mounted, pod.Spec.Volumes[2].Secret.SecretName, pod.Spec.Volumes[3].Name)
	assert.Equal(t, []string{"ci-gitlab-runner-config", "token", "s3access", "more", "authority", "patches"}, mounted)

	files := decode[corev1.Secret](t, r.objects["Secret"]).Data
	globals, problems, err := config.Parse("globals", files["podrunner-globals.toml"])
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Equal(t, config.Config{Concurrent: 40, CheckInterval: 7, LogLevel: "warn", LogFormat: "json"}, *globals)
	assert.Contains(t, string(files["podrunner-template.toml"]), `name = "ci-gitlab-runner"`)

	account := decode[corev1.ServiceAccount](t, r.objects["ServiceAccount"])
	assert.Equal(t, map[string]string{"role": "tools"}, account.Annotations)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "shared"}}, account.ImagePullSecrets)
	binding := decode[rbacv1.RoleBinding](t, r.objects["RoleBinding"])
	assert.Equal(t, "jobs", binding.Namespace)
	assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Name: "robot", Namespace: "tools"}}, binding.Subjects)
	assert.Contains(t, r.objects["ServiceMonitor"], `"release":"prometheus"`)
	assert.Contains(t, r.objects["ServiceMonitor"], `interval: "15s"`)
}

func TestRoleGrowsWithTheConfig(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kubernetes, values, kind, namespace string
		more                                []string
	}{
		"no namespace": {namespace: "default"},
		"switched off": {namespace: "default", kubernetes: "pod_disruption_budget = false\n# namespace_per_job = true"},
		"budget":       {namespace: "ci", kubernetes: "Namespace = 'ci' # ours\r\npod_disruption_budget=true", more: []string{"poddisruptionbudgets create"}},
		"availability": {namespace: "default", kubernetes: "resource_availability_check_max_attempts = 3", more: []string{"serviceaccounts get"}},
		"variable":     {namespace: "b", kubernetes: `namespace = "a"`, values: "envVars: [{name: KUBERNETES_NAMESPACE, value: b}]\nrbac: {create: true}"},
		"own rules":    {namespace: "default", values: "rbac: {create: true, rules: [{resources: [configmaps]}]}", more: []string{"configmaps *"}},
		"per job": {kind: "Cluster", kubernetes: "namespace_per_job = true", values: "rbac: {create: true, clusterWideAccess: true}",
			more: []string{"namespaces create delete"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			template, err := json.Marshal("[[runners]]\n[runners.kubernetes]\n" + test.kubernetes)
			require.NoError(t, err)
			if test.values == "" {
				test.values = "rbac: {create: true}"
			}
			r := render(t, required+test.values+"\nrunners: {config: "+string(template)+"}")
			role := decode[rbacv1.Role](t, r.objects[test.kind+"Role"])
			var rights []string
			for _, rule := range role.Rules {
				rights = append(rights, strings.Join(append(rule.Resources, rule.Verbs...), " "))
			}
			assert.Equal(t, append([]string{
				"pods create get list watch patch delete", "pods/exec pods/attach create get", "pods/log get",
				"secrets create get list update delete", "leases create get list update delete", "events list", "localsubjectaccessreviews create",
			}, test.more...), rights)
			assert.Equal(t, test.namespace, role.Namespace)
		})
	}
}

func TestTheRunnerIsNeverTheDefaultAccount(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"": "ci-gitlab-runner",
		"rbac: {create: true}\nserviceAccount: {create: false}":            "ci-gitlab-runner",
		"rbac: {create: true}\nserviceAccount: {create: false, name: own}": "own",
		"rbac: {serviceAccountName: own}":                                  "own",
	} {
		r := render(t, required+values)
		assert.Equal(t, want, decode[appsv1.Deployment](t, r.objects["Deployment"]).Spec.Template.Spec.ServiceAccountName, values)
		assert.Equal(t, want != "own", r.objects["ServiceAccount"] != "", values)
		if binding, granted := r.objects["RoleBinding"]; granted {
			assert.Equal(t, want, decode[rbacv1.RoleBinding](t, binding).Subjects[0].Name, values)
		}
	}
}

func TestOtherValuesAreNamed(t *testing.T) {
	t.Parallel()
	r := render(t, required+"unregisterRunners: true\nrbac: {podSecurityPolicy: {enabled: false}}\nrunners: {cache: {cacheType: s3}}\nglobal: {}")
	const unused = "rbac.podSecurityPolicy, runners.cache.cacheType, unregisterRunners"
	assert.Contains(t, r.warnings, "no effect in this chart: "+unused+"\n")
	assert.Contains(t, r.warnings, "rbac.create is false")
	assert.NotContains(t, r.objects["Deployment"], "glrt-secret")
	assert.NotContains(t, r.objects, "Role")
}

func TestBadValuesNameTheirCure(t *testing.T) {
	t.Parallel()
	for values, message := range map[string]string{
		"gitlabUrl: https://gitlab.test\nrunnerToken: t":                                 "image is required",
		"image: podrunner\nrunnerToken: t":                                               "gitlabUrl is required",
		"image: podrunner\ngitlabUrl: https://gitlab.test\nrunnerRegistrationToken: t":   "A registration token will not do",
		"image: {image: gitlab-org/gitlab-runner}\ngitlabUrl: https://g\nrunnerToken: t": "which is GitLab Runner",
		required + "concurrent: many":                                                    "concurrent",
		required + "serviceAccount: {name: default}":                                     "jobs would have its rights",
		required + "logLevel: loud":                                                      "logLevel",
		required + "rbac: {create: true}\nrunners: {config: 'namespace_per_job = true'}": "rbac.clusterWideAccess=true",
	} {
		output, err := helm(t, values)
		assert.Error(t, err, values)
		assert.Contains(t, output, message)
	}
}

func TestSchemaListsTheUsedValues(t *testing.T) {
	t.Parallel()
	type tree map[string]tree
	type schema struct{ Properties map[string]schema }
	var shape func(schema) tree
	shape = func(s schema) (keys tree) {
		if s.Properties != nil {
			keys = tree{}
		}
		for key, property := range s.Properties {
			keys[key] = shape(property)
		}
		return keys
	}
	var (
		declared schema
		used     tree
	)
	text, err := os.ReadFile("runner/values.schema.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &declared))
	text, err = os.ReadFile("runner/files/used-values.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &used))
	assert.Equal(t, shape(declared), used)
}
