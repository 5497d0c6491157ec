//go:build linux

package git

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
)

const plant = `printf '#!/bin/sh\ntouch ../hooked\n' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout
	git config my.setting kept`

func TestNextJobInheritsNoHooksSettingsOrLocks(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.job().get().sh(plant + `; git update-ref refs/heads/config HEAD; git update-ref refs/heads/hooks/a HEAD
		touch .git/index.lock .git/shallow.lock .git/refs/remotes/origin/main.lock`)
	p.gitlab.Commit("app", map[string]string{"new": ""})
	c := p.job().get()
	assert.Equal(t, "README new", c.files())
	assert.NotContains(t, c.log.String(), "afresh")
	assert.Empty(t, c.sh("test ! -e ../hooked; ! git config my.setting; git for-each-ref --format='%(refname:short)' refs/heads"))
}

func TestReusedCheckoutEqualsAFreshOne(t *testing.T) {
	const describe = `git for-each-ref; git status; git ls-files -v; git stash list; git worktree list | wc -l; git -C lib tag; git -C lib status
		cat README api/a web/a lib/file; stat -c '%n %a' . *`
	for name, earlier := range map[string]string{
		"refs, sparse patterns and unfinished work": `git tag v9; git tag -am note v10; git checkout -qb topic; git update-ref refs/remotes/origin/gone HEAD
			echo a >>README; git stash; git sparse-checkout set api; git bisect start; git worktree add -q ../other; git replace HEAD HEAD~`,
		"hidden edits, attributes and modes": `git update-index --skip-worktree README; git update-index --assume-unchanged web/a
			echo edit | tee README web/a; echo '* text eol=crlf' >.git/info/attributes; chmod -R a+w .
			cd lib; git tag v9; git update-index --skip-worktree file; echo edit >file`,
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, gitlab.Options{})
			p.gitlab.Commit("app", map[string]string{"README": "a\n", "api/a": "a\n", "web/a": "a\n"})
			p.gitlab.Commit("lib", map[string]string{"file": "lib\n"})
			p.link("app", "lib", "../lib.git")
			p.gitlab.Git("app", "tag", "v1")
			first := p.job("GIT_SUBMODULE_STRATEGY=normal", "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a").get()
			fresh := first.sh(describe)
			first.sh(earlier)

			second := p.job("GIT_SUBMODULE_STRATEGY=normal")
			second.plan.Sources.Git = first.plan.Sources.Git
			assert.Equal(t, fresh, second.get().sh(describe))
			assert.NotContains(t, second.log.String(), "afresh")
		})
	}
}

func TestSubmodulesThatAreNotWantedAreEmptied(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.gitlab.Commit("app", map[string]string{"README": ""})
	p.gitlab.Commit("lib", map[string]string{"file": ""})
	p.link("app", "lib", "../lib.git")
	for _, strategy := range []string{"normal", "none", "normal"} {
		c := p.job("GIT_SUBMODULE_STRATEGY=" + strategy).get()
		assert.Equal(t, strategy == "normal", strings.Contains(c.files(), "lib/file"))
		assert.NotContains(t, c.log.String(), "afresh")
	}
}

func TestReusedCheckoutGetsUsualModes(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.job().get().sh("umask 077; mkdir kept; touch kept/file kept/tool ../outside; chmod +x kept/tool; ln -s ../../outside kept/link")
	c := p.job("GIT_CLEAN_FLAGS=none").get()
	assert.Equal(t, "755 644 755 600", c.sh("echo $(stat -c %a kept kept/file kept/tool ../outside)"))
}

func TestCleanGitConfigOff(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.job().get().sh(plant)
	c := p.job()
	c.plan.Sources.CleanGitConfig = new(false)
	assert.Equal(t, "kept", c.get().sh("test -e ../hooked; git config my.setting"))
}

func TestBrokenCheckoutIsReplaced(t *testing.T) {
	for name, damage := range map[string]string{
		"no HEAD":     "rm .git/HEAD",
		"bad index":   "echo garbage >.git/index",
		"no objects":  "rm -rf .git/objects/*; echo garbage >.git/packed-refs",
		"linked away": "mv .git ../elsewhere; ln -s ../elsewhere .git",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, gitlab.Options{})
			p.job().get().sh("git init -q ..; mkdir -p module/a; touch module/a/b; chmod -R a-w module; " + damage)
			c := p.job().get()
			assert.Equal(t, "README", c.files())
			assert.Contains(t, c.log.String(), "Created fresh repository")
			assert.Empty(t, c.sh("git -C .. remote; test ! -L .git"), "the repository above is untouched")
		})
	}
}

func TestCleanUp(t *testing.T) {
	for variables, want := range map[string]string{
		"GIT_STRATEGY=fetch":                            "README junk changed",
		"GIT_STRATEGY=fetch,FF_ENABLE_JOB_CLEANUP=true": "README first",
		"GIT_STRATEGY=clone,FF_ENABLE_JOB_CLEANUP=true": "",
	} {
		t.Run(variables, func(t *testing.T) {
			c := newProject(t, gitlab.Options{}).job(strings.Split(variables, ",")...).get()
			c.sh(plant + `; git remote set-url origin "$CI_REPOSITORY_URL"; touch junk; echo changed >README`)
			require.NoError(t, c.sources.CleanUp(t.Context()))
			assert.Equal(t, want, c.sh("echo $(ls) $(cat README 2>&-)"))
			assert.Empty(t, c.sh(`grep -rl -e "$CI_JOB_TOKEN" -e hooked . || :`))
		})
	}
}

func FuzzEssentials(f *testing.F) {
	f.Add("[core]\n\tbare = false\n\tfsmonitor = id\n[remote \"origin\"]\n\turl = https://a:b@c\n[include]\n\tpath = x\n[core] pager = id\n")
	f.Fuzz(func(t *testing.T, config string) {
		kept := essentials(config)
		require.Equal(t, kept, essentials(kept))
		for line := range strings.Lines(kept) {
			require.Regexp(t, `(?i)^(\[(core|extensions|remote "origin")\]|\turl( = [^@]*)?|\t(repositoryformatversion|filemode|bare|symlinks|`+
				`ignorecase|worktree|objectformat|refstorage|partialclone|fetch|promisor|partialclonefilter)( = .*[^\\])?)\n$`, line)
		}
	})
}
