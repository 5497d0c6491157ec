package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/localexec/internal/repofiles"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// noServer keeps made-up addresses off the network.
type noServer struct{}

var errNoServer = errors.New("no server")

func (noServer) Remote(context.Context, string) ([]byte, error)   { return nil, errNoServer }
func (noServer) Template(context.Context, string) ([]byte, error) { return nil, errNoServer }
func (noServer) File(context.Context, string, string, string) ([]byte, error) {
	return nil, errNoServer
}
func (noServer) Files(context.Context, string, string) ([]string, error) { return nil, errNoServer }
func (noServer) Commit(context.Context, string, string) (string, error)  { return "", errNoServer }
func (noServer) Releases(context.Context, string) ([]string, error)      { return nil, errNoServer }

func TestIncludesFromTheServer(t *testing.T) {
	gl := gitlab.Start(t, gitlab.Options{})
	const remoteFile = "remote: {script: x}"
	gl.Commit(gitlab.TemplatesProject, map[string]string{"Scan.gitlab-ci.yml": "template: {script: x}", "Jobs/Scan.gitlab-ci.yml": "hidden: {script: x}"})
	gl.Commit("public", map[string]string{"r.yml": remoteFile, "nests.yml": "include: r.yml"})
	gl.Commit("private", map[string]string{
		"ci/main.yml":    "include: [{local: ci/parts/*.yml, rules: [exists: [marker]]}]",
		"ci/parts/a.yml": "nested: {script: x}", "marker": "",
	})
	gl.Git("private", "tag", "stable")
	gl.Commit("private", map[string]string{"ci/parts/a.yml": "newer: {script: x}"})
	commits := map[string]string{}
	for _, version := range []string{"1.9.0", "1.10.0", "2.0.0", "3.0.0-rc1"} {
		commits[version] = gl.Commit("parts", map[string]string{"templates/lint/template.yml": `
spec: {component: [name, version, sha], inputs: {stage: {default: test}}}
---
$[[ component.name ]] $[[ component.version ]] $[[ component.sha ]]: {script: x, stage: "$[[ inputs.stage ]]"}`})
		gl.Git("parts", "tag", version)
	}
	kept := t.TempDir()
	var warnings []string
	on := func(token, yaml string) scenario {
		return scenario{yaml: yaml, event: Event{ServerURL: gl.URL}, server: repofiles.New(repofiles.Options{
			ServerURL: gl.URL, Token: token,
			Dir:  func() (string, error) { return kept, nil },
			Warn: func(message string) { warnings = append(warnings, message) },
		})}
	}
	address, sum := gl.URL+"/api/v4/projects/group%2Fpublic/repository/files/r.yml/raw?.yml", sha256.Sum256([]byte(remoteFile))
	yaml := fmt.Sprintf(`
include:
  - {remote: "%s", integrity: sha256-%s}
  - template: Scan.gitlab-ci.yml
  - {project: group/private, ref: stable, file: [/ci/main.yml]}
  - {project: group/private, file: ci/parts/a.yml}
  - {component: $CI_SERVER_FQDN/group/parts/lint@1, inputs: {stage: build}}
  - component: $CI_SERVER_FQDN/group/parts/lint@~latest
`, address, base64.StdEncoding.EncodeToString(sum[:]))
	want := "remote; template; nested; newer; lint 1.10.0 " + commits["1.10.0"] + " @build; lint 2.0.0 " + commits["2.0.0"]
	assert.Equal(t, want, summary(on(gitlab.ReadToken, yaml).must(t).Jobs))
	assert.Empty(t, warnings)

	gl.Outage(true)
	assert.Equal(t, want, summary(on(gitlab.ReadToken, yaml).must(t).Jobs))
	require.NotEmpty(t, warnings)
	assert.Contains(t, warnings[0], "Using kept copies")
	_, err := on("", "\ninclude: {project: group/public, file: never-seen.yml}").load()
	require.ErrorContains(t, err, ".gitlab-ci.yml:2: include: cannot read group/public:never-seen.yml: the server answered 502 Bad Gateway, and no copy is kept")
	gl.Outage(false)

	p := on("", "include: {template: Jobs/Scan.gitlab-ci.yml}\nmine: {script: x}\nhidden: {stage: build}\n.a: {extends: .scan}\nb: {extends: .a}").must(t)
	assert.Equal(t, "mine", summary(p.Jobs), "a template that the server cannot give is passed over, with the jobs that build on it")
	assert.Equal(t, []string{"template Jobs/Scan.gitlab-ci.yml"}, p.PassedOver)

	for include, want := range map[string]string{
		"{project: group/private, file: ci/main.yml}":                                        "cannot read group/private:ci/main.yml: the server answered 404 Not Found: check the name and the ref, and for a private project set GITLAB_TOKEN",
		"'" + strings.Replace(address, "r.yml", "nests.yml", 1) + "'":                        "a remote file has no repository",
		"{template: Absent.gitlab-ci.yml}":                                                   "cannot read template Absent.gitlab-ci.yml",
		"{component: $CI_SERVER_FQDN/group/parts/no@1}":                                      "/group/parts/no@1: the server answered 404",
		"{component: gitlab.invalid/group/parts/lint@1}":                                     "a component must be on the project's own GitLab",
		"{remote: '" + address + "', integrity: sha256-}":                                    "review the file, then update the hash",
		"'" + strings.Replace(gl.URL, "//", "//me:secret@", 1) + "/a.yml?token=secret&.yml'": "cannot read " + gl.URL + "/a.yml: the server answered 404",
	} {
		_, err := on("", "include: "+include).load()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestIncludesThatNeedNoServer(t *testing.T) {
	s := scenario{server: noServer{}, event: Event{Commit: Commit{SHA: "abc"}}, yaml: `
include:
  - component: $CI_SERVER_FQDN/$CI_PROJECT_PATH/lint@$CI_COMMIT_SHA
  - {project: group/app, ref: main, file: own.yml}`,
		files: map[string]string{
			"templates/lint/template.yml": "spec: {component: [sha]}\n---\nlint $[[ component.sha ]]: {script: x}",
			"own.yml":                     "own: {script: x}",
		}}
	assert.Equal(t, "lint abc; own", summary(s.must(t).Jobs))

	s.yaml += "\n  - {project: group/app, ref: other, file: own.yml}"
	_, err := s.load()
	require.ErrorContains(t, err, "no server; or go without it with --skip-missing-includes")
	s.passOver = true
	assert.Equal(t, []string{"group/app@other:own.yml"}, s.must(t).PassedOver)
	s.yaml += "\n  - absent.yml"
	_, err = s.load()
	require.ErrorContains(t, err, "there is no such file", "a local file is never passed over")
}
