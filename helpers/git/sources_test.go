//go:build linux

package git

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	assert.Equal(t, "first", c.read("README"))
	assert.Equal(t, c.plan.Sources.Git.SHA, c.sh("unset GIT_TRACE; git rev-parse HEAD"))
	assert.Empty(t, c.sh(`find . -perm -o+w`), "what any uid can change")
	assert.Equal(t, "second", c.sh("unset GIT_TRACE; git fetch -q origin main; git show origin/main:README"), "a script can fetch")
}

func TestMergeRequestRef(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
	c := p.job()
	p.gitlab.Git("app", "checkout", "-q", "--detach")
	sha := p.gitlab.Commit("app", map[string]string{"merged": ""})
	p.gitlab.Git("app", "update-ref", "refs/pipelines/8", sha)
	c.plan.Sources.Git.SHA, c.plan.Sources.Git.Ref = sha, "refs/merge-requests/1/merge"
	c.plan.Sources.Git.Refspecs = []string{"+refs/pipelines/8:refs/pipelines/8"}
	assert.Equal(t, "README merged", c.get().files())
}

func TestDepth(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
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
	t.Parallel()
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
			p := usedProject(t)
			p.job().sh("echo changed >README; mkdir cache; touch junk cache/a .git/objects/marker")
			p.gitlab.Commit("app", map[string]string{"new": ""})
			c := p.job(strings.Split(variables, ",")...).get()
			assert.Equal(t, want.files, c.files())
			assert.Equal(t, want.readme, c.read("README"))
			assert.Equal(t, want.reused, exists(c.dir+"/.git/objects/marker"))
		})
	}
}

func TestBadSettings(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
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
	assert.Equal(t, "second", c.read("README"))
	assert.NotContains(t, c.log.String(), "afresh", "a partial clone survives the cleaning of its config")
}

func TestNativeClone(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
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
		assert.Equal(t, text, c.get().read("README"))
		assert.NotContains(t, c.log.String(), "afresh")
	}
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
