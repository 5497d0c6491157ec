package localexec

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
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
	assert.Equal(t, "committed untracked since-v1", clone.jobs(Request{}))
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
	assert.Equal(t, "a", repo.jobs(Request{Token: gitlab.ReadToken}))
	assert.Empty(t, repo.git("status", "--porcelain"))
	gl.Outage(true)
	offline := repo.open(Request{})
	assert.Len(t, offline.selection.Jobs, 1)
	assert.Len(t, offline.Notes, 1)
}

func (f folder) snapshot(dir string, depth int) folder {
	var packed bytes.Buffer
	history := worktree.History{Depth: depth, Branch: "main", OriginURL: noServer + "/a.git"}
	require.NoError(f.t, f.open(Request{Dir: dir}).tree.Snapshot(f.t.Context(), &packed, history))
	into := newFolder(f.t)
	unpack := exec.Command("tar", "-xzf", "-")
	unpack.Dir, unpack.Stdin = into.path, bytes.NewReader(packed.Bytes())
	require.NoError(f.t, unpack.Run())

	zip, err := gzip.NewReader(&packed)
	require.NoError(f.t, err)
	for archive := tar.NewReader(zip); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return into
		}
		require.NoError(f.t, err)
		assert.EqualValues(f.t, 0o666, header.Mode&0o666, "any user of the pod may write %s", header.Name)
	}
}

func TestASnapshotIsTheWorkingTreeLessWhatGitIgnores(t *testing.T) {
	t.Parallel()
	library := newFolder(t).commit("code", "", ".gitignore", "junk")
	repo := newFolder(t).commit(defaultFile, oneJob, ".gitignore", "*.env", "edited", "old", "deleted", "", "inner/"+defaultFile, oneJob)
	repo.git("tag", "--annotate", "--message=First", "v1")
	repo.git("submodule", "add", library.path, "library")
	repo.git("config", "http.extraHeader", "a secret")
	repo.commit().commit().write("edited", "new", "naïve name", "", "tool", "", "a.env", "", "inner/b.env", "", "library/junk", "", ".podrunner/logs/a", "")
	require.NoError(t, errors.Join(os.Remove(repo.at("deleted")), os.Chmod(repo.at("tool"), 0o700), os.Symlink("/etc/hosts", repo.at("link"))))

	sent := repo.snapshot(".", 0)
	assert.Equal(t, "D deleted\n M edited\n?? link\n?? \"na\\303\\257ve name\"\n?? tool", sent.git("status", "--porcelain", "--ignored"))
	assert.FileExists(t, sent.at("library/code"))
	assert.NoFileExists(t, sent.at("library/junk"))
	assert.Equal(t, repo.git("describe"), sent.git("describe"))
	assert.NotContains(t, sent.git("config", "--list"), "secret")
	target, _ := os.Readlink(sent.at("link"))
	assert.Equal(t, "/etc/hosts", target)
	_, err := exec.LookPath(sent.at("tool"))
	require.NoError(t, err)

	assert.Equal(t, "2", repo.snapshot(".", 2).git("rev-list", "--count", "HEAD"))

	entries, err := os.ReadDir(repo.snapshot("inner", 0).path)
	require.NoError(t, err)
	require.Len(t, entries, 1, "a project below the top has its own files, and no history")
	assert.Equal(t, defaultFile, entries[0].Name())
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
