package localexec

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// sent unpacks what a job would get.
func (p *Project) sent(t *testing.T) folder {
	var packed bytes.Buffer
	require.NoError(t, p.tree.Snapshot(t.Context(), &packed, p.history()))
	into := newFolder(t)
	unpack := exec.Command("tar", "-xzf", "-")
	unpack.Dir, unpack.Stdin = into.path, &packed
	require.NoError(t, unpack.Run())
	return into
}

func (f folder) read(name string) string {
	data, err := os.ReadFile(f.at(name))
	require.NoError(f.t, err)
	return string(data)
}

func TestAJobGetsACommitOfTheTrackedFilesWithTheirEdits(t *testing.T) {
	t.Parallel()
	library := newFolder(t).commit("code", "", ".gitignore", "junk")
	repo := newFolder(t).commit(defaultFile, oneJob, ".gitignore", "*.env", "edited", "old", "deleted", "", "inner/"+defaultFile, oneJob)
	repo.git("tag", "--annotate", "--message=First", "v1")
	repo.git("submodule", "add", library.path, "library")
	repo.git("config", "http.extraHeader", "a secret")
	repo.commit().write("edited", "new", "naïve name", "", "tool", "", "untracked", "", "a.env", "", "library/junk", "", "library/new", "", ".podrunner/logs/a", "")
	require.NoError(t, errors.Join(os.Remove(repo.at("deleted")), os.Chmod(repo.at("tool"), 0o700), os.Symlink("/etc/hosts", repo.at("link"))))
	repo.git("add", "naïve name", "tool", "link")
	state := func() string { return repo.git("count-objects") + repo.git("for-each-ref") + repo.read(".git/index") }
	before := state()

	p := repo.open(Request{})
	sent := p.sent(t)
	assert.Equal(t, before, state(), "the user's repository is as it was")
	assert.Equal(t, []string{`Left out, as git does not track them: "untracked", "library/new". To send them, git add them or pass --untracked.`}, p.Notes)
	sent.git("diff-index", "--quiet", "HEAD")
	sent.git("fsck")
	assert.Empty(t, sent.git("status", "--porcelain", "--ignored"))
	assert.Equal(t, p.event.Commit.SHA+"\n"+repo.git("rev-parse", "HEAD"), sent.git("rev-parse", "HEAD", "HEAD^"))
	assert.Equal(t, "D\tdeleted\nM\tedited\nA\tlink\nA\t\"na\\303\\257ve name\"\nA\ttool", sent.git("diff", "--name-status", "--no-renames", "HEAD^"))
	assert.FileExists(t, sent.at("library/code"))
	assert.NoFileExists(t, sent.at("library/junk"))
	assert.Contains(t, sent.git("describe"), "v1-2-")
	assert.NotContains(t, sent.git("config", "--list"), "secret")
	_, err := exec.LookPath(sent.at("tool"))
	require.NoError(t, err)

	assert.Equal(t, p.event.Commit.SHA, repo.open(Request{}).event.Commit.SHA, "the same edits give the same commit")
	all := repo.open(Request{Untracked: true}).sent(t)
	assert.Equal(t, "untracked", all.git("ls-files", "untracked", "a.env", ".podrunner"))
	assert.FileExists(t, all.at("library/new"))

	entries, err := os.ReadDir(repo.open(Request{Dir: "inner"}).sent(t).path)
	require.NoError(t, err)
	require.Len(t, entries, 1, "a project below the top has its own files, and no history")

	repo.git("submodule", "deinit", "--force", "library")
	assert.Equal(t, []string{"library"}, repo.open(Request{}).tree.AbsentSubmodules)
}

func TestGitignoreHoldsWithNoRepository(t *testing.T) {
	t.Parallel()
	plain := newFolder(t, defaultFile, oneJob, ".gitignore", ".env", ".env", "", "src/.gitignore", "*.o", "src/a.o", "", "src/a.c", "", ".podrunner-variables.yml", "")
	p := plain.open(Request{})
	assert.Equal(t, []string{".gitignore", defaultFile, "src/.gitignore", "src/a.c"}, p.tree.Files)
	assert.FileExists(t, p.sent(t).at("src/a.c"))
}

