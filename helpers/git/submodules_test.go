//go:build linux

package git

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// link commits the head of the project named path as a submodule of parent.
func (p *project) link(parent, path, url string, more ...string) {
	const section = "[submodule %q]\npath = %[1]s\nurl = %s\n%s\n"
	modules, _ := os.ReadFile(p.gitlab.Dir(parent) + "/.gitmodules")
	others := regexp.MustCompile(`\[submodule "`+path+`"\][^[]*`).ReplaceAllString(string(modules), "")
	p.gitlab.Git(parent, "update-index", "--add", "--cacheinfo", "160000,"+p.gitlab.Git(path, "rev-parse", "HEAD")+","+path)
	p.gitlab.Commit(parent, map[string]string{".gitmodules": others + fmt.Sprintf(section, path, url, strings.Join(more, "\n"))})
}

// withSubmodules gives app the submodules lib, which has inner, and docs. They are checked out already.
var withSubmodules = once(func(p *project) {
	for _, name := range []string{"app", "lib", "inner", "docs"} {
		p.gitlab.Commit(name, map[string]string{"file": "first"})
	}
	p.link("lib", "inner", "../inner.git")
	p.gitlab.Git("lib", "tag", "v1")
	p.link("app", "lib", "../lib.git")
	p.link("app", "docs", "../docs.git")
	c := p.job("GIT_SUBMODULE_STRATEGY=recursive").get()
	assert.Equal(p.t, "docs/file file lib/file lib/inner/file", c.sourceFiles())
	assert.Contains(p.t, c.log.String(), "submodules recursively with git depth set to 20...")
})

func (c *checkout) sourceFiles() string {
	return regexp.MustCompile(`\S*\.gitmodules `).ReplaceAllString(c.files(), "")
}

func TestSubmodules(t *testing.T) {
	t.Parallel()
	for variables, want := range map[string]string{
		"GIT_STRATEGY=clone": "docs/file file lib/file",
		"GIT_STRATEGY=clone GIT_SUBMODULE_PATHS=:(exclude)docs": "file lib/file",
		"GIT_STRATEGY=fetch GIT_SUBMODULE_PATHS=:(exclude)docs": "file lib/file",
	} {
		t.Run(variables, func(t *testing.T) {
			p := withSubmodules(t)
			if strings.HasPrefix(want, "docs") {
				p.link("app", "docs", p.gitlab.URL+"/group/docs.git")
			}
			c := p.job(strings.Fields("GIT_SUBMODULE_STRATEGY=normal " + variables)...).get()
			assert.Equal(t, want, c.sourceFiles())
			assert.Len(t, moduleDirs(c.dir+"/.git"), strings.Count(want, "/"))
			assert.NotContains(t, c.log.String(), "afresh")
		})
	}
}

func TestSubmodulesInAReusedFolder(t *testing.T) {
	p := withSubmodules(t).withHTTP()
	p.job().sh(`touch lib/junk lib/inner/junk .git/modules/lib/index.lock; echo changed >docs/file
		git -C lib/inner remote set-url origin "$CI_REPOSITORY_URL"; git -C lib config my.setting kept`)
	p.gitlab.Commit("inner", map[string]string{"file": "second"})
	p.link("lib", "inner", "../inner.git")
	p.link("app", "lib", "../lib.git")

	c := p.job("GIT_SUBMODULE_STRATEGY=recursive", "GIT_CLEAN_FLAGS=none", "FF_ENABLE_JOB_CLEANUP=true").get()
	assert.NotContains(t, c.log.String(), "afresh")
	assert.Equal(t, "firstsecond", c.sh("find . -name junk; git -C lib config my.setting || cat docs/file lib/inner/file"))

	c.sh("touch lib/inner/junk; echo changed >lib/inner/file")
	require.NoError(t, c.sources.CleanUp(t.Context()))
	assert.Equal(t, "second", c.read("lib/inner/file"))
	assert.NoFileExists(t, c.dir+"/lib/inner/junk")
}

func TestReusedSubmoduleEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	const all = "cd lib; " + describe + "; cat file"
	for depth, commits := range map[string]string{"1": "1", "0": "3"} {
		t.Run("depth "+depth, func(t *testing.T) {
			p := withSubmodules(t)
			p.job().sh(`cd lib; git tag unpushed; git checkout -qb topic; git pack-refs --all; git update-index --skip-worktree file; echo edit >file`)
			p.gitlab.Commit("lib", nil)
			p.gitlab.Git("lib", "tag", "pinned")
			p.link("app", "lib", "../lib.git")
			p.gitlab.Commit("lib", nil) // The pinned commit is no longer a branch's tip.
			p.gitlab.Git("lib", "tag", "--force", "v1")
			p.gitlab.Git("lib", "branch", "other")

			variables := []string{"GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=lib", "GIT_SUBMODULE_DEPTH=" + depth}
			c := p.job(variables...).get()
			reused := c.sh(all)
			assert.NotContains(t, c.log.String(), "afresh")
			assert.Equal(t, p.job(append(variables, "GIT_STRATEGY=clone")...).get().sh(all), reused)
			assert.Contains(t, reused, "refs/tags/v1")
			assert.Equal(t, commits, c.sh("git -C lib rev-list --count HEAD"))
		})
	}
}

