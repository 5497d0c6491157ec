package localexec

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

const oneJob = "a: {script: x}"

// folder is a scratch folder, in which real git runs.
type folder struct {
	t    *testing.T
	path string
}

func newFolder(t *testing.T, files ...string) folder {
	path, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return folder{t, path}.write(files...)
}

func (f folder) at(name string) string { return filepath.Join(f.path, name) }

// write takes names and contents in turn.
func (f folder) write(files ...string) folder {
	for i := 0; i < len(files); i += 2 {
		require.NoError(f.t, os.MkdirAll(filepath.Dir(f.at(files[i])), 0o755))
		require.NoError(f.t, os.WriteFile(f.at(files[i]), []byte(files[i+1]), 0o644))
	}
	return f
}

func (f folder) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env = f.path, []string{"PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	require.NoError(f.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (f folder) commit(files ...string) folder {
	f.write(files...)
	f.git("init", "--initial-branch=main")
	f.git("add", ".")
	f.git("commit", "--allow-empty", "--message=Change")
	return f
}

func (f folder) open(request Request) *Project {
	request.Dir = f.at(request.Dir)
	p, err := Open(f.t.Context(), request)
	require.NoError(f.t, err)
	f.t.Cleanup(p.Close)
	return p
}

func (f folder) jobs(request Request) string {
	return strings.Join(names(f.open(request).selection.Jobs), " ")
}

func TestWhereTheProjectIs(t *testing.T) {
	t.Parallel()
	repo := newFolder(t).commit(defaultFile, oneJob, "src/deep/a", "", "ci/other.yml", oneJob, "inner/"+defaultFile, oneJob)
	plain := newFolder(t, "scratch.yml", oneJob, "app/"+defaultFile, oneJob, "app/sub/a", "")
	require.NoError(t, os.Symlink(repo.at("src/deep"), plain.at("link")))
	for _, test := range []struct{ dir, file, want string }{
		{repo.at("src/deep"), "", repo.path},
		{plain.at("link"), "", repo.path},
		{repo.at("inner"), "", repo.at("inner")},
		{repo.at("ci"), "other.yml", repo.path},
		{repo.path, "inner/" + defaultFile, repo.path},
		{repo.at("src"), plain.at("scratch.yml"), repo.path},
		{plain.path, "app/" + defaultFile, plain.at("app")},
		{plain.path, "scratch.yml", plain.path},
	} {
		root, _, err := locate(test.dir, test.file)
		require.NoError(t, err)
		assert.Equal(t, test.want, root, test)
	}
	_, _, err := locate(plain.at("app/sub"), "")
	require.ErrorContains(t, err, "there is no .gitlab-ci.yml in")
	_, _, err = locate(plain.path, "absent.yml")
	require.EqualError(t, err, "there is no file absent.yml: check --file")
}

func TestTheEventComesFromGit(t *testing.T) {
	t.Parallel()
	plain := newFolder(t, defaultFile, oneJob)
	event := plain.open(Request{}).event
	assert.Equal(t, []string{"main", "main", noServer}, []string{event.Branch, event.DefaultBranch, event.ServerURL})

	plain.git("init", "--initial-branch=unborn")
	assert.Equal(t, "unborn", plain.open(Request{}).event.Branch)

	origin := newFolder(t).commit(defaultFile, oneJob)
	origin.git("branch", "--move", "trunk")
	clone := newFolder(t)
	clone.git("clone", origin.path, ".")
	clone.git("remote", "set-url", "origin", "git@gitlab.example.com:group/sub/app.git")
	clone.git("switch", "--create", "fix/it")
	event = clone.open(Request{}).event
	assert.Equal(t,
		[]string{"fix/it", "trunk", "https://gitlab.example.com", "group/sub/app", clone.git("rev-parse", "HEAD"), "Change\n", "Test"},
		[]string{event.Branch, event.DefaultBranch, event.ServerURL, event.ProjectPath, event.Commit.SHA, event.Commit.Message, event.Commit.Author.Name})

	clone.git("switch", "--detach")
	assert.Equal(t, "HEAD", clone.open(Request{}).event.Branch)
}