func TestTheUsersWayOfCheckingOutDoesNotReachTheJob(t *testing.T) {
	t.Parallel()
	origin := newFolder(t).commit(defaultFile, "include: ci/*.yml", "ci/a.yml", oneJob, "web/run.sh", "old\n", ".gitattributes", "*.bin filter=lfs", "web/a.bin", "pointer")
	origin.commit("web/run.sh", "one\ntwo\n").git("config", "uploadpack.allowFilter", "true")
	clone := newFolder(t)
	clone.git("clone", "--filter=blob:none", "--config=core.autocrlf=true", "file://"+origin.path, ".")
	clone.git("sparse-checkout", "set", "web")
	// As LFS does, this leaves the content on the disk and the pointer in git.
	clone.write("web/a.bin", "content").git("update-index", "--assume-unchanged", "web/a.bin")
	require.NoError(t, os.RemoveAll(origin.at(".git")))
	require.Equal(t, "one\r\ntwo\r\n", clone.read("web/run.sh"))
	require.NoFileExists(t, clone.at("ci/a.yml"))

	p := clone.open(Request{})
	assert.Equal(t, []string{"a"}, names(p.selection.Jobs))
	assert.Equal(t, clone.git("rev-parse", "HEAD"), p.event.Commit.SHA)
	assert.True(t, p.tree.IsPartial(t.Context()))
	sent := p.sent(t)
	assert.Equal(t, []string{"one\ntwo\n", oneJob, "content"}, []string{sent.read("web/run.sh"), sent.read("ci/a.yml"), sent.read("web/a.bin")})
	assert.Equal(t, "2", sent.git("rev-list", "--count", "HEAD"))
}

func TestAJobHasTheRefsThatGitLabWouldGiveIt(t *testing.T) {
	t.Parallel()
	repo := newFolder(t).commit(defaultFile, "shallow: {script: x}\nwhole: {script: x, variables: {GIT_DEPTH: 0}}\ndeepens: {script: git fetch --unshallow}")
	repo.git("tag", "old")
	const many = "alias.many=!for i in $(seq 24); do git commit -q --allow-empty -m $i; done"
	repo.git("-c", many, "many")
	repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
	repo.git("switch", "--create", "feature")
	repo.commit("new", "")
	sentTo := func(job, tag string) folder {
		return repo.open(Request{Tag: tag, Choice: pipeline.Choice{Jobs: []string{job}}}).sent(t)
	}
	describe := func(f folder) string {
		return f.git("rev-list", "--count", "HEAD") + " " + strings.Join(strings.Fields(f.git("for-each-ref", "--format=%(refname:short)")), " ")
	}
	assert.Equal(t, "26 origin/feature origin/main old", describe(sentTo("whole", "")))
	assert.Equal(t, "20 v1", describe(sentTo("shallow", "v1")))

	repo.git("switch", "main")
	repo.git("-c", many, "many")
	repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
	repo.git("update-ref", "refs/remotes/origin/other", repo.git("commit-tree", "-m", "Other", "-p", "old", "HEAD^{tree}"))
	repo.git("switch", "feature")
	sent := sentTo("shallow", "")
	assert.Equal(t, "20 origin/feature", describe(sent))
	sent.git("fetch", "origin", "main")
	assert.Equal(t, "new", sent.git("diff", "--name-only", "origin/main...HEAD"), "main has moved on by more than the depth")
	sent.git("fetch", "origin", "other")
	assert.Equal(t, repo.git("rev-parse", "origin/other"), sent.git("rev-parse", "origin/other"))
	assert.True(t, strings.HasPrefix(sent.git("remote", "get-url", "--push", "origin"), noServer), "a push must not seem to work")

	sent = sentTo("deepens", "")
	sent.git("fetch", "--unshallow")
	assert.Equal(t, "26 origin/feature origin/main origin/other old", describe(sent))
}
