package pod

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func generic(t *testing.T, s scene) *corev1.Pod {
	t.Helper()
	pod, err := s.build(t).Named("suffix").Generic()
	require.NoError(t, err)
	return pod
}

func TestGenericPodsAreEqualButForWhatShapesThem(t *testing.T) {
	sample := scene{
		runner: `environment = ["PROXY=private", "` + patchesOn + `"]`,
		kubernetes: `
			memory_limit_overwrite_max_allowed = "1Gi"
			pod_labels_overwrite_allowed = ".*"
			pod_labels = {team = "ci", job = "$CI_JOB_ID"}
			pod_annotations = {"sidecar.istio.io/inject" = "false"}` +
			patchEntry("strategic", "containers: [{name: build, env: [{name: PATCHED, value: a}]}]"),
	}
	other := sample
	other.variables = []string{"CI_JOB_ID=2", "OWN=b", "PATCHED=b", "FF_USE_POD_ACTIVE_DEADLINE_SECONDS=false"}
	other.edit = func(p *job.Payload) {
		p.ID, p.Info.ProjectID, p.Git.RepoURL = 2, 2, "https://gitlab.example.com/other/project.git"
		p.Credentials = []job.Credential{{Type: "registry", URL: "a.test", Username: "a", Password: p.Token}}
	}

	pod := generic(t, sample)

	assert.Equal(t, pod, generic(t, other))
	assert.Equal(t, metav1.ObjectMeta{
		Namespace: "default", Labels: map[string]string{"team": "ci"}, Annotations: map[string]string{"sidecar.istio.io/inject": "false"},
	}, pod.ObjectMeta)
	assert.Equal(t, []corev1.EnvVar{{Name: "PATCHED", Value: "a"}}, pod.Spec.Containers[0].Env)
	text, err := json.Marshal(pod)
	require.NoError(t, err)
	assert.NotRegexp(t, stem+"|"+planVolume+"|activeDeadlineSeconds", string(text))

	for _, variable := range []string{"KUBERNETES_MEMORY_LIMIT=1Gi", "KUBERNETES_POD_LABELS_1=a=b"} {
		other.variables = []string{variable}
		assert.NotEqual(t, pod, generic(t, other), variable)
	}
}

func TestJobsThatCannotBeServedWarm(t *testing.T) {
	ofBuild := func(fields string) scene {
		return patched(patchEntry("strategic", "containers: [{name: build, "+fields+"}]"))
	}
	for want, s := range map[string]scene{
		"services":           {services: []job.Image{{Name: "db"}}},
		"entrypoint":         {variables: []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}},
		"entrypoint starts":  ofBuild("command: [/init]"),
		"lifecycle hooks":    {kubernetes: `container_lifecycle.post_start.exec.command = ["true"]`},
		"probes":             ofBuild("startupProbe: {exec: {command: [a]}}"),
		"$(NAME)":            ofBuild(`env: [{name: A, value: "$(CI_JOB_ID)"}]`),
		"downward API":       ofBuild("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]"),
		"DOCKER_AUTH_CONFIG": {variables: []string{"DOCKER_AUTH_CONFIG={}"}},
		"namespace":          {kubernetes: "namespace_per_job = true"},
		"its own token":      {kubernetes: "bearer_token_overwrite_allowed = true", variables: []string{"KUBERNETES_BEARER_TOKEN=bearer"}},
		"disruption budget":  {kubernetes: "pod_disruption_budget = true"},
	} {
		_, err := s.build(t).Generic()
		assert.ErrorContains(t, err, want)
	}
}
