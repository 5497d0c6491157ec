//go:build controlplane && linux

package deploy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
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
	// objects has the last of each kind, and all has every one.
	objects  map[string]string
	all      map[string][]string
	warnings string
}

func render(t *testing.T, values string) release {
	output, err := helm(t, values)
	require.NoError(t, err, output)
	r := release{objects: map[string]string{}, all: map[string][]string{}}
	for _, document := range strings.Split("\n"+output, "\n---\n")[1:] {
		var object metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		r.objects[object.Kind], r.all[object.Kind] = document, append(r.all[object.Kind], document)
	}
	r.warnings = decode[appsv1.Deployment](t, r.objects["Deployment"]).Annotations["podrunner.dev/warnings"]
	return r
}

func (r release) pod(t *testing.T) corev1.PodTemplateSpec {
	return decode[appsv1.Deployment](t, r.objects["Deployment"]).Spec.Template
}

func (r release) roleNamespaces(t *testing.T) (namespaces []string) {
	for _, role := range r.all["Role"] {
		namespaces = append(namespaces, decode[rbacv1.Role](t, role).Namespace)
	}
	return namespaces
}

// withConfig is the required values, and runners.config or another of that table's keys.
func withConfig(key, toml string) string {
	text, _ := json.Marshal(toml)
	return required + "runners: {" + key + ": " + string(text) + "}\n"
}

type kind interface {
	appsv1.Deployment | corev1.Secret | corev1.ConfigMap | corev1.Service | corev1.ServiceAccount | rbacv1.Role | rbacv1.RoleBinding |
		policyv1.PodDisruptionBudget | autoscalingv2.HorizontalPodAutoscaler | networkingv1.Ingress
}

func decode[T kind](t *testing.T, document string) (object T) {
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
	assert.Subset(t, pod.Labels, map[string]string{"app": "ci-gitlab-runner", "team": "7", "of": "CI"})
	assert.Subset(t, pod.Annotations, map[string]string{"note": "a: \"b\"", "vault": `{{ with secret "a" }}{{ end }}`, "prometheus.io/scrape": "true", "prometheus.io/port": "9000"})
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
	assert.Equal(t, config.Config{
		Concurrent: 40, CheckInterval: 7, LogLevel: "warn", LogFormat: "json", ShutdownTimeout: 45, ConnectionMaxAge: new(5 * time.Minute),
	}, *globals)
	assert.Contains(t, string(files["podrunner-template.toml"]), `name = "ci-gitlab-runner"`)

	account := decode[corev1.ServiceAccount](t, r.objects["ServiceAccount"])
	assert.Equal(t, map[string]string{"role": "tools"}, account.Annotations)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "shared"}}, account.ImagePullSecrets)
	binding := decode[rbacv1.RoleBinding](t, r.objects["RoleBinding"])
	assert.Equal(t, "jobs", binding.Namespace)
	assert.Equal(t, []rbacv1.Subject{{Kind: "ServiceAccount", Name: "robot", Namespace: "tools"}}, binding.Subjects)
	assert.Contains(t, r.objects["ServiceMonitor"], `"release":"prometheus"`)
	assert.Contains(t, r.objects["ServiceMonitor"], `interval: "15s"`)
	assert.Regexp(t, `(?s)namespace: "monitoring".*matchNames: \["tools"\].*podMetricsEndpoints.*labeldrop`, r.objects["PodMonitor"])

	assert.Contains(t, runner.Args, "--name=ci: $x")
	assert.Equal(t, "echo ci \n", string(files["podrunner-pre-entrypoint"]))
	assert.Contains(t, runner.VolumeMounts, corev1.VolumeMount{Name: "podrunner-scratch", MountPath: "/tmp"})
	assert.Subset(t, runner.Env, []corev1.EnvVar{
		{Name: "HTTPS_PROXY", Value: "http://proxy.test:3128"}, {Name: "RETRIES", Value: "3"},
		{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "proxy"}, Key: "password"}}},
	})
	assert.Equal(t, "shared", runner.EnvFrom[0].ConfigMapRef.Name)
	assert.Equal(t, map[string]string{"patch.yaml": "a: {{ .Values.stays }}"}, decode[corev1.ConfigMap](t, r.objects["ConfigMap"]).Data)
	assert.Contains(t, runner.VolumeMounts, corev1.VolumeMount{Name: "podrunner-files", MountPath: "/configmaps", ReadOnly: true})
	assert.Contains(t, r.objects["Namespace"], "ci-jobs")
	assert.Contains(t, r.objects["LimitRange"], "{name: ci}")
	assert.Equal(t, []corev1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"gitlab.test"}}}, pod.Spec.HostAliases)
	assert.Equal(t, []string{"runner", "Default", "test", "packer", "sandbox", "beside", "before"}, []string{
		pod.Spec.Hostname, string(pod.Spec.DNSPolicy), pod.Spec.DNSConfig.Searches[0], pod.Spec.SchedulerName, *pod.Spec.RuntimeClassName,
		pod.Spec.Containers[1].Name, pod.Spec.InitContainers[0].Name,
	})
	assert.Equal(t, new(true), pod.Spec.AutomountServiceAccountToken)
	assert.Equal(t, deployment.Spec.Selector, pod.Spec.TopologySpreadConstraints[0].LabelSelector)
	assert.Equal(t, []string{"true", "ci", "Recreate", "sleep"}, []string{
		deployment.Annotations["reload"], deployment.Labels["tier"], string(deployment.Spec.Strategy.Type), runner.Lifecycle.PreStop.Exec.Command[0],
	})
	assert.Equal(t, []int32{0, 9, 60, 4}, []int32{
		*deployment.Spec.RevisionHistoryLimit, runner.LivenessProbe.TimeoutSeconds, runner.LivenessProbe.PeriodSeconds, runner.ReadinessProbe.InitialDelaySeconds,
	})
	budget := decode[policyv1.PodDisruptionBudget](t, r.objects["PodDisruptionBudget"]).Spec
	assert.Equal(t, "50%", budget.MinAvailable.String())
	assert.Equal(t, deployment.Spec.Selector, budget.Selector)
	service := decode[corev1.Service](t, r.objects["Service"])
	assert.Equal(t, []corev1.ServicePort{{Name: "metrics", Port: 9000, NodePort: 30252}}, service.Spec.Ports)
	assert.Equal(t, []string{"NodePort", "b"}, []string{string(service.Spec.Type), service.Annotations["a"]})
}

