//go:build linux

package stages

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
	"github.com/podrunner/gitlab-runner/test/bucket"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// disk is a workspace's volume, with the GitLab and the bucket of its project.
type disk struct {
	t      testing.TB
	dir    string
	gitlab *gitlab.Server
	store  *bucket.Store
}

func newDisk(t *testing.T) *disk {
	t.Parallel()
	dir := t.TempDir()
	t.Cleanup(func() { assert.NoError(t, filemodes.RemoveAll(dir)) })
	return &disk{t, dir, gitlab.Start(t, gitlab.Options{}), newBucket(t)}
}

type workspacePod struct {
	*pod
	usage job.Usage
}

// pod does what the kubelet does for a subPath.
func (d *disk) pod(script ...string) *workspacePod {
	builds := filepath.Join(d.dir, wire.WorkspaceBuilds)
	require.NoError(d.t, os.MkdirAll(builds, 0o755))
	p := &workspacePod{pod: newPodOf(d.t, d.gitlab, builds, script...).withCheckout().set("FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR=true")}
	p.WorkspaceVolume, p.Started, p.Plan.TempVolume = d.dir, time.Now(), d.t.TempDir()
	p.OnUsage = func(usage job.Usage) { p.usage = usage }
	return p
}

// run plays a job that has the cache deps.
func (d *disk) run(policy string, script ...string) *workspacePod {
	p := d.pod(script...)
	require.Nil(d.t, p.withCache(d.store, job.Cache{Key: "deps", Paths: []string{"deps"}, Policy: policy}).play())
	return p
}

func TestAWarmJobDownloadsNoCacheAndWritesNoFileAgain(t *testing.T) {
	d := newDisk(t)
	d.gitlab.Commit("app", map[string]string{"README": "first\n", "src/large": strings.Repeat(rand.Text(), 1000)})
	first := d.run("pull-push", "mkdir -p deps/lib", "echo a >deps/lib/a", "echo b >deps/b")
	assert.Equal(t, job.WorkspaceUse{Found: job.WorkspaceCold}, first.usage.Workspace)
	assert.Len(t, first.lines("The workspace was cold: this is its first job"), 1)

	const identify = "echo files $(stat -c '%i %z' src/large deps/lib/a)"
	second := d.run("pull-push", identify, "echo more >>deps/b", "touch stray .git/objects/pack/*")
	d.gitlab.Commit("app", map[string]string{"README": "second\n"})
	d.run("pull", "echo spoilt >deps/b")
	require.Nil(t, d.pod("test ! -e deps").play())
	last := d.run("pull-push", identify, "echo sees $(cat README deps/b) $(ls)")

	assert.Equal(t, second.lines("files"), last.lines("files"))
	assert.Equal(t, []string{"sees second b more README deps src"}, last.lines("sees"))
	assert.Len(t, last.lines("The cache is up to date"), 1)
	assert.Len(t, last.lines("The workspace was warm: "), 1)
	assert.Zero(t, d.store.Sent.Load())
	archive, _ := d.store.Get("deps")
	assert.Equal(t, job.WorkspaceWarm, last.usage.Workspace.Found)
	assert.Greater(t, last.usage.Workspace.Saved, int64(len(archive)))
}

func TestNothingOfAJobsGitIsRunForTheNext(t *testing.T) {
	d := newDisk(t)
	ran := filepath.Join(t.TempDir(), "ran")
	d.run("pull", "printf '#!/bin/sh\\ntouch "+ran+"' >.git/evil; chmod +x .git/evil",
		"for hook in post-checkout reference-transaction post-index-change; do cp .git/evil .git/hooks/$hook; done",
		`git config core.fsmonitor "$PWD/.git/evil"; git config filter.x.smudge "$PWD/.git/evil"`,
		"echo '* filter=x' | tee .gitattributes >.git/info/attributes; rm README")
	assert.Len(t, d.run("pull", "git status -s; cat README").lines("first"), 1)
	assert.NoFileExists(t, ran)
}

