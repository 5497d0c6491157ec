//go:build linux

package git

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// link commits the head of the project named path as a submodule of parent.
func (p *project) link(parent, path, url string) {
	p.gitlab.Git(parent, "config", "--file=.gitmodules", "submodule."+path+".path", path)
	p.gitlab.Git(parent, "config", "--file=.gitmodules", "submodule."+path+".url", url)
	p.gitlab.Git(parent, "add", ".gitmodules")
	p.gitlab.Git(parent, "update-index", "--add", "--cacheinfo", "160000,"+p.gitlab.Git(path, "rev-parse", "HEAD")+","+path)
	p.gitlab.Commit(parent, nil)
}

// withSubmodules gives app the submodules lib, which has inner, and docs.
func withSubmodules(t *testing.T) *project {
	p := newProject(t, gitlab.Options{})
	for _, name := range []string{"app", "lib", "inner", "docs"} {
		p.gitlab.Commit(name, map[string]string{"file": "first"})
	}
	p.link("lib", "inner", "../inner.git")
	p.link("app", "lib", "../lib.git")
	p.link("app", "docs", p.gitlab.URL+"/group/docs.git")
	return p
}

func TestSubmodules(t *testing.T) {
	p := withSubmodules(t)
	for variables, want := range map[string]string{
		"GIT_SUBMODULE_STRATEGY=normal":                                    "docs/file file lib/file",
		"GIT_SUBMODULE_STRATEGY=recursive":                                 "docs/file file lib/file lib/inner/file",
		"GIT_SUBMODULE_STRATEGY=normal,GIT_SUBMODULE_PATHS=:(exclude)docs": "file lib/file",
	} {
		c := p.job(strings.Split("GIT_STRATEGY=clone,"+variables, ",")...).get()
		assert.Equal(t, want, c.sh("echo $(find * -name file | sort)"), variables)
	}
	assert.Equal(t, "first", p.job("GIT_STRATEGY=clone").get().sh("git submodule -q update --init docs; cat docs/file"), "a script can do it")
}

func TestSubmodulesInAReusedFolder(t *testing.T) {
	p := withSubmodules(t)
	p.job("GIT_SUBMODULE_STRATEGY=recursive").get().sh(`touch lib/junk lib/inner/junk .git/modules/lib/index.lock; echo changed >docs/file
		git -C lib/inner remote set-url origin "$CI_REPOSITORY_URL"; git -C lib config my.setting kept`)
	p.gitlab.Commit("inner", map[string]string{"file": "second"})
	p.link("lib", "inner", "../inner.git")
	p.link("app", "lib", "../lib.git")

	c := p.job("GIT_SUBMODULE_STRATEGY=recursive", "GIT_CLEAN_FLAGS=none").get()
	assert.NotContains(t, c.log.String(), "afresh")
	assert.Equal(t, "firstsecond", c.sh("find . -name junk; git -C lib config my.setting || cat docs/file lib/inner/file"))
}

func TestSubmoduleDepthAndFlags(t *testing.T) {
	p := withSubmodules(t)
	p.gitlab.Commit("lib", nil) // The pinned commit is no longer a branch's tip.
	for depth, commits := range map[int]string{1: "1", 0: "2"} {
		c := p.job("GIT_STRATEGY=clone", "GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=lib", fmt.Sprint("GIT_SUBMODULE_DEPTH=", depth))
		assert.Equal(t, commits, c.get().sh("git -C lib rev-list --count HEAD"))
	}

	p.gitlab.Git("docs", "checkout", "-q", "-b", "next")
	p.gitlab.Commit("docs", map[string]string{"file": "next"})
	p.gitlab.Git("docs", "checkout", "-q", "main")
	p.gitlab.Git("app", "config", "--file=.gitmodules", "submodule.docs.branch", "next")
	p.link("app", "docs", "../docs.git")
	c := p.job("GIT_STRATEGY=clone", "GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=docs", "GIT_SUBMODULE_UPDATE_FLAGS=--remote --jobs 2")
	assert.Equal(t, "next", c.get().sh("cat docs/file"))
}

func TestSSHSubmodulesAreRewritten(t *testing.T) {
	p := withSubmodules(t)
	p.link("lib", "inner", "ssh://git@ssh.invalid:2222/group/inner.git")
	p.link("app", "lib", "git@127.0.0.1:group/lib.git")
	p.link("app", "docs", "ssh://git@ssh.invalid/group/docs.git")
	c := p.job("GIT_SUBMODULE_STRATEGY=recursive", "GIT_SUBMODULE_FORCE_HTTPS=true", "GIT_SSH_COMMAND=false",
		"CI_SERVER_SHELL_SSH_HOST=ssh.invalid", "CI_SERVER_SHELL_SSH_PORT=2222").get()
	assert.Equal(t, "firstfirst", c.sh("git -C lib/inner fetch -q; cat lib/inner/file docs/file"))
}