func TestAnAutoscalerSetsTheReplicas(t *testing.T) {
	t.Parallel()
	r := render(t, required+"hpa: {minReplicas: 2, maxReplicas: 5}\npodDisruptionBudget: {enabled: false, minAvailable: 1}")
	assert.Nil(t, decode[appsv1.Deployment](t, r.objects["Deployment"]).Spec.Replicas)
	scaler := decode[autoscalingv2.HorizontalPodAutoscaler](t, r.objects["HorizontalPodAutoscaler"]).Spec
	assert.Equal(t, []int32{2, 5}, []int32{*scaler.MinReplicas, scaler.MaxReplicas})
	assert.NotContains(t, r.objects, "PodDisruptionBudget")
}

func TestTheWebTerminalsAddress(t *testing.T) {
	t.Parallel()
	for values, address := range map[string]string{
		"publicIP: 192.0.2.7":                                                     "192.0.2.7:9000",
		"serviceType: ClusterIP, externalPort: 9001":                              "ci-gitlab-runner-session-server.tools.svc:9001",
		"serviceType: NodePort, nodePort: 30900, publicIP: '2001:db8::1'":         "[2001:db8::1]:30900",
		"ingress: {enabled: true, host: terminal.test, tls: [{secretName: tls}]}": "terminal.test:443",
		"timeout: 60": "",
	} {
		r := render(t, required+"sessionServer: {enabled: true, "+values+"}")
		globals := string(decode[corev1.Secret](t, r.objects["Secret"]).Data["podrunner-globals.toml"])
		assert.Equal(t, address != "", strings.Contains(globals, "listen_address = \":8093\"\nadvertise_address = \""+address+"\"\nsession_timeout = 1800"), globals)
		assert.Equal(t, address == "", strings.Contains(r.warnings, "the web terminal is off"), values)
		port := decode[corev1.Service](t, r.objects["Service"]).Spec.Ports[0].TargetPort.String()
		assert.Contains(t, r.pod(t).Spec.Containers[0].Ports, corev1.ContainerPort{Name: port, ContainerPort: 8093})
		if strings.HasPrefix(values, "ingress") {
			assert.Equal(t, []networkingv1.IngressTLS{{Hosts: []string{"terminal.test"}, SecretName: "tls"}}, decode[networkingv1.Ingress](t, r.objects["Ingress"]).Spec.TLS)
		}
	}
}