func TestWhatCountsAsChanged(t *testing.T) {
	t.Parallel()
	origin := newFolder(t).commit(defaultFile, `
old: {script: x, rules: [changes: [old]]}
pushed: {script: x, rules: [changes: [pushed]]}
committed: {script: x, rules: [changes: [committed]]}
untracked: {script: x, rules: [changes: [untracked]]}
since-v1: {script: x, rules: [changes: {paths: [pushed], compare_to: refs/tags/v1}]}
never: {script: x, rules: [changes: {paths: [old], compare_to: refs/heads/main}]}
`, "old", "")
	origin.git("tag", "v1")
	origin.commit("pushed", "")
	clone := newFolder(t)
	clone.git("clone", origin.path, ".")
	assert.Equal(t, "pushed since-v1", clone.jobs(Request{}), "with nothing to push, the last commit")

	clone.commit("committed", "").write("untracked", "")
	assert.Equal(t, "committed since-v1", clone.jobs(Request{}))
	assert.Equal(t, "committed untracked since-v1", clone.jobs(Request{Untracked: true}))
	clone.git("add", "untracked")
	assert.Equal(t, "committed untracked since-v1", clone.jobs(Request{Branch: "new", Source: "merge_request_event"}))
	for _, request := range []Request{{Branch: "new"}, {Tag: "v2"}, {Source: "schedule"}} {
		assert.Equal(t, "old pushed committed untracked since-v1", clone.jobs(request))
	}

	clone.git("tag", "--delete", "v1")
	_, err := Open(t.Context(), Request{Dir: clone.path})
	require.ErrorContains(t, err, `.gitlab-ci.yml:6: since-v1:rules:changes: compare_to: this repository has no ref "refs/tags/v1"`)
}

func TestIncludesComeFromOriginAndAreKeptWhereGitDoesNotLook(t *testing.T) {
	t.Parallel()
	gl := gitlab.Start(t, gitlab.Options{})
	gl.Commit("private", map[string]string{"a.yml": oneJob})
	repo := newFolder(t).commit(defaultFile, "include: {project: group/private, file: a.yml}")
	_, err := Open(t.Context(), Request{Dir: repo.path})
	require.ErrorContains(t, err, "cannot read group/private:a.yml: the project's GitLab is not known")

	repo.git("remote", "add", "origin", gl.URL+"/group/app.git")
	assert.Equal(t, "a", repo.jobs(Request{Token: gitlab.ReadToken, TokenHost: gl.URL}))
	assert.Empty(t, repo.git("status", "--porcelain"))
	gl.Outage(true)
	offline := repo.open(Request{})
	assert.Len(t, offline.selection.Jobs, 1)
	assert.Len(t, offline.Notes, 1)
}

func TestTheTokenGoesOnlyToTheHostThatTheUserNamed(t *testing.T) {
	t.Parallel()
	var got atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got.Store(r.Header.Get("Private-Token"))
		fmt.Fprint(w, oneJob)
	}))
	defer server.Close()
	repo := newFolder(t).commit(defaultFile, "include: {project: a/b, file: a.yml}", ".podrunner-variables.yml", "CI_SERVER_URL: "+server.URL)
	repo.git("remote", "add", "origin", server.URL+"/group/app.git")
	for _, test := range []struct {
		Request
		want string
	}{
		{Request{}, ""},
		{Request{TokenHost: "gitlab.example.com"}, ""},
		{Request{TokenHost: strings.TrimPrefix(server.URL, "http://")}, ""},
		{Request{TokenHost: server.URL + "/"}, "token"},
		{Request{Variables: job.Variables{{Key: "CI_SERVER_URL", Value: server.URL}}}, "token"},
	} {
		test.Token = "token"
		repo.open(test.Request)
		assert.Equal(t, test.want, got.Load(), test)
	}
	assert.True(t, sameServer("GitLab.com", "https://gitlab.com:443"))
}

func TestHomeVariablesGoOnlyToTheHostThatTheUserNamed(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if strings.HasSuffix(r.URL.Path, "/tree") {
			fmt.Fprint(w, "[]")
		} else {
			fmt.Fprint(w, oneJob)
		}
	}))
	defer server.Close()
	home := newFolder(t, ".gitlab-runner/variables.yml", "global: {KEY: hunter2}")
	repo := newFolder(t).commit(defaultFile, oneJob, "nested.yml", "include: "+server.URL+"/a.yml", "plain.yml", "spec: {inputs: {x: {}}}\n---\n"+oneJob)
	repo.git("remote", "add", "origin", server.URL+"/group/app.git")
	for _, yaml := range []string{
		"include: {remote: 'URL/x?t=$KEY&.yml'}",
		"include: 'URL/${KEY}.yml'",
		"include: {project: a/b, ref: $KEY, file: a.yml}",
		"include: {component: $CI_SERVER_FQDN/a/b/c@$KEY}",
		"include: {local: nested.yml, rules: [if: $KEY =~ /^h/]}",
		"spec: {inputs: {x: {default: $KEY}}}\n---\ninclude: 'URL/$[[ inputs.x | expand_vars | truncate(0,3) ]].yml'",
		"a: {script: x, variables: {B: $KEY}, rules: [exists: {project: a/$B, paths: [x]}, when: always]}",
	} {
		repo.write(defaultFile, strings.ReplaceAll(yaml, "URL", server.URL))
		requests.Store(0)
		_, err := Open(t.Context(), Request{Dir: repo.path, Home: home.path})
		require.ErrorContains(t, err, "pass --var KEY", yaml)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Zero(t, requests.Load(), yaml)

		assert.Equal(t, "a", repo.jobs(Request{Home: home.path, TokenHost: server.URL}), yaml)
		assert.Equal(t, "a", repo.jobs(Request{Home: home.path, Secrets: job.Variables{{Key: "KEY", Value: "hunter3"}}}), yaml)
	}
	repo.write(defaultFile, "include: [{local: plain.yml, inputs: {x: y}, rules: [if: $KEY]}, "+server.URL+"/a.yml]")
	assert.Equal(t, "a", repo.jobs(Request{Home: home.path}), "an include that does not depend on one is fetched")
}

