package pod

import (
	"context"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
)

const (
	stem      = "runner-abcdefghi-project-1-concurrent-0"
	patchesOn = "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION=true"
)

// beforeTests is set where the tests need an API server.
var beforeTests = func() {}

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can ask for other cases.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	beforeTests()
	m.Run()
}

// scene is a sample job under a runner.
type scene struct {
	// runner and kubernetes are lines of TOML for those tables.
	runner, kubernetes string
	// variables are the job's, as KEY=VALUE.
	variables []string
	image     job.Image
	services  []job.Image
	edit      func(*job.Payload)
	files     Files
}

func (s scene) plan(t require.TestingT) (*config.Runner, *job.Spec) {
	cfg, _, err := config.Parse("config.toml", []byte(`[[runners]]
		url = "https://gitlab.example.com"
		token = "glrt-AbCdEfGhIjKl"
		executor = "kubernetes"
		`+s.runner+"\n[runners.kubernetes]\n"+s.kubernetes))
	require.NoError(t, err)
	runner := cfg.Runners[0]
	if runner.Kubernetes.Image == "" {
		runner.Kubernetes.Image = "alpine"
	}
	return runner, s.planUnder(t, runner)
}

func (s scene) planUnder(t require.TestingT, runner *config.Runner) *job.Spec {
	payload := planner.Sample(variables(s.variables...), time.Minute)
	payload.Image, payload.Services = s.image, s.services
	if s.edit != nil {
		s.edit(payload)
	}
	out, err := planner.Build(context.Background(), planner.Input{Runner: runner, Payload: payload})
	require.NoError(t, err)
	return out.Spec
}

func (s scene) try(t require.TestingT) (*Objects, error) {
	runner, spec := s.plan(t)
	return Build(runner, spec, s.files)
}

func (s scene) build(t *testing.T) *Objects {
	t.Helper()
	objects, err := s.try(t)
	require.NoError(t, err)
	return objects
}

func (s scene) isRefused(t *testing.T, text string) {
	t.Helper()
	_, err := s.try(t)
	require.ErrorContains(t, err, text)
	require.Equal(t, job.ConfigurationError, job.AsFailure(err).Reason)
}

func variables(assignments ...string) (list job.Variables) {
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		list = append(list, job.Variable{Key: key, Value: value, Public: true})
	}
	return list
}

func patchEntry(kind, text string) string {
	return "\n[[runners.kubernetes.pod_spec]]\nname = \"p\"\npatch_type = \"" + kind + "\"\npatch = '''" + text + "'''\n"
}

func (o *Objects) container(name string) *corev1.Container { return findContainer(&o.Pod.Spec, name) }

func (o *Objects) toldOperator() string { return strings.Join(o.ForOperator, "\n") }

func (o *Objects) warned() string { return strings.Join(o.Warnings, "\n") }

func containerNames(containers []corev1.Container) (names []string) {
	for _, c := range containers {
		names = append(names, c.Name)
	}
	return names
}

func envOf(c *corev1.Container, names ...string) []corev1.EnvVar {
	return slices.DeleteFunc(slices.Clone(c.Env), func(v corev1.EnvVar) bool { return !slices.Contains(names, v.Name) })
}