func TestRolesAreWhereTheJobsAre(t *testing.T) {
	t.Parallel()
	const entry = "[[runners]]\n[runners.kubernetes]\n"
	for name, test := range map[string]struct {
		values string
		want   []string
	}{
		"the default config":     {required, []string{"tools"}},
		"no namespace":           {withConfig("config", entry), []string{"tools"}},
		"no entry":               {withConfig("config", ""), []string{"tools"}},
		"a label of that name":   {withConfig("config", entry+"pod_labels = { namespace = 'a' }\nnamespace = 'ci'"), []string{"ci"}},
		"a key of another table": {withConfig("config", entry+"[runners.kubernetes.pod_labels]\nnamespace = 'a'"), []string{"tools"}},
		"a line of a script":     {withConfig("config", "[[runners]]\npre_build_script = '''\nnamespace = a\n'''"), []string{"tools"}},
		"as an editor saves it":  {withConfig("config", "\uFEFF[[Runners]]\r\nKubernetes.Namespace = 'ci' # ours\r\n"), []string{"ci"}},
		"several entries":        {withConfig("config", entry+"namespace = 'a'\n"+entry+entry+"namespace = 'a'"), []string{"a", "tools"}},
		"a whole config":         {withConfig("configOverride", "concurrent = 1\n"+entry+"namespace = '{{ .Release.Name }}'"), []string{"ci"}},
		"jobNamespace":           {required + "runners: {jobNamespace: a}\n", []string{"a"}},
		"a variable":             {withConfig("config", entry+"namespace = 'a'") + "extraEnv: {KUBERNETES_NAMESPACE: b}\n", []string{"b"}},
		"one that was left":      {required + "runners: {previousNamespaces: [old, tools]}\n", []string{"tools", "old"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := render(t, test.values+"rbac: {create: true}")
			assert.ElementsMatch(t, test.want, r.roleNamespaces(t))
			assert.Len(t, r.all["RoleBinding"], len(test.want))
		})
	}
}

func TestTheTokenIsAMountedFile(t *testing.T) {
	t.Parallel()
	const base = "image: podrunner\ngitlabUrl: https://gitlab.test\n"
	first := render(t, base+"runnerToken: glrt-first")
	assert.Empty(t, first.pod(t).Spec.InitContainers)
	assert.NotContains(t, first.objects, "Job", "what applies a rendered chart would run the hook at once")

	second := render(t, base+"runnerRegistrationToken: glrt-second")
	assert.Equal(t, "glrt-second", string(decode[corev1.Secret](t, second.objects["Secret"]).Data["runner-token"]))
	assert.Equal(t, first.pod(t), second.pod(t), "a new token starts no new pod")
	assert.NotEqual(t, first.pod(t), render(t, base+"runnerToken: glrt-first\nconcurrent: 3").pod(t))

	fromVariable := render(t, base+"extraEnvFrom: {CI_SERVER_TOKEN: {secretKeyRef: {name: runner, key: token}}}")
	source := fromVariable.pod(t).Spec.Volumes[1].Projected.Sources[1].Secret
	assert.Equal(t, "runner", source.Name)
	assert.Equal(t, []corev1.KeyToPath{{Key: "token", Path: "runner-token"}}, source.Items)

	whole := render(t, "image: podrunner\nrunners: {configOverride: \"[[runners]]\\nurl = 'https://g'\\ntoken = 'glrt-own'\"}")
	assert.Contains(t, whole.pod(t).Spec.Containers[0].Env, corev1.EnvVar{Name: "PODRUNNER_BASE_CONFIG", Value: "/secrets/podrunner-template.toml"})
	assert.Equal(t, []string{"--default-namespace=tools"}, whole.pod(t).Spec.Containers[0].Args)
	assert.NotContains(t, whole.objects["Deployment"], "glrt-own")
}

