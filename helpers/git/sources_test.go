//go:build linux

package git

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// behind puts a proxy before GitLab, as clone_url does. It passes on the requests that intercept does not answer.
func (c *checkout) behind(intercept func(http.ResponseWriter, *http.Request) (answered bool)) *checkout {
	target, err := url.Parse(c.gitlab.URL)
	require.NoError(c.t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		}
	}))
	c.t.Cleanup(proxy.Close)
	c.plan.Sources.Git.RepoURL = proxy.URL + "/group/app.git"
	return c
}

func TestChecksOutTheJobsCommit(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	c := p.job("GIT_TRACE=1") // puts each command line in the log
	p.gitlab.Commit("app", map[string]string{"README": "second\n"})
	c.get()

	assert.Contains(t, c.log.String(), "remote-http origin "+c.plan.Sources.Git.RepoURL)
	assert.Equal(t, "first", c.sh("cat README"))
	assert.Equal(t, c.plan.Sources.Git.SHA, c.sh("unset GIT_TRACE; git rev-parse HEAD"))
	assert.Empty(t, c.sh(`find . -perm -o+w`), "what any uid can change")
	assert.Equal(t, "second", c.sh("unset GIT_TRACE; git fetch -q origin main; git show origin/main:README"), "a script can fetch")
}

func TestMergeRequestRef(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	c := p.job()
	p.gitlab.Git("app", "checkout", "-q", "--detach")
	sha := p.gitlab.Commit("app", map[string]string{"merged": ""})
	p.gitlab.Git("app", "update-ref", "refs/pipelines/8", sha)
	c.plan.Sources.Git.SHA, c.plan.Sources.Git.Ref = sha, "refs/merge-requests/1/merge"
	c.plan.Sources.Git.Refspecs = []string{"+refs/pipelines/8:refs/pipelines/8"}
	assert.Equal(t, "README merged", c.get().files())
}

func TestDepth(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	for range 3 {
		p.gitlab.Commit("app", nil)
	}
	for _, step := range []struct {
		depth   int
		commits string
	}{{1, "1"}, {2, "2"}, {0, "3"}, {0, "3"}} {
		c := p.job()
		c.plan.Sources.Git.Depth = step.depth
		assert.Equal(t, step.commits, c.get().sh("git rev-list --count HEAD"))
		assert.NotContains(t, c.log.String(), "WARNING")
	}
}

func TestSecondJobInAFolder(t *testing.T) {
	for variables, want := range map[string]struct {
		files, readme string
		reused        bool
	}{
		"GIT_STRATEGY=fetch":                 {"README new", "first", true},
		"GIT_STRATEGY= Clone":                {"README new", "first", false},
		"GIT_STRATEGY=none":                  {"README cache/a junk", "changed", true},
		"GIT_STRATEGY=empty":                 {"", "", false},
		"GIT_CHECKOUT=false":                 {"README cache/a junk", "changed", true},
		"GIT_CLEAN_FLAGS=none":               {"README cache/a junk new", "first", true},
		"GIT_CLEAN_FLAGS=-ffdx  -e cache/":   {"README cache/a new", "first", true},
		"GIT_FETCH_EXTRA_FLAGS=none":         {"README new", "first", true},
		"GIT_STRATEGY=clone,GIT_CHECKOUT=No": {"README new", "first", false},
	} {
		t.Run(variables, func(t *testing.T) {
			p := newProject(t, gitlab.Options{})
			p.job().get().sh("echo changed >README; mkdir cache; touch junk cache/a .git/objects/marker")
			p.gitlab.Commit("app", map[string]string{"new": ""})
			c := p.job(strings.Split(variables, ",")...).get()
			assert.Equal(t, want.files, c.files())
			assert.Equal(t, want.readme, c.sh("cat README 2>&- || :"))
			assert.Equal(t, want.reused, c.sh("find . -name marker") != "")
		})
	}
}

