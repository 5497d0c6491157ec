package pod

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

func TestClosedGatesChangeNothingAndWarn(t *testing.T) {
	overwrites := []string{
		"KUBERNETES_NAMESPACE_OVERWRITE=x", "KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=x", "KUBERNETES_BEARER_TOKEN=bearer",
		"KUBERNETES_POD_LABELS_1=a=b", "KUBERNETES_POD_ANNOTATIONS_1=a=b", "KUBERNETES_NODE_SELECTOR_1=a=b", "KUBERNETES_NODE_TOLERATIONS_1=",
		"KUBERNETES_CPU_LIMIT=1", "KUBERNETES_HELPER_MEMORY_REQUEST=1", "KUBERNETES_POD_CPU_REQUEST=1",
	}
	plain, objects := scene{}.build(t), scene{variables: overwrites}.build(t)
	plain.container(BuildContainer).Env, objects.container(BuildContainer).Env = nil, nil

	assert.Equal(t, plain.Pod, objects.Pod)
	assert.Empty(t, objects.BearerToken)
	for _, v := range variables(overwrites...) {
		assert.Contains(t, objects.warned(), v.Key+" is ignored")
	}
}

func TestEveryResourceVariable(t *testing.T) {
	for prefix, container := range map[string]string{"": "build", "helper_": "helper", "service_": "svc-0", "pod_": ""} {
		for _, name := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage"} {
			if container == "" && name == "ephemeral-storage" {
				continue
			}
			key := prefix + strings.ReplaceAll(string(name), "-", "_")
			variable := "KUBERNETES_" + strings.ToUpper(key)
			s := scene{
				kubernetes: fmt.Sprintf("%s_request_overwrite_max_allowed = \"2\"\n%[1]s_limit_overwrite_max_allowed = \"3\"", key),
				variables:  []string{variable + "_REQUEST=2", variable + "_LIMIT=3"},
				services:   []job.Image{{Name: "db"}},
			}
			objects := s.build(t)
			got := objects.Pod.Spec.Resources
			if container != "" {
				got = &objects.container(container).Resources
			}
			assert.Equal(t, &corev1.ResourceRequirements{
				Requests: corev1.ResourceList{name: resource.MustParse("2")},
				Limits:   corev1.ResourceList{name: resource.MustParse("3")},
			}, got, key)

			s.variables = []string{variable + "_REQUEST=2001m"}
			s.isRefused(t, "is above the runner's "+key+"_request_overwrite_max_allowed, 2")
		}
	}
}

func TestOpenGatesRefuse(t *testing.T) {
	const gates = `
		memory_request = "64Mi"
		memory_limit_overwrite_max_allowed = "1Gi"
		cpu_limit_overwrite_max_allowed = "many"
		namespace_overwrite_allowed = "^ci-"
		service_account_overwrite_allowed = "("
		pod_labels_overwrite_allowed = "^env=prod-"
		pod_annotations_overwrite_allowed = ".*"
		node_selector_overwrite_allowed = "^kubernetes.io/"
		node_tolerations_overwrite_allowed = "^gpu"`
	for assignments, want := range map[string]string{
		"KUBERNETES_MEMORY_LIMIT=-1":                          "is not a quantity of zero or more",
		"KUBERNETES_MEMORY_LIMIT=0":                           "would mean no limit",
		"KUBERNETES_MEMORY_LIMIT=1e999999999":                 "is not a quantity",
		"KUBERNETES_MEMORY_LIMIT=99999999999Ei":               "is above",
		"KUBERNETES_MEMORY_LIMIT=32Mi":                        "memory_request, 64Mi, is above memory_limit, 32Mi",
		"KUBERNETES_MEMORY_LIMIT=$$BIG;BIG=2Gi":               `"2Gi" is above`,
		"KUBERNETES_CPU_LIMIT=1":                              `cpu_limit_overwrite_max_allowed, "many", is not a quantity`,
		"KUBERNETES_NAMESPACE_OVERWRITE=kube-system":          "does not match the runner's namespace_overwrite_allowed",
		"KUBERNETES_NAMESPACE_OVERWRITE=ci-/../kube-system":   "is not a valid name",
		"KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=admin":          "is not a regular expression",
		"KUBERNETES_POD_LABELS_1=env=prod-":                   `"env=prod" does not match`,
		"KUBERNETES_POD_ANNOTATIONS_1=no value":               "is not key=value",
		"KUBERNETES_POD_ANNOTATIONS_1=bad key=1":              "is not key=value",
		"KUBERNETES_NODE_SELECTOR_1=kubernetes.io/os=windows": "Windows nodes are not supported",
		"KUBERNETES_NODE_TOLERATIONS_1=":                      "does not match the runner's node_tolerations_overwrite_allowed",
	} {
		scene{kubernetes: gates, variables: strings.Split(assignments, ";")}.isRefused(t, want)
	}
	scene{kubernetes: gates, runner: `environment = ["KUBERNETES_MEMORY_LIMIT=2Gi"]`}.isRefused(t, "is above")
	scene{kubernetes: gates, variables: []string{"KUBERNETES_POD_ANNOTATIONS_1=a=" + strings.Repeat("x", maxOverwriteSize)}}.isRefused(t, "longer than 64 KiB")
	scene{
		kubernetes: `service_cpu_limit_overwrite_max_allowed = "1"`,
		services:   []job.Image{{Name: "db", Variables: variables("KUBERNETES_SERVICE_CPU_LIMIT=2")}},
	}.isRefused(t, "is above")
}

