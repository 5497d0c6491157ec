//go:build linux

package git

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const plant = `printf '#!/bin/sh\ntouch ../hooked\n' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout
	cp .git/hooks/post-checkout .git/hooks/pre-push
	git config my.setting kept`

func TestNextJobInheritsNoHooksSettingsOrLocks(t *testing.T) {
	p := usedProject(t)
	p.job().sh(plant + `; git update-ref refs/heads/config HEAD; git update-ref refs/heads/hooks/a HEAD
		touch .git/notes.txt .git/index.lock .git/shallow.lock .git/refs/remotes/origin/main.lock`)
	p.gitlab.Commit("app", map[string]string{"new": ""})
	c := p.job().get()
	assert.Equal(t, "README new", c.files())
	assert.FileExists(t, c.dir+"/.git/notes.txt")
	assert.NotContains(t, c.log.String(), "afresh")
	assert.Empty(t, c.sh("test ! -e ../hooked; ls .git/hooks; ! git config my.setting; git for-each-ref --format='%(refname:short)' refs/heads"))
}

// describe prints what a job can tell of a repository.
const describe = `git for-each-ref; git status; git ls-files -v; git stash list; git worktree list | wc -l; git rev-list HEAD; git config remote.origin.fetch
	git config --local --get-regexp 'core.(filemode|symlinks|ignorecase|worktree)' | sort; find . -name .git`

const committer = "export EMAIL=a@example.com GIT_AUTHOR_NAME=a GIT_COMMITTER_NAME=a; "

func TestReusedCheckoutEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	const all = describe + `; cat README api/a web/a; stat -c '%n %a' . *`
	var fresh string
	used := once(func(p *project) {
		p.gitlab.Commit("app", map[string]string{"README": "a\n", "api/a": "a\n", "web/a": "a\n"})
		p.gitlab.Commit("app", nil)
		p.gitlab.Git("app", "tag", "v1")
		fresh = p.job().get().sh(all)
	})
	for name, earlier := range map[string]string{
		"refs, sparse patterns and unfinished work": `git tag v9; git tag -am note v10; git checkout -qb topic; git update-ref refs/remotes/origin/gone HEAD
			echo a >>README; git stash; git sparse-checkout set api; git bisect start; git worktree add -q ../other; git replace HEAD HEAD~`,
		"hidden edits, attributes, refspecs and modes": `git update-index --skip-worktree README; git update-index --assume-unchanged web/a
			echo edit | tee README web/a; echo '* text eol=crlf' >.git/info/attributes; git remote set-branches origin gone
			git rev-parse HEAD~ >.git/MERGE_HEAD; mkdir .git/rebase-apply; chmod -R a+w .`,
		"settings that git init chooses, and a repository in a tracked folder": `git -C api init -q; mkdir ../elsewhere
			git config core.filemode false; git config core.symlinks false; git config core.ignorecase true; chmod +x README
			git config core.worktree "$PWD/../elsewhere"`,
		"what a filter wrote, and a read-only file": `git config filter.x.smudge 'tr a b'; git config filter.x.clean 'tr b a'
			echo 'a filter=x' >.git/info/attributes; rm api/a; git checkout -q .; touch -d 2001-01-01 api/a; git status -s; chmod 400 README`,
	} {
		t.Run(name, func(t *testing.T) {
			c := used(t).job()
			c.sh(committer + earlier)
			assert.Equal(t, fresh, c.get().sh(all))
			assert.NotContains(t, c.log.String(), "afresh")
		})
	}
}