func TestBadSettings(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	c := p.job("GIT_STRATEGY=pull", "GIT_CHECKOUT=maybe", "GIT_CLONE_EXTRA_FLAGS=--sparse").get()
	for _, warning := range []string{"GIT_STRATEGY=pull is not", "GIT_CHECKOUT is ignored", "GIT_CLONE_EXTRA_FLAGS has no effect"} {
		assert.Contains(t, c.log.String(), "WARNING: "+warning)
	}
	assert.Equal(t, "README", c.files())

	assert.ErrorContains(t, p.job("GIT_SUBMODULE_STRATEGY=all").try(t.Context()), "not none, normal or recursive")
	assert.ErrorContains(t, p.job("GIT_SUBMODULE_STRATEGY=normal", "GIT_SUBMODULE_PATHS=:(exclude) a").try(t.Context()), "lone :(exclude)")
	c.plan.Sources.Git.Refspecs = []string{"--upload-pack=id"}
	assert.ErrorContains(t, c.try(t.Context()), `starts with "-"`)
	c.plan.Sources.Git.SHA = "--orphan=x"
	assert.ErrorContains(t, c.try(t.Context()), "no commit id")
}

func TestFetchFlags(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.gitlab.Commit("app", map[string]string{"README": "first"})
	p.gitlab.Git("app", "branch", "other")
	c := p.job("GIT_FETCH_EXTRA_FLAGS=--filter=blob:none +refs/heads/other:refs/remotes/origin/other").get()
	assert.Equal(t, "first", c.sh("git show origin/other:README"))

	p.gitlab.Commit("app", map[string]string{"README": "second"})
	c = p.job().get()
	assert.Equal(t, "second", c.sh("cat README"))
	assert.NotContains(t, c.log.String(), "afresh", "a partial clone survives the cleaning of its config")
}

func TestNativeClone(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	c := p.job("GIT_STRATEGY=clone", "FF_USE_GIT_NATIVE_CLONE=true", "GIT_CLONE_EXTRA_FLAGS=--config my.mark=set")
	p.gitlab.Commit("app", map[string]string{"later": ""})
	assert.Equal(t, "README", c.get().files())
	assert.Equal(t, "set\n+refs/heads/*:refs/remotes/origin/*", c.sh("git config my.mark; git config remote.origin.fetch"))
}

func TestSHA256(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.gitlab.Git("app", "init", "-q", "--initial-branch=main", "--object-format=sha256")
	for _, text := range []string{"first", "second"} {
		require.Len(t, p.gitlab.Commit("app", map[string]string{"README": text}), 64)
		c := p.job()
		c.plan.Sources.Git.ObjectFormat = "sha256"
		assert.Equal(t, text, c.get().sh("cat README"))
		assert.NotContains(t, c.log.String(), "afresh")
	}
}

func TestPrivateCAAndClientCertificate(t *testing.T) {
	p := newProject(t, gitlab.Options{TLS: true, ClientCerts: true})
	c := p.job()
	require.Error(t, c.try(t.Context()))
	assert.Contains(t, c.log.String(), "certificate")

	c.plan.Server.CA, c.plan.Server.Cert, c.plan.Server.Key = string(p.gitlab.CA), string(p.gitlab.ClientCert), string(p.gitlab.ClientKey)
	assert.Equal(t, "README", c.get().files())

	for name, content := range map[string][]byte{"CA": p.gitlab.CA, "CERT": p.gitlab.ClientCert, "KEY": p.gitlab.ClientKey} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		c.plan.Variables = append(c.plan.Variables, job.Variable{Key: "CI_SERVER_TLS_" + name + "_FILE", Value: path})
	}
	assert.Contains(t, c.sh("git ls-remote origin"), "refs/heads/main")
}

func TestConnectionErrorsAreRetried(t *testing.T) {
	var requests atomic.Int32
	var correlation sync.Map
	c := newProject(t, gitlab.Options{}).job("FF_USE_GITALY_CORRELATION_ID=true").behind(func(w http.ResponseWriter, r *http.Request) bool {
		correlation.Store(r.Header.Get("X-Gitaly-Correlation-ID"), true)
		switch requests.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		}
		return false
	})
	assert.Equal(t, "README", c.get().files())
	assert.Equal(t, 2, strings.Count(c.log.String(), "Trying again"))
	for id := range correlation.Range {
		assert.Equal(t, "job-"+c.plan.Variables.Get("CI_JOB_ID"), id)
	}
}