func TestRoleGrowsWithTheConfig(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kubernetes, values, kind, namespace string
		more                                []string
	}{
		"switched off": {namespace: "tools", kubernetes: "pod_disruption_budget = false\n# namespace_per_job = true"},
		"budget":       {namespace: "ci", kubernetes: "Namespace = 'ci' # ours\r\npod_disruption_budget=true", more: []string{"poddisruptionbudgets create"}},
		"availability": {namespace: "tools", kubernetes: "resource_availability_check_max_attempts = 3", more: []string{"serviceaccounts get"}},
		"variable":     {namespace: "b", kubernetes: `namespace = "a"`, values: "envVars: [{name: KUBERNETES_NAMESPACE, value: b}]\nrbac: {create: true}"},
		"workspaces":   {namespace: "tools", kubernetes: "[runners.kubernetes.workspaces]\nsize = '1Gi'", more: []string{"persistentvolumeclaims create list update delete"}},
		"workspaces by a variable": {namespace: "tools", values: "envVars: [{name: KUBERNETES_WORKSPACES_SIZE, value: 1Gi}]\nrbac: {create: true}",
			more: []string{"persistentvolumeclaims create list update delete"}},
		"own rules": {namespace: "tools", values: "rbac: {create: true, rules: [{resources: [configmaps]}]}", more: []string{"configmaps *"}},
		"per job": {kind: "Cluster", kubernetes: "namespace_per_job = true", values: "rbac: {create: true, clusterWideAccess: true}",
			more: []string{"namespaces create delete"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.values == "" {
				test.values = "rbac: {create: true}"
			}
			r := render(t, withConfig("config", "[[runners]]\n[runners.kubernetes]\n"+test.kubernetes)+test.values)
			role := decode[rbacv1.Role](t, r.objects[test.kind+"Role"])
			var rights []string
			for _, rule := range role.Rules {
				rights = append(rights, strings.Join(append(rule.Resources, rule.Verbs...), " "))
			}
			assert.Equal(t, append([]string{
				"pods create get list watch patch delete", "pods/exec pods/attach create get", "pods/log get",
				"secrets create get list update delete", "leases create get list update delete", "events list watch", "localsubjectaccessreviews create",
				"configmaps create list watch update", "pods/resize patch",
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
	r := render(t, required+`
unregisterRunners: true
runnerRegistrationToken: old
podLabels: {app: other}
metrics: {podMonitor: {enabled: true}}
runners: {cache: {cacheType: s3}}`)
	const unused = "metrics.podMonitor, podLabels.app, runnerRegistrationToken, runners.cache.cacheType, unregisterRunners"
	assert.Contains(t, r.warnings, "no effect in this chart: "+unused+"\n")
	assert.Contains(t, r.warnings, "rbac.create is false")
	assert.NotContains(t, r.objects["Deployment"], "glrt-secret")
	assert.NotContains(t, r.objects, "Role")

	whole := render(t, withConfig("configOverride", "log_level = '{{ .Values.logLevel }}'")+"concurrent: 3\nlogLevel: warn")
	assert.Contains(t, whole.warnings, "no effect in this chart: concurrent\n")
}

func TestValuesThatAskForNothingGetNoWarning(t *testing.T) {
	t.Parallel()
	assert.Empty(t, render(t, required+`
global: {a: b}
useTini: false
unregisterRunners: false
sentryDsn: ""
logLevel:
tolerations: {}
topologySpreadConstraints: {}
sessionServer: {enabled: false, ingress: {enabled: false, tls: [{secretName: a}]}}
rbac: {create: true, podSecurityPolicy: {enabled: false, resourceNames: [gitlab-runner]}}
runners:
  builds: {}
  helpers: {cpuLimit: ""}
  job: {image: alpine}
  config: '[[runners]]

    kubernetes.image = "{{ .Values.runners.job.image }}"'`).warnings)
}

func TestBadValuesNameTheirCure(t *testing.T) {
	t.Parallel()
	for values, message := range map[string]string{
		"gitlabUrl: https://gitlab.test\nrunnerToken: t":                                                  "image is required",
		"image: podrunner\nrunnerToken: t":                                                                "gitlabUrl is required",
		"image: podrunner\ngitlabUrl: https://gitlab.test\nrunnerRegistrationToken: t":                    "A registration token will not do",
		"image: {image: gitlab-org/gitlab-runner}\ngitlabUrl: https://g\nrunnerToken: t":                  "which is GitLab Runner",
		required + "concurrent: many":                                                                     "concurrent",
		required + "serviceAccount: {name: default}":                                                      "jobs would have its rights",
		required + "logLevel: loud":                                                                       "logLevel",
		withConfig("config", "[[runners]]\nkubernetes.namespace_per_job = true") + "rbac: {create: true}": "rbac.clusterWideAccess=true",
		withConfig("config", "[[runners]]\nname = open"):                                                  "runners.config cannot be read: toml: line 2",
		withConfig("configOverride", "[runners.kubernetes]"):                                              "runners.configOverride cannot be read: it needs the line [[runners]]",
		required + "runners: {executor: docker}":                                                          "kubernetes",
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

func TestEveryLabelIsATemplate(t *testing.T) {
	t.Parallel()
	labels := render(t, required+`podLabels: {kube: "{{ .Capabilities.KubeVersion.Major }}", plain: '{{ lower "CI" }}', number: 12345678}`).pod(t).Labels
	assert.Subset(t, labels, map[string]string{"kube": "1", "plain": "ci", "number": "12345678"})
}

func TestTheRunnerKnowsItsRelease(t *testing.T) {
	t.Parallel()
	assert.Contains(t, render(t, required).pod(t).Spec.Containers[0].Env, corev1.EnvVar{Name: "PODRUNNER_RELEASE", Value: "tools/ci"})
}
