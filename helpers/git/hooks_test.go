//go:build linux

package git

import (
	"cmp"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

var sparseAPI = []string{"git config --global core.sparseCheckout true", "mkdir -p .git/info", "echo api/ >.git/info/sparse-checkout"}

func TestHooksShareOneShellAroundTheCheckout(t *testing.T) {
	c := newProject(t, gitlab.Options{}).job("PATH=/of/another/image").before(
		"test ! -e README", "export FROM_HOOK='a\nb' GIT_TRACE=1 GIT_CONFIG_PARAMETERS=", "unexported=c; greet() { echo d; }; printf 'last words'",
		"trap 'cp README at-exit' EXIT", "git config --global credential.helper store", "git config --global core.autocrlf true",
	).after(`printf '%s|' "$FROM_HOOK" $unexported $(greet) $GIT_TERMINAL_PROMPT $(git config pack.threads) "$(cat README)" ${PATH%%:*} >seen`).get()
	assert.Equal(t, "a\nb|c|d|0|2|first\r|/of/another/image|", c.read("seen"))
	assert.Equal(t, "first", c.read("at-exit"))
	assert.Regexp(t, `(?s)\nlast words.*core.autocrlf.*Created fresh.*trace: built-in: git fetch.*unexported`, c.log.String())
}

func TestAHooksOwnLoginWinsInItsOwnGit(t *testing.T) {
	const ask = "echo url=$CI_SERVER_URL/group/other.git | git credential fill | sed -n s/^username=//p >>$RESULT"
	result := t.TempDir() + "/logins"
	c := newProject(t, gitlab.Options{}).job("RESULT="+result).before(ask,
		`printf '#!/bin/sh\necho asked\n' >../ask; chmod +x ../ask; (export GIT_ASKPASS=$PWD/../ask; `+ask+")",
		`git config --global credential.helper store; echo "$CI_SERVER_URL" | sed 's|://|://stored:wrong@|' >~/.git-credentials`, ask,
	).after(ask).get()
	assert.Equal(t, "gitlab-ci-token\nasked\nstored\nstored", c.sh("cat $RESULT"))
	assert.Equal(t, "README", c.files(), "the checkout logs in as the job")
}

func TestHooksThatEndEarly(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
	failure := func(c *checkout) *job.Failure { return job.AsFailure(c.try(t.Context())) }
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 9, Message: "pre_get_sources_script: exit code 9"}, failure(p.job().before("exit 9")))
	assert.Nil(t, failure(p.job("GIT_STRATEGY=none").before("exit 9")), "no checkout, no hooks")

	assert.NotNil(t, failure(p.job().before("set +e", "fi")), "a syntax error")

	killed := failure(p.job().before("kill -9 $$"))
	assert.Equal(t, job.SystemFailure, killed.Reason)
	assert.Contains(t, killed.Message, "helper_memory_limit")

	c := p.job().before("trap 'touch trapped' EXIT").after("touch after")
	c.plan.Sources.Git.SHA = "no commit"
	assert.NotNil(t, failure(c))
	assert.Equal(t, "trapped", c.files())

	c = p.job().before("export CODE=7; exit 0").after("exit $CODE")
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 7, Message: "post_get_sources_script: exit code 7"}, failure(c))
	assert.Equal(t, "README", c.files())
}

func TestWhatAHookPutsInTheRepositoryStays(t *testing.T) {
	t.Parallel()
	used := once(func(p *project) {
		p.gitlab.Commit("app", map[string]string{"api/a": "", "web/b": ""})
		p.job().get()
	})
	for name, earlier := range map[string]string{"fetch": ":", "fetch, and a broken checkout": "rm .git/HEAD", "clone": ":"} {
		t.Run(name, func(t *testing.T) {
			p := used(t)
			strategy, _, _ := strings.Cut(name, ",")
			objects := p.gitlab.Dir("app") + "/.git/objects"
			c := p.job("GIT_STRATEGY="+strategy, "FF_USE_GIT_NATIVE_CLONE=true").before(append(slices.Clone(sparseAPI),
				"mkdir -p .git/objects/info $PWD.tmp/git-template", "echo "+objects+" >.git/objects/info/alternates",
				"git config -f $PWD.tmp/git-template/config lfs.url https://lfs.invalid")...)
			c.sh(earlier)
			assert.Equal(t, "api/a", c.get().files())
			assert.Equal(t, objects, c.read(".git/objects/info/alternates"))
			assert.Equal(t, "https://lfs.invalid\n"+allBranches, c.sh("git config lfs.url; git config --get-all remote.origin.fetch"))
		})
	}
}

func TestHookReplacesTheProjectFolder(t *testing.T) {
	c := usedProject(t).withHTTP().job()
	c.before("dir=$PWD", "rm -rf $dir", "git clone -q $CI_REPOSITORY_URL $dir", "git -C $dir config my.seed kept").get()
	assert.Equal(t, "kept", c.sh("git config my.seed"))
}

func TestHooksHaveTheImagesHomeIfTheyCanWriteIt(t *testing.T) {
	p := serialProject(t, gitlab.Options{})
	image, jobs := t.TempDir(), t.TempDir()+"/new"
	for _, c := range []struct{ image, jobs, want, settings string }{
		{image, "", image, "1 2 2"},
		{image + "/missing", os.DevNull + "/home", "", "1 2 2"},
		{image, jobs, jobs, "1 1 2 2 2"}, // the image's settings hold too
	} {
		t.Setenv("HOME", c.image)
		j := p.job("HOME="+c.jobs).before("mkdir ~/.ssh", `printf '[my]\nfile = 1\n' >>~/.gitconfig`, "git config --global my.command 2",
			"echo $(git config --get-all my.file; git config --get-all my.command; git config pack.threads) >seen", "exit 9")
		require.ErrorContains(t, j.try(t.Context()), "exit code 9")
		assert.Equal(t, c.settings, j.read("seen"))
		assert.DirExists(t, cmp.Or(c.want, j.sources.Home)+"/.ssh")
	}
	assert.Equal(t, "2", p.job("HOME="+jobs).sh("git config my.command"), "a script with that HOME")
}

func TestProxyInEitherCase(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	var requests atomic.Int32
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) { requests.Add(1) }})
	defer proxy.Close()
	for variables, proxied := range map[string]bool{
		"http_proxy=" + proxy.URL:                         true,
		"HTTP_PROXY=" + proxy.URL:                         true,
		"HTTP_PROXY=" + proxy.URL + " NO_PROXY=127.0.0.1": false,
	} {
		assert.Equal(t, "README", p.job(strings.Fields("GIT_STRATEGY=clone "+variables)...).get().files())
		assert.Equal(t, proxied, requests.Swap(0) > 0, variables)
	}
}

func TestAHooksPathChoosesGit(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.gitlab.Commit("app", map[string]string{"README": ""})
	c := p.job().before(`mkdir ../bin; printf '#!/bin/sh\necho "$@" >>"$0.calls"; exec %s "$@"' "$(command -v git)" >../bin/git; chmod +x ../bin/git`,
		`export PATH="$PWD/../bin:$PATH"`).get()
	assert.Contains(t, c.sh("cat ../bin/git.calls"), "fetch origin")
}
