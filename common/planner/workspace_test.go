package planner

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func withWorkspaces(t *testing.T, more string, variables ...job.Variable) Input {
	in := input(t, "[runners.kubernetes.workspaces]\nsize = '1Gi'\n"+more, variables...)
	in.Payload.AllowGitFetch = true
	return in
}

func TestWhichJobsGetAWorkspace(t *testing.T) {
	for name, test := range map[string]struct {
		toml             string
		variables        job.Variables
		projectClones    bool
		refusal, warning string
	}{
		"by default":            {},
		"opted out":             {variables: job.Variables{public(workspaceVariable, " False")}, refusal: "PODRUNNER_WORKSPACE is off"},
		"with a typo":           {variables: job.Variables{public(workspaceVariable, "nope")}, refusal: "is off", warning: "neither true nor false"},
		"cloning":               {variables: job.Variables{public("GIT_STRATEGY", "Clone")}, refusal: "GIT_STRATEGY is clone"},
		"whose project clones":  {projectClones: true, refusal: "GIT_STRATEGY is clone"},
		"fetching all the same": {projectClones: true, variables: job.Variables{public("GIT_STRATEGY", "fetch")}},
		"of a listed project":   {toml: "projects = ['other', 'Group/*']"},
		"of a subgroup":         {toml: "projects = ['group/*']", variables: job.Variables{public("CI_PROJECT_PATH", "group/sub/app")}, refusal: "not among"},
		"that gives another path": {
			toml: "projects = ['a/b']", variables: job.Variables{public("CI_PROJECT_PATH", "group/app"), public("CI_PROJECT_PATH", "a/b")}, refusal: "not among",
		},
	} {
		in := withWorkspaces(t, test.toml, test.variables...)
		in.Payload.AllowGitFetch = !test.projectClones
		out := planned(t, in)
		assert.Equal(t, test.refusal == "", out.Spec.Workspace.Refusal == "", name)
		assert.Contains(t, out.Spec.Workspace.Refusal, test.refusal, name)
		assert.Equal(t, test.warning == "", len(out.Warnings) == 0, name)
		assert.Contains(t, strings.Join(out.Warnings, ""), test.warning, name)
	}

	for _, in := range []Input{input(t, "", public(workspaceVariable, "true")), withWorkspaces(t, "max = 0", public(workspaceVariable, "true"))} {
		out := planned(t, in)
		assert.Nil(t, out.Spec.Workspace)
		assert.Contains(t, strings.Join(out.Warnings, ""), "PODRUNNER_WORKSPACE is ignored")
	}
}

func TestAJobCannotChooseItsWorkspacesOwner(t *testing.T) {
	const protected, source = "CI_COMMIT_REF_PROTECTED", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID"
	for name, test := range map[string]struct {
		field     *bool
		ref       string
		variables job.Variables
		protected bool
		fork      string
	}{
		"the field wins":        {field: new(false), variables: job.Variables{public(protected, "true")}},
		"else GitLab's word":    {variables: job.Variables{public(protected, "false"), public(protected, "true")}},
		"in either direction":   {variables: job.Variables{public(protected, "true"), public(protected, "false")}, protected: true},
		"a fork":                {ref: "refs/merge-requests/3/head", variables: job.Variables{public(source, "9"), public(source, "42")}, fork: "9"},
		"a branch that says so": {ref: "main", variables: job.Variables{public(source, "9")}, fork: "claimed 9"},
		"the project's own ref": {variables: job.Variables{public(source, "42"), public(source, "9"), public("CI_PROJECT_ID", "9")}},
	} {
		in := withWorkspaces(t, "", test.variables...)
		in.Payload.Git.Protected, in.Payload.Git.Ref = test.field, test.ref
		want := job.WorkspaceOwner{Server: "https://gitlab.test", ProjectID: 42, Protected: test.protected, Fork: test.fork}
		assert.Equal(t, want, planned(t, in).Spec.Workspace.Owner, name)
	}

	in := withWorkspaces(t, "")
	in.Payload.Info.ProjectID, in.Payload.Variables = 0, job.Variables{public("CI_PROJECT_ID", "7"), public("CI_PROJECT_ID", "9")}
	assert.EqualValues(t, 7, planned(t, in).Spec.Workspace.Owner.ProjectID)
	in.Payload.Variables = nil
	assert.Contains(t, planned(t, in).Spec.Workspace.Refusal, "the project's id")
}

func TestAWorkspaceIsNoSharedBuildsDir(t *testing.T) {
	in := withWorkspaces(t, "", public(holdVariable, "10m"), public("REF", "main"))
	in.Runner.Kubernetes.HoldOnFailureMax, in.Payload.Caches = time.Hour, []job.Cache{{Key: "deps-$REF"}}
	out := planned(t, in)
	assert.Equal(t, 10*time.Minute, out.Spec.Ticket.Hold)
	assert.False(t, out.Plan.SharedBuildsDir)
	assert.Equal(t, "/builds/group/app", out.Plan.ProjectDir)
	assert.Equal(t, []string{"deps-main"}, out.Spec.Workspace.CacheKeys)
}