func TestRefusedConnectionCountsAsOne(t *testing.T) {
	c := newProject(t, gitlab.Options{}).job().get()
	// Bound and not listening, so the port is ours and refuses.
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.gitlab.URL, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	err = c.sources.gitOnce(t.Context(), nil, nil, []string{"ls-remote", "http://" + conn.LocalAddr().String() + "/app.git"})
	assert.True(t, says(err, connectionErrors), c.log.String())
}

func TestRefusalIsNotRetriedAndKeepsTheCheckout(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.job().get()
	c := p.job()
	c.plan.Token = "expired"
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 128, Message: "git fetch: exit code 128"}, job.AsFailure(c.try(t.Context())))
	assert.NotContains(t, c.log.String(), "WARNING")
	assert.Equal(t, "README", c.files())
}

func TestCancelEndsGit(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("canceled by the test")
	c := newProject(t, gitlab.Options{}).job().behind(func(_ http.ResponseWriter, r *http.Request) bool {
		cancel(cause)
		<-r.Context().Done() // The proxy can close only once git's child has hung up.
		return true
	})
	assert.Equal(t, cause, c.try(ctx))
}

func TestTokenGoesOnlyToGitLab(t *testing.T) {
	c := newProject(t, gitlab.Options{}).job().get()
	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer stranger.Close()
	require.Error(t, c.sources.git(t.Context(), "ls-remote", stranger.URL))
	assert.Contains(t, c.log.String(), "could not read Username")
	assert.Contains(t, c.sh("! git ls-remote "+stranger.URL), "could not read Username")
}

func TestHooks(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	c := p.job("PATH=/of/another/image")
	c.plan.Sources.Before = []string{
		"test ! -e README", "export FROM_HOOK='a\nb' GIT_TRACE=1",
		"git config --global credential.helper store", "git config --global core.autocrlf true",
	}
	c.plan.Sources.After = []string{`printf '%s|' "$FROM_HOOK" "$GIT_TERMINAL_PROMPT" "$(git config pack.threads)" "$(cat README)" >seen`}
	c.get()
	seen, err := os.ReadFile(filepath.Join(c.dir, "seen"))
	require.NoError(t, err)
	assert.Equal(t, "a\nb|0|2|first\r|", string(seen))
	assert.Contains(t, c.log.String(), "trace: built-in: git fetch")

	c = p.job()
	c.plan.Sources.Before = []string{"exit 9"}
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 9, Message: "pre_get_sources_script: exit code 9"}, job.AsFailure(c.try(t.Context())))
	c.plan.Variables = append(c.plan.Variables, job.Variable{Key: "GIT_STRATEGY", Value: "none"})
	assert.NoError(t, c.try(t.Context()), "no checkout, no hooks")
}

func TestHooksHaveTheImagesHomeIfTheyCanWriteIt(t *testing.T) {
	p := &project{t: t, gitlab: gitlab.Start(t, gitlab.Options{}), dir: t.TempDir()}
	writable := t.TempDir()
	for _, home := range []string{writable, filepath.Join(writable, "missing")} {
		t.Setenv("HOME", home)
		c := p.job()
		c.plan.Sources.Before = []string{"mkdir ~/.ssh", `printf '[my]\nfile = 1\n' >>~/.gitconfig`, "git config --global my.command 2"}
		c.plan.Sources.After = []string{"echo $(git config my.file) $(git config my.command) $(git config pack.threads) >seen"}
		assert.Equal(t, "1 2 2", c.get().sh("cat seen"))
		if home != writable {
			home = c.sources.Home
		}
		assert.DirExists(t, filepath.Join(home, ".ssh"))
	}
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
		assert.Equal(t, "README", p.job(strings.Fields(variables)...).get().files())
		assert.Equal(t, proxied, requests.Swap(0) > 0, variables)
	}
}