func TestSubmodulesThatAHookFetchedStay(t *testing.T) {
	p := withSubmodules(t)
	p.job().sh("cp -a . ../seed")
	c := p.job("GIT_STRATEGY=clone").before("cp -a ../seed/. .").get()
	assert.FileExists(t, c.dir+"/lib/file")
}

func TestSubmodulesThatAreNotWantedWaitForTheNextJob(t *testing.T) {
	p := withSubmodules(t)
	p.job().sh("touch .git/modules/docs/objects/marker")
	c := p.job().get()
	assert.Equal(t, "file", c.sourceFiles())
	assert.NoDirExists(t, c.dir+"/.git/modules")

	c = p.job("GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=docs").before("git sparse-checkout set --no-cone /docs").get()
	assert.Equal(t, "docs/file", c.files())
	assert.FileExists(t, c.dir+"/.git/modules/docs/objects/marker")
	assert.NotContains(t, c.log.String(), "afresh")
}

func TestBrokenSubmoduleIsClonedAfresh(t *testing.T) {
	p := withSubmodules(t)
	p.job().sh("echo garbage >.git/modules/docs/packed-refs")
	c := p.job("GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=docs").get()
	assert.Equal(t, "docs/file file", c.sourceFiles())
	assert.Contains(t, c.log.String(), "Cloning the submodules afresh")
}

func TestSubmoduleFollowsItsBranch(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"clone", "fetch"} {
		t.Run(strategy, func(t *testing.T) {
			p := withSubmodules(t)
			p.link("app", "docs", "../docs.git", "branch = next")
			p.gitlab.Git("docs", "checkout", "-q", "-b", "next")
			p.gitlab.Commit("docs", map[string]string{"file": "next"})
			p.gitlab.Git("docs", "checkout", "-q", "main")
			c := p.job("GIT_STRATEGY="+strategy, "GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=docs", "GIT_SUBMODULE_UPDATE_FLAGS=--remote --jobs 2")
			assert.Equal(t, "next", c.get().read("docs/file"))
		})
	}
}

func TestCloneShape(t *testing.T) {
	for flags, want := range map[string]string{
		"":                               "0 false",
		"shallow":                        "1 true",
		"shallow --no-recommend-shallow": "0 false",
		"--depth 20 --jobs 4":            "20 true",
		"--depth 20 --depth=5":           "5 true",
		"--depth 20 --no-single-branch":  "20 false",
		"--single-branch":                "0 true",
	} {
		depth, single := cloneShape(strings.Fields(flags), strings.HasPrefix(flags, "shallow"))
		assert.Equal(t, want, fmt.Sprint(depth, single), flags)
	}
}

func TestSSHSubmodulesAreRewritten(t *testing.T) {
	p := withSubmodules(t).withHTTP()
	p.link("lib", "inner", "ssh://git@ssh.invalid:2222/group/inner.git")
	p.link("app", "lib", "git@127.0.0.1:group/lib.git")
	p.link("app", "docs", "ssh://git@ssh.invalid/group/docs.git")
	c := p.job("GIT_STRATEGY=clone", "GIT_SUBMODULE_STRATEGY=recursive", "GIT_SUBMODULE_PATHS=lib", "GIT_SUBMODULE_FORCE_HTTPS=true",
		"GIT_SSH_COMMAND=false", "CI_SERVER_SHELL_SSH_HOST=ssh.invalid", "CI_SERVER_SHELL_SSH_PORT=2222").get()
	assert.Equal(t, "firstfirst", c.sh("env -i git -C lib/inner fetch -q; git submodule -q update --init docs; cat lib/inner/file docs/file"))

	rewritten, ssh := p.gitlab.URL+"/group/lib.git", "git@ssh.invalid:group/lib.git"
	c.sh("git remote add ssh " + ssh)
	for command, want := range map[string]string{
		"git -C lib remote get-url --push origin":               rewritten,
		"env -i git remote get-url ssh":                         rewritten,
		"git ls-remote --get-url git://127.0.0.1/group/lib.git": rewritten,
		"git remote get-url --push ssh":                         ssh,
		"git -C .. ls-remote --get-url " + ssh:                  ssh,
	} {
		assert.Equal(t, want, c.sh(command), command)
	}
}