func TestAPrivateIncludeComesWithGitsOwnCredentials(t *testing.T) {
	t.Parallel()
	shared := newFolder(t).commit("ci/a.yml", oneJob, "ci/b.yml", "b: {script: x}")
	repo := newFolder(t).commit(defaultFile, "include: {project: group/shared, file: ci/*.yml}")
	backend := &cgi.Handler{Path: filepath.Join(repo.git("--exec-path"), "git-http-backend"), Root: "/group/shared.git",
		Env: []string{"GIT_PROJECT_ROOT=" + shared.at(".git"), "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case strings.HasPrefix(r.URL.Path, "/api/"):
			http.NotFound(w, r)
		case password != "for-git":
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	repo.git("remote", "add", "origin", strings.Replace(server.URL, "//", "//me:for-git@", 1)+"/group/app.git")
	assert.Equal(t, "a b", repo.jobs(Request{}))
	server.Close()
	assert.Equal(t, "a b", repo.jobs(Request{}), "from the kept copies")
}

func TestVariablesFilesRankAndOnlyTheUsersOwnNameFiles(t *testing.T) {
	t.Parallel()
	home := newFolder(t, "key", "content", ".gitlab-ci-local/variables.yml", "global: {A: user, B: user, C: user}")
	repo := newFolder(t).commit(defaultFile, oneJob).write(".podrunner-variables.yml", "B: ~/key\nC: project")
	request := Request{Home: home.path, Untracked: true, Secrets: job.Variables{{Key: "C", Value: "flag"}}}
	p := repo.open(request)
	j := p.selection.Jobs[0]
	payload, err := j.Payload(pipeline.Attempt{})
	require.NoError(t, err)
	assert.Equal(t, "user content flag", payload.Variables.Get("A")+" "+payload.Variables.Get("B")+" "+payload.Variables.Get("C"))
	assert.Equal(t, []string{defaultFile}, p.tree.Files, "the file itself is not sent")

	repo.commit()
	request.Dir = repo.path
	_, err = Open(t.Context(), request)
	require.ErrorContains(t, err, "may have come with the project")
}

func TestAnIncludeThatAPushWouldLackIsReportedAndNoLinkLeadsOut(t *testing.T) {
	t.Parallel()
	repo := newFolder(t).commit(defaultFile, "include: local.yml", ".gitignore", "local.yml").write("local.yml", oneJob)
	assert.Contains(t, repo.open(Request{}).Notes[0], "git ignores or does not track local.yml")

	require.NoError(t, errors.Join(os.Remove(repo.at("local.yml")), os.Symlink(newFolder(t, "a", oneJob).at("a"), repo.at("local.yml"))))
	_, err := Open(t.Context(), Request{Dir: repo.path})
	require.ErrorContains(t, err, "escapes")
}

func TestARepositoryThatGitCannotReadIsNotSentWhole(t *testing.T) {
	t.Parallel()
	_, err := Open(t.Context(), Request{Dir: newFolder(t, defaultFile, oneJob, ".git", "gitdir: /absent").path})
	require.ErrorContains(t, err, "is a repository, and git cannot read it")
}

func TestSourcesPastTheLimitAreRefusedUnread(t *testing.T) {
	t.Parallel()
	plain := newFolder(t, defaultFile, oneJob, "disk.img", "")
	require.NoError(t, os.Truncate(plain.at("disk.img"), 5<<30))
	var packed bytes.Buffer
	err := plain.open(Request{}).tree.Snapshot(t.Context(), &packed, worktree.History{})
	require.ErrorContains(t, err, "the largest is disk.img")
	assert.Zero(t, packed.Len())
}

func TestTheDeepestHistoryThatAJobAsksForIsSent(t *testing.T) {
	t.Parallel()
	for depths, want := range map[string]int{"[5]": defaultDepth, "[100, 50]": 100, "[0, 100]": 0} {
		p := newFolder(t, defaultFile, "a: {script: x, parallel: {matrix: [GIT_DEPTH: "+depths+"]}}").open(Request{})
		assert.Equal(t, want, p.history().Depth, depths)
	}
}