func TestOverwritesApply(t *testing.T) {
	objects := scene{
		kubernetes: `
			namespace_overwrite_allowed = "ci-"
			node_tolerations = {gpu = "NoSchedule"}
			node_tolerations_overwrite_allowed = ".*"
			pod_annotations_overwrite_allowed = ".*"`,
		variables: []string{
			"KUBERNETES_NAMESPACE_OVERWRITE=my-ci-$CI_PROJECT_NAME", "KUBERNETES_NODE_TOLERATIONS_A=gpu:NoExecute", "KUBERNETES_NODE_TOLERATIONS_B=",
			"KUBERNETES_POD_ANNOTATIONS_A=job.runner.gitlab.com/name=$$$$CI_JOB_ID",
		},
	}.build(t)

	assert.Equal(t, "my-ci-project", objects.Pod.Namespace)
	assert.Equal(t, []corev1.Toleration{{Operator: "Exists"}, {Key: "gpu", Operator: "Exists", Effect: "NoExecute"}}, objects.Pod.Spec.Tolerations)
	assert.Equal(t, "$CI_JOB_ID", objects.Pod.Annotations["job.runner.gitlab.com/name"], "what passed the gate is not expanded again")
}

func TestTheRunnersMetadataCannotBeForged(t *testing.T) {
	const open = "pod_labels_overwrite_allowed = \".*\"\npod_annotations_overwrite_allowed = \".*\"\n"
	plain := scene{}.build(t)
	objects := scene{
		kubernetes: open + `pod_labels = {"runner.gitlab.com/a" = "x", "podrunner.dev/b" = "x"}`,
		variables: []string{
			"KUBERNETES_POD_LABELS_1=job.runner.gitlab.com/pod=x", "KUBERNETES_POD_LABELS_2=podrunner.dev/job=x",
			"KUBERNETES_POD_LABELS_3=pod=x", "KUBERNETES_POD_ANNOTATIONS_1=podrunner.dev/c=x",
		},
	}.build(t)

	assert.Equal(t, plain.Pod.ObjectMeta, objects.Pod.ObjectMeta)
	assert.Len(t, objects.Warnings, 6)
}

func TestSecretsStayOutOfThePodAndTheMessages(t *testing.T) {
	const secret = "hunter2hunter2"
	s := scene{
		runner: `environment = ["RUNNERS=` + secret + `"]`,
		kubernetes: `
			bearer_token_overwrite_allowed = true
			pod_annotations_overwrite_allowed = ".*"
			namespace_overwrite_allowed = "^ci-"
			pod_labels = {a = "$KEY", b = "$RUNNERS"}
			pod_annotations = {a = "$KEY"}`,
		variables: []string{"URL=https://me:$KEY@db", "KUBERNETES_POD_ANNOTATIONS_1=b=$KEY", "KUBERNETES_BEARER_TOKEN=$KEY"},
		services:  []job.Image{{Name: "db", Variables: variables("WORD=$KEY")}},
		edit: func(p *job.Payload) {
			p.Variables = append(p.Variables, job.Variable{Key: "KEY", Value: secret, Masked: true})
		},
	}
	objects := s.build(t)
	pod, err := json.Marshal(objects.Pod)
	require.NoError(t, err)

	assert.NotContains(t, fmt.Sprint(string(pod), objects.Notes, objects.Warnings), secret)
	assert.Equal(t, secret, objects.BearerToken)
	assert.Equal(t, secret, string(objects.SecretData[envOf(objects.container("svc-0"), "WORD")[0].ValueFrom.SecretKeyRef.Key]))
	s.variables = []string{"KUBERNETES_NAMESPACE_OVERWRITE=$KEY"}
	s.isRefused(t, `KUBERNETES_NAMESPACE_OVERWRITE="[MASKED]"`)
}

