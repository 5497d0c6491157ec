package pod

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
)

func everythingRunner(t testing.TB) (*config.Runner, Files) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	cfg, problems, err := config.Load("testdata/everything.toml")
	require.NoError(t, err)
	require.Empty(t, problems)
	files, err := ReadFiles(cfg.Runners[0])
	require.NoError(t, err)
	return cfg.Runners[0], files
}

// everythingJob passes through every kind of gate.
var everythingJob = scene{
	variables: []string{
		"PRICE=5$$ $(PROXY)",
		"KUBERNETES_BEARER_TOKEN=bearer",
		"KUBERNETES_SERVICE_ACCOUNT_OVERWRITE=ci-deploy",
		"KUBERNETES_CPU_LIMIT=4",
		"KUBERNETES_NODE_SELECTOR_1=disk=ssd",
		"KUBERNETES_NODE_TOLERATIONS_1=gpu=yes:NoExecute",
		"KUBERNETES_POD_LABELS_1=cost=$CI_PROJECT_NAME",
		"KUBERNETES_POD_ANNOTATIONS_1=note=a=b",
	},
	image: job.Image{Name: "golang:1"},
	services: []job.Image{{
		Name: "postgres:17", PullPolicies: []string{"never"}, Ports: []job.Port{{Number: 5432}},
		Variables: variables("KUBERNETES_SERVICE_MEMORY_LIMIT=5Gi"),
	}},
	edit: func(p *job.Payload) {
		p.Info.RootNamespaceID = 2
		p.Credentials = []job.Credential{{Type: "registry", URL: "registry.example.com", Username: "gitlab-ci-token", Password: p.Token}}
	},
}

func everything(t testing.TB) *Objects {
	runner, files := everythingRunner(t)
	objects, err := Build(runner, everythingJob.planUnder(t, runner), files)
	require.NoError(t, err)
	return objects
}

func TestEverything(t *testing.T) {
	objects := everything(t).Named("12345678")

	// Other packages decide these, and test them.
	for name, command := range map[string][]string{BuildContainer: boot.BuildCommand(objects.Dirs), HelperContainer: boot.HelperCommand(objects.Dirs)} {
		c := objects.container(name)
		assert.Equal(t, strings.ReplaceAll(strings.Join(command, " "), "$", "$$"), strings.Join(c.Command, " "))
		c.Command = nil
	}
	for _, c := range allContainers(&objects.Pod.Spec) {
		c.Env = envOf(c, "CI_PROJECT_DIR", "CI_JOB_TOKEN", "KUBERNETES_BEARER_TOKEN", "PROXY", "PRICE", "REDIS_PASSWORD", "PATCHED")
	}
	assert.Equal(t, []string{"redis"}, objects.PrivateServices)
	objects.PrivateServices = nil // The file is from before that field.

	got, err := yaml.Marshal(objects)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/everything.yaml")
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

// A key that is added to the config must be added to everything.toml, or here.
func TestEverythingSetsEveryKey(t *testing.T) {
	notOfThePod := strings.Fields(`Host Context CertFile KeyFile CAFile BearerToken PollInterval PollTimeout
		ResourceAvailabilityCheckMaxAttempts RetryLimit RetryLimits RetryBackoffMax CleanupGracePeriodSeconds
		CleanupResourcesTimeout PrintPodWarningEvents WarmPool Sizing Workspaces HoldOnFailureMax HoldOnFailurePods NodeTimeout Notice Rerun`)
	noSuchKey := []string{"PodResources.EphemeralStorage", "Volumes.EmptyDir.Mount.ReadOnly"}
	excludedByAnother := []string{"UseServiceAccountImagePullSecrets", "PodSpec.PatchPath"}

	runner, _ := everythingRunner(t)
	assert.ElementsMatch(t, slices.Concat(notOfThePod, noSuchKey, excludedByAnother), unsetFields(reflect.ValueOf(runner.Kubernetes), ""))
}

func unsetFields(v reflect.Value, path string) (unset []string) {
	switch {
	case v.IsZero():
		return []string{path}
	case v.Kind() == reflect.Slice:
		return unsetFields(v.Index(0), path)
	case v.Type().PkgPath() == reflect.TypeFor[config.Kubernetes]().PkgPath():
		for field, value := range v.Fields() {
			if field.IsExported() {
				unset = append(unset, unsetFields(value, strings.TrimPrefix(path+"."+field.Name, "."))...)
			}
		}
	}
	return unset
}

func TestObjectsSurviveStorage(t *testing.T) {
	objects := everything(t)
	stored, err := json.Marshal(objects)
	require.NoError(t, err)
	var read Objects
	require.NoError(t, json.Unmarshal(stored, &read))

	want, err := json.Marshal(objects.Named("a"))
	require.NoError(t, err)
	got, err := json.Marshal(read.Named("a"))
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
	_, err = read.Generic()
	assert.Error(t, err)
}

func TestNothingIsShared(t *testing.T) {
	runner, files := everythingRunner(t)
	runner.Kubernetes.PodSpec = nil // Patching copies the pod anyway.
	spec := everythingJob.planUnder(t, runner)
	snapshot := func() string {
		objects, err := Build(runner, spec, files)
		require.NoError(t, err)
		text, err := json.Marshal(objects)
		require.NoError(t, err)
		scribble(reflect.ValueOf(objects.Named("a")))
		again, err := json.Marshal(objects)
		require.NoError(t, err)
		assert.Equal(t, string(text), string(again), "Named shares memory with its source")
		scribble(reflect.ValueOf(objects))
		return string(text)
	}
	first := snapshot()
	assert.Equal(t, first, snapshot(), "the objects share memory with the config or the job")
}

// scribble changes all that can be reached from a value.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		scribble(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				scribble(value)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		v.Clear()
	case reflect.String:
		v.SetString("scribbled")
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.Int32, reflect.Int64:
		v.SetInt(-1)
	}
}

func BenchmarkBuild(b *testing.B) {
	runner, spec := scene{}.plan(b)
	for b.Loop() {
		_, err := Build(runner, spec, Files{})
		require.NoError(b, err)
	}
}
