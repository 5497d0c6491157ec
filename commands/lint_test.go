package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestLintListsEveryProblemAndWritesNothing(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.run(exitFailure, "lint")
	assert.Contains(t, o.stderr, "no such file")

	o.write(`concurrent = "2"
[[runners]]
  [runners.kubernetes]
    privileges = true
    memory_limit = "2GB"
    [[runners.kubernetes.pod_spec]]
      patch_type = "json"
      patch = '[{"op": "remove", "path": "/containers/9"}]'
`)
	o.run(exitFailure, "lint")
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(o.stdout, o.path, "")), "\n")
	require.Len(t, lines, 5, o.stdout)
	for i, want := range []string{
		`^:1:1: concurrent must be an integer`, `^:4:5: .*did you mean "privileged"`, `^:5:5: .*not a quantity`,
		`^:6:26: .*FF_USE_ADVANCED_POD_SPEC_CONFIGURATION is off`, `^:8:7: the pod_spec patch cannot be applied`,
	} {
		assert.Regexp(t, want, lines[i])
	}
	files, _ := os.ReadDir(filepath.Dir(o.path))
	assert.Len(t, files, 1)
}

func TestLintPod(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.write(o.entry("a", standin.RunnerToken) + `
  environment = ["ANY=hunter2", "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION=true"]
  [runners.cache.s3]
    SecretKey = "hunter2"
  [runners.kubernetes]
    image = "alpine"
    bearer_token = "hunter2"
    cpu_limit_overwrite_max_allowed = "2"
    services = [{name = "db", environment = ["ANY=hunter2"]}]
    [[runners.kubernetes.pod_spec]]
      patch = """
        containers:
        - name: build
          env: [{name: PLAIN, value: shown}, {name: DB_PASSWORD, value: hunter2}, {name: PROXY, value: "http://me:hunter2@proxy"}]"""
` + o.entry("b", "other"))

	o.run(0, "lint", "--pod", "--var", "KUBERNETES_CPU_LIMIT=1500m", "--timeout", "1m")
	assert.NotRegexp(t, "hunter2|"+standin.RunnerToken, o.stdout+o.stderr)
	documents := strings.Split(o.stdout, "\n---\n")
	require.Len(t, documents, 2)
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(documents[0]), &pod))
	build := pod.Spec.Containers[0]
	assert.Equal(t, "Pod", pod.Kind)
	assert.Equal(t, new(int64(61)), pod.Spec.ActiveDeadlineSeconds)
	assert.Equal(t, "1500m", build.Resources.Limits.Cpu().String())
	assert.Contains(t, build.Env, corev1.EnvVar{Name: "PLAIN", Value: "shown"})

	o.run(0, "lint", "--pod", "--name", "a", "--var", "FF_USE_POD_ACTIVE_DEADLINE_SECONDS=false")
	assert.NotRegexp(t, "activeDeadlineSeconds|\n---\n", o.stdout)

	o.run(exitFailure, "lint", "--pod", "--var", "KUBERNETES_CPU_LIMIT=3")
	assert.Empty(t, o.stdout)
	assert.Contains(t, o.stderr, "KUBERNETES_CPU_LIMIT")
	o.run(exitUsage, "lint", "--pod", "--var", "KUBERNETES_CPU_LIMIT")
}
