//go:build linux

package git

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// getIn gets the sources on a workspace's volume, and gives what a script prints.
func (c *checkout) getIn(volume, script string) (output string, found string) {
	c.dir = filepath.Join(volume, wire.WorkspaceBuilds, "app")
	c.plan.ProjectDir = c.dir
	require.NoError(c.t, os.MkdirAll(filepath.Dir(c.dir), 0o777))
	var err error
	c.workspace, err = workspace.Open(workspace.Setup{Volume: volume, ProjectDir: c.dir, Started: time.Now()})
	require.NoError(c.t, err)
	defer func() { assert.NoError(c.t, c.workspace.Close()) }()
	output = c.get().sh(script)
	use, _ := c.workspace.Use()
	return output, use.Found
}

func TestLFSAndSubmodulesInAWorkspace(t *testing.T) {
	programs.GitLFS.Path(t)
	p, volume := newProject(t, gitlab.Options{}), t.TempDir()
	p.gitlab.Commit("app", lfsFiles)
	p.gitlab.Commit("vendor/lib", map[string]string{"file": "lib"})
	p.link("app", "vendor/lib", "../vendor/lib.git")
	c := p.job("GIT_SUBMODULE_STRATEGY=normal").withLFS()
	const script = "head -c 12 assets/a.bin; echo; ls -A vendor/lib; echo spoilt >vendor/lib/stray"
	for _, want := range []string{job.WorkspaceCold, job.WorkspaceWarm} {
		output, found := c.getIn(volume, script)
		assert.Equal(t, []string{large + "\n.git\nfile", want}, []string{output, found})
	}
	c.plan.Variables = append(c.plan.Variables, job.Variable{Key: "GIT_LFS_SKIP_SMUDGE", Value: "true"}, job.Variable{Key: "GIT_SUBMODULE_STRATEGY", Value: "none"})
	output, _ := c.getIn(volume, script)
	assert.Equal(t, "version http", output)
	assert.NotContains(t, c.log.String(), "could not use")
}

func TestAModeThatChangesDuringTheLFSPullIsNotKept(t *testing.T) {
	programs.GitLFS.Path(t)
	p, volume := newProject(t, gitlab.Options{}), t.TempDir()
	p.gitlab.Commit("app", lfsFiles)
	c := p.job().withLFS()
	c.plan.Sources.Before = []string{`mkdir -p ../bin; cd ../bin; printf '#!/bin/sh\n[ $1 != pull ] || chmod 600 assets/.gitattributes\nexec %s "$@"' "$(command -v git-lfs)" >git-lfs`, "chmod +x git-lfs; export PATH=$PWD:$PATH"}
	const script = "stat -c %a assets/.gitattributes"
	changed, _ := c.getIn(volume, script)
	c.plan.Sources.Before = nil
	next, found := c.getIn(volume, script)
	assert.Equal(t, []string{"600", "644", job.WorkspaceWarm}, []string{changed, next, found})
}

func TestAWorkspaceIsNotUsedWhereTheResultCouldDiffer(t *testing.T) {
	p, volume := newProject(t, gitlab.Options{}).withoutHTTP(), t.TempDir()
	p.job().getIn(volume, ":")
	for why, c := range map[string]*checkout{
		"has --deepen=1":        p.job("GIT_FETCH_EXTRA_FLAGS=--deepen=1"),
		"has prepared":          p.job().before("mkdir -p .git/info"),
		"has already made":      p.job().before("git init -q"),
		"GIT_STRATEGY is not":   p.job("GIT_STRATEGY=clone"),
		"GIT_INDEX_FILE is set": p.job("GIT_INDEX_FILE=.git/other"),
	} {
		c.plan.Sources.Git.Depth = 0
		output, found := c.getIn(volume, "cat README")
		assert.Equal(t, []string{"first", job.WorkspaceCold}, []string{output, found}, why)
		assert.Contains(t, c.log.String(), why)
	}
	converted, found := p.job("GIT_CONFIG_PARAMETERS='core.autocrlf=true'").getIn(volume, "wc -c <README")
	assert.Equal(t, []string{"7", job.WorkspaceWarm}, []string{converted, found})
}

func TestPacksAreJoined(t *testing.T) {
	c := newProject(t, gitlab.Options{}).withoutHTTP().job().get()
	c.sh(fmt.Sprintf("for i in $(seq %d); do echo $i >../$i; done; git hash-object -w ../[0-9]* | while read id; do echo $id | git pack-objects -q .git/objects/pack/pack; done; git prune-packed", maxPacks+1))
	const list = "git cat-file --batch-all-objects --batch | cksum"
	before := c.sh(list)
	require.NoError(t, c.sources.joinPacks(t.Context()))
	assert.Equal(t, before, c.sh(list))
	assert.Equal(t, "2", c.sh("ls .git/objects/pack/*.pack | wc -l"))
}