func TestReusedCheckoutFollowsChangedAttributes(t *testing.T) {
	p := withSubmodules(t)
	commit := func(files map[string]string) {
		p.gitlab.Commit("lib", files)
		p.link("app", "lib", "../lib.git")
		p.gitlab.Commit("app", files)
	}
	get := func() *checkout { return p.job("GIT_SUBMODULE_STRATEGY=normal", "GIT_CLEAN_FLAGS=-ffdx -e kept").get() }
	commit(map[string]string{"bin/run.sh": "a\n"})
	get().sh("echo kept >kept; git -C lib/bin init -q")
	for _, ending := range [][2]string{{"crlf", "\r\n"}, {"lf", "\n"}} {
		commit(map[string]string{".gitattributes": "*.sh eol=" + ending[0] + "\n"})
		c := get()
		assert.Equal(t, "a"+ending[1]+"a"+ending[1]+"kept", c.read("bin/run.sh", "lib/bin/run.sh", "kept"))
		assert.NoDirExists(t, c.dir+"/lib/bin/.git")
		assert.NotContains(t, c.log.String(), "afresh")
	}
}

func TestReusedCheckoutHasOnlyTheTagsOfItsHistory(t *testing.T) {
	p := usedProject(t)
	p.gitlab.Git("app", "tag", "old")
	p.gitlab.Commit("app", map[string]string{"new": ""})
	p.gitlab.Git("app", "tag", "new")
	written := time.Now().Add(-time.Hour).Truncate(time.Second)
	require.NoError(t, os.Chtimes(p.dir+"/README", written, written))
	for flags, tags := range map[string]string{"": "new", "--tags": "new\nold"} {
		c := p.job("GIT_FETCH_EXTRA_FLAGS=" + flags)
		c.plan.Sources.Git.Depth = 1
		assert.Equal(t, tags, c.get().sh("git tag"))
	}
	info, err := os.Stat(p.dir + "/README")
	require.NoError(t, err)
	assert.Equal(t, written, info.ModTime(), "an unchanged file keeps its time")
}

func TestReusedCheckoutGetsUsualModes(t *testing.T) {
	p := usedProject(t)
	p.job().sh("umask 077; mkdir kept; touch kept/file kept/tool ../outside; chmod +x kept/tool; ln -s ../../outside kept/link")
	c := p.job("GIT_CLEAN_FLAGS=none").get()
	assert.Equal(t, "755 644 755 600", c.sh("echo $(stat -c %a kept kept/file kept/tool ../outside)"))
}

func TestCleanGitConfigOff(t *testing.T) {
	p := usedProject(t)
	p.job().sh(plant)
	c := p.job()
	c.plan.Sources.CleanGitConfig = new(false)
	assert.Equal(t, "kept", c.get().sh("test ! -e ../hooked; test -e .git/hooks/pre-push; git config my.setting"))
}

func TestBrokenCheckoutIsReplaced(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]string{
		"no HEAD":     "rm .git/HEAD",
		"no objects":  "rm -rf .git/objects/*; echo garbage >.git/packed-refs",
		"linked away": "mv .git ../elsewhere; ln -s ../elsewhere .git",
	} {
		t.Run(name, func(t *testing.T) {
			p := usedProject(t)
			p.job().sh("git init -q ..; mkdir -p module/a; touch module/a/b; chmod -R a-w module; " + damage)
			c := p.job().get()
			assert.Equal(t, "README", c.files())
			assert.Contains(t, c.log.String(), "Created fresh repository")
			assert.Empty(t, c.sh("git -C .. remote; test ! -L .git"), "the repository above is untouched")
		})
	}
}

func TestCleanUp(t *testing.T) {
	t.Parallel()
	for variables, want := range map[string]string{
		"GIT_STRATEGY=fetch":                            "README junk changed",
		"GIT_STRATEGY=fetch,FF_ENABLE_JOB_CLEANUP=true": "README first",
		"GIT_STRATEGY=clone,FF_ENABLE_JOB_CLEANUP=true": "",
	} {
		t.Run(variables, func(t *testing.T) {
			c := usedProject(t).job(strings.Split(variables, ",")...).get()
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
		kept := essentials(config, true)
		require.Equal(t, kept, essentials(kept, true))
		for line := range strings.Lines(kept) {
			require.Regexp(t, `(?i)^(\[(core|extensions|remote "origin")\]|\turl( = [^@]*)?|\t(repositoryformatversion|bare|`+
				`worktree|objectformat|refstorage|partialclone|fetch|promisor|partialclonefilter)( = .*[^\\])?)\n$`, line)
		}
	})
}