func TestAWorkspaceHoldsNoSecret(t *testing.T) {
	d := newDisk(t)
	p := d.pod(`test -s "$KEY"`, "! grep -rl -e $CI_JOB_TOKEN -f $KEY "+d.dir+" || exit 1")
	p.Plan.Variables = append(p.Plan.Variables, job.Variable{Key: "KEY", Value: rand.Text(), File: true})
	d.store.Put("deps", zipped(t, "", "deps/a"))
	assert.Nil(t, p.withCache(d.store, pulled("deps")).play())
}

func TestHooksSeeWhatTheyWouldInANewPod(t *testing.T) {
	d := newDisk(t)
	d.store.Put("deps", zipped(t, "", "deps/a"))
	for _, found := range []string{job.WorkspaceCold, job.WorkspaceWarm} {
		p := d.pod("cat README")
		p.Plan.Sources.Before = []string{"echo before $(ls -A)", "rm -rf $PWD"}
		p.Plan.Sources.After = []string{"echo after $(ls -A) $(cat README)", "touch -r README time; echo FORGE >README; touch -r time README"}
		require.Nil(t, p.withCache(d.store, pulled("deps")).play())
		assert.Equal(t, []string{"before", "after .git README first"}, append(p.lines("before"), p.lines("after")...))
		assert.Equal(t, found, p.usage.Workspace.Found)
	}
}

func TestAWorkspaceStaysPacked(t *testing.T) {
	d := newDisk(t)
	p := d.pod("echo packs $(ls .git/objects/pack/*.pack | wc -l) $(ls .git/objects)")
	require.Nil(t, p.play())
	d.gitlab.Commit("app", map[string]string{"README": "second"})
	assert.Equal(t, []string{"packs 2 info pack"}, d.run("pull", p.Plan.Steps[0].Script...).lines("packs"))
}

func TestACommitWithNoFiles(t *testing.T) {
	d := newDisk(t)
	d.gitlab.Commit("app", nil)
	for range 2 {
		assert.NotContains(t, d.run("pull", "git status").text(), "WARNING")
	}
}

func TestAWorkspaceThatCannotServeEndsTheJobBeforeItsScripts(t *testing.T) {
	for name, spoil := range map[string]func(*workspacePod){
		"cannot be written": func(p *workspacePod) { require.NoError(t, os.WriteFile(p.WorkspaceVolume+"/podrunner", nil, 0o600)) },
		"full": func(p *workspacePod) {
			bin := t.TempDir()
			require.NoError(t, os.WriteFile(bin+"/git", []byte("#!/bin/sh\necho 'fatal: No space left on device' >&2; exit 128"), 0o755))
			p.set("PATH=" + bin)
		},
		"leftovers that a service may have read": func(p *workspacePod) {
			require.NoError(t, os.Mkdir(p.WorkspaceVolume+"/builds/left", 0o755))
			p.Started, p.Plan.OtherServices = time.Now().Add(time.Hour), []plan.Service{{Name: "db"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newDisk(t).pod("echo ran")
			p.Plan.AfterScript = []string{"echo ran"}
			p.Plan.Artifacts.Uploads = []job.Artifact{{Paths: []string{"."}, When: job.Always}}
			spoil(p)
			failure := p.play()
			require.NotNil(t, failure)
			assert.Equal(t, job.SystemFailure, failure.Reason)
			assert.Equal(t, job.CauseWorkspace, failure.Cause)
			assert.NotRegexp(t, "step_|after_script|upload|archive_", strings.Join(p.stages, " "))
		})
	}
}

func TestADamagedCopyOfACacheIsFetchedAgain(t *testing.T) {
	d := newDisk(t)
	d.store.Put("deps", zipped(t, "cached\n", "deps/a"))
	d.run("pull", ":")
	w, err := workspace.Open(workspace.Setup{Volume: d.dir, ProjectDir: d.pod().Plan.ProjectDir, Started: time.Now()})
	require.NoError(t, err)
	part := w.Claim(workspace.Cache("deps"))
	part.Clear()
	require.NoError(t, part.Keep(part.Note(), transfer.Text("damaged")))
	require.NoError(t, w.Close())
	p := d.run("pull", "cat deps/a")
	assert.Len(t, p.lines("The workspace's copy cannot be unpacked"), 1)
	assert.NotContains(t, p.text(), "WARNING")
}
