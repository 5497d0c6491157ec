package planner

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestSecretOptions(t *testing.T) {
	optionsOf := func(toml string, variables ...job.Variable) (got job.SecretOptions) {
		in := input(t, toml, append(variables, public("CI_SERVER_HOST", "gitlab.test"))...)
		in.Payload.Secrets, in.Payload.Info.ProjectID = map[string]job.Secret{"A": {}}, 5
		in.FetchSecrets = func(_ context.Context, _ map[string]job.Secret, options job.SecretOptions) (job.Variables, []string, error) {
			got, got.Expand = options, nil
			return nil, nil, nil
		}
		planned(t, in)
		return got
	}
	assert.Equal(t, job.SecretOptions{Attempts: 3, SessionName: "7-5-gitlab.test"}, optionsOf(""))
	assert.Equal(t, job.SecretOptions{Attempts: 10, AllowMissing: true, AllowRunnerIdentity: true, SessionName: "7-5-gitlab.test"},
		optionsOf("secrets.allow_runner_identity = true", public("SECRETS_RETRIEVAL_ATTEMPTS", "11"), public("FF_SECRET_RESOLVING_FAILS_IF_MISSING", "false")))
}

func TestALocatorThatExpandsTooFarIsNamedAsSuch(t *testing.T) {
	in := input(t, "", public("BIG", strings.Repeat("x", 1<<20)))
	in.Payload.Secrets = map[string]job.Secret{"A": {}}
	in.FetchSecrets = func(_ context.Context, _ map[string]job.Secret, options job.SecretOptions) (job.Variables, []string, error) {
		return nil, nil, refusef("the token is %q", options.Expand("$BIG$BIG$BIG"))
	}
	refused(t, in, "expand to more than 2 MiB")
}
