package planner

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

const jobToken = "glcbt-64_jobtoken"

var taken = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can ask for other cases.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// input is a plain job under a runner with these lines of TOML.
func input(t require.TestingT, toml string, variables ...job.Variable) Input {
	cfg, _, err := config.Parse("config.toml", []byte(`[[runners]]
		url = "https://gitlab.test"
		token = "glrt-t1_AbCdEfGhIjKl"
		executor = "kubernetes"
		`+toml))
	require.NoError(t, err)
	return Input{
		Runner: cfg.Runners[0],
		Slot:   job.Slot{Runner: 3, Project: 1},
		Taken:  taken,
		Payload: &job.Payload{
			ID:        7,
			Token:     jobToken,
			Info:      job.Info{Name: "unit", ProjectID: 42},
			Git:       job.Git{RepoURL: "https://gitlab-ci-token:" + jobToken + "@gitlab.test/group/app.git", Ref: "main"},
			Runner:    job.RunnerInfo{TimeoutSeconds: 600},
			Image:     job.Image{Name: "alpine"},
			Variables: variables,
		},
	}
}

func planned(t *testing.T, in Input) Output {
	t.Helper()
	out, err := Build(t.Context(), in)
	require.NoError(t, err)
	return out
}

func refused(t *testing.T, in Input, text string) {
	t.Helper()
	_, err := Build(t.Context(), in)
	require.ErrorContains(t, err, text)
	require.Equal(t, job.ConfigurationError, job.AsFailure(err).Reason)
}

func public(key, value string) job.Variable {
	return job.Variable{Key: key, Value: value, Public: true}
}

func hidden(key, value string) job.Variable { return job.Variable{Key: key, Value: value} }

// envOf picks the named entries of a container's environment.
func envOf(c job.Container, keys ...string) []job.Env {
	return slices.DeleteFunc(slices.Clone(c.Env), func(v job.Env) bool { return !slices.Contains(keys, v.Key) })
}
