package planner

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestProjectDir(t *testing.T) {
	volume := func(kind, mountPath string) string {
		return "[[runners.kubernetes.volumes." + kind + "]]\nname = \"v\"\nmount_path = \"" + mountPath + "\""
	}
	for name, c := range map[string]struct {
		toml     string
		variable job.Variable
		want     string
		shared   bool
	}{
		"builds_dir":                    {toml: `builds_dir = "/work/"`, want: "/work/group/app"},
		"empty strategy":                {variable: public("GIT_STRATEGY", "empty"), want: "/builds/group/app-empty"},
		"empty strategy, in capitals":   {variable: public("GIT_STRATEGY", " Empty"), want: "/builds/group/app-empty"},
		"CI_PROJECT_PATH has no say":    {variable: public("CI_PROJECT_PATH", "other/project"), want: "/builds/group/app"},
		"clone path":                    {variable: public("GIT_CLONE_PATH", "$CI_BUILDS_DIR/$CI_CONCURRENT_ID/./x/"), want: "/builds/3/x"},
		"claim":                         {toml: volume("pvc", "/builds/"), want: "/builds/AbCdEfGhI/1/group/app", shared: true},
		"host path, through variables":  {toml: volume("host_path", "$CI_BUILDS_DIR"), want: "/builds/AbCdEfGhI/1/group/app", shared: true},
		"claim for the group":           {toml: volume("pvc", "/builds/$GROUP"), variable: public("GROUP", "group"), want: "/builds/group/app", shared: true},
		"claim for the project":         {toml: volume("nfs", "/builds/group/app"), want: "/builds/group/app"},
		"two claims":                    {toml: volume("nfs", "/builds/group") + "\n" + volume("pvc", "/builds"), want: "/builds/AbCdEfGhI/1/group/app", shared: true},
		"claim for another group":       {toml: volume("pvc", "/builds/gr"), want: "/builds/group/app"},
		"claim in the project":          {toml: volume("pvc", "/builds/group/app/deps"), want: "/builds/group/app"},
		"claim at the project's folder": {toml: volume("pvc", "$CI_PROJECT_DIR"), want: "/builds/group/app"},
		"clone path on a lower claim":   {toml: volume("pvc", "/builds/a"), variable: public("GIT_CLONE_PATH", "/builds/a/x"), want: "/builds/a/x", shared: true},
		"clone path at a lower claim":   {toml: volume("pvc", "/builds/a"), variable: public("GIT_CLONE_PATH", "/builds/a"), want: "/builds/a"},
		"claim elsewhere":               {toml: volume("pvc", "/cache"), want: "/builds/group/app"},
		"empty dir":                     {toml: volume("empty_dir", "/builds"), want: "/builds/group/app"},
		"clone path on a claim":         {toml: volume("pvc", "/builds"), variable: public("GIT_CLONE_PATH", "/builds/x"), want: "/builds/x", shared: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := planned(t, input(t, c.toml, c.variable)).Plan
			assert.Equal(t, c.want, p.ProjectDir)
			assert.Equal(t, c.want, p.Variables.Get("CI_PROJECT_DIR"))
			assert.Equal(t, c.shared, p.SharedBuildsDir)
		})
	}
}

func TestProtectedRefsHaveFoldersOfTheirOwn(t *testing.T) {
	for says, slot := range map[*bool]string{nil: "1-protected", new(true): "1-protected", new(false): "1"} {
		in := input(t, "[[runners.kubernetes.volumes.pvc]]\nname = 'v'\nmount_path = '/builds'", public("CI_COMMIT_REF_PROTECTED", "true"))
		in.Payload.Git.Protected = says
		p := planned(t, in).Plan
		assert.Equal(t, "/builds/AbCdEfGhI/"+slot+"/group/app", p.ProjectDir)
		assert.Equal(t, slot != "1", p.Sources.Protected)
	}
	redefined := input(t, "", public("CI_COMMIT_REF_PROTECTED", "false"), public("CI_COMMIT_REF_PROTECTED", "true"))
	assert.False(t, planned(t, redefined).Plan.Sources.Protected)
}

func TestClonePathIsRefused(t *testing.T) {
	for _, path := range []string{"/builds", "/builds/a/../..", "/builds-2/a", "relative", "/etc"} {
		refused(t, input(t, "", public("GIT_CLONE_PATH", path)), "is not inside the builds directory /builds")
	}
	refused(t, input(t, "custom_build_dir.enabled = false", public("GIT_CLONE_PATH", "/builds/a")), "GIT_CLONE_PATH is not allowed")
}

func TestProjectDirStaysInsideBuildsDir(t *testing.T) {
	path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"/", "..", ".", "/builds", "a", "$CI_BUILDS_DIR", "%2e", ".git"}), 0, 6),
		func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(r *rapid.T) {
		in := input(r, "", public("GIT_CLONE_PATH", path.Draw(r, "clone path")), public("CI_PROJECT_PATH", path.Draw(r, "project path")))
		in.Payload.Git.RepoURL = rapid.SampledFrom([]string{"", "https://gitlab.test/"}).Draw(r, "server") + path.Draw(r, "repository")
		out, err := Build(t.Context(), in)
		if err != nil {
			require.ErrorContains(r, err, "GIT_CLONE_PATH")
			return
		}
		require.Regexp(r, `^/builds/.`, out.Plan.ProjectDir)
		require.NotContains(r, strings.Split(out.Plan.ProjectDir, "/"), "..")
	})
}

func TestCloneURL(t *testing.T) {
	for cloneURL, want := range map[string]string{
		"http://user:word@10.0.0.1:8080/": "http://10.0.0.1:8080/team/a%20b.git",
		"https://internal/gitlab":         "https://internal/gitlab/team/a%20b.git",
		"ssh://internal:22":               "ssh://git@internal:22/team/a%20b.git",
		"internal":                        "https://gitlab.test/group/app.git",
	} {
		out := planned(t, input(t, `clone_url = "`+cloneURL+`"`, public("CI_PROJECT_PATH", "../team/a b")))
		assert.Equal(t, want, out.Plan.Sources.Git.RepoURL)
		assert.Equal(t, cloneURL == "internal", len(out.Warnings) > 0)
	}
}