func TestMaskingCannotAlterTheOwnersMetadata(t *testing.T) {
	s := scene{kubernetes: `
		pod_labels = {network = "isolated", job = "$CI_JOB_ID"}
		pod_annotations = {network = "isolated"}
		pod_annotations_overwrite_allowed = "^mode=isolated$"`}
	plain := s.build(t)
	s.edit = func(p *job.Payload) {
		for _, text := range []string{"isolated", "concurrent", "1"} {
			p.Variables = append(p.Variables, job.Variable{Key: "KEY", Value: text, Masked: true})
		}
	}
	assert.Equal(t, plain.Pod.ObjectMeta, s.build(t).Pod.ObjectMeta)

	s.variables = []string{"KUBERNETES_POD_ANNOTATIONS_1=mode=isolated"}
	s.isRefused(t, `"mode=[MASKED]" does not match`)
}

func TestNoVariablesGetPastTheGates(t *testing.T) {
	runner, _ := scene{
		runner: `environment = ["BASE=alpine", "DIR=shared"]`,
		kubernetes: `
			image = "$BASE"
			helper_image = "$BASE"
			allowed_images = ["alpine"]
			memory_limit = "1Gi"
			memory_limit_overwrite_max_allowed = "2Gi"
			namespace = "ci-1"
			namespace_overwrite_allowed = "^ci-[0-9]$"
			pod_labels = {size = "1"}
			pod_labels_overwrite_allowed = "^size=.+"
			volumes.pvc = [{name = "data", mount_path = "/data/$DIR", sub_path = "jobs/$DIR"}]`,
	}.plan(t)
	assignment := rapid.Custom(func(t *rapid.T) string {
		key := rapid.SampledFrom(strings.Fields("A BASE DIR KUBERNETES_MEMORY_LIMIT KUBERNETES_NAMESPACE_OVERWRITE KUBERNETES_POD_LABELS_1")).Draw(t, "key")
		parts := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("$A $$A ${A} $ 0 2 3 2Gi Gi - e . .. / ci-2 size= alpine _")), 0, 3).Draw(t, "value")
		return key + "=" + strings.Join(parts, "")
	})
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		s := scene{variables: rapid.SliceOfN(assignment, 1, 3).Draw(t, "variables"), image: job.Image{Name: "alpine"}}
		objects, err := Build(runner, s.planUnder(t, runner), Files{})
		if err != nil {
			return
		}
		accepted++
		build := objects.container(BuildContainer)
		limit := build.Resources.Limits.Memory()
		require.True(t, limit.Sign() > 0 && limit.Value() <= 2<<30, "memory limit %s", limit)
		require.Regexp(t, `^ci-\d$`, objects.Pod.Namespace)
		require.NotEmpty(t, objects.Pod.Labels["size"])
		require.Contains(t, []string{"alpine", helperRepository + ":v19.3.0"}, objects.container(HelperContainer).Image)
		subPath := build.VolumeMounts[1].SubPath
		require.Regexp(t, `^jobs/.*[^/]`, subPath)
		require.NotContains(t, strings.Split(subPath, "/"), "..")
	})
	assert.Positive(t, accepted)
}

func FuzzParseQuantity(f *testing.F) {
	for _, seed := range []string{"500m", " 1Gi", "-1", "1e99", "1E-999999999", "0.0000000001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if quantity, err := config.ParseQuantity(text); err == nil {
			assert.GreaterOrEqual(t, quantity.Cmp(resource.Quantity{}), 0)
		}
	})
}
