//go:build linux

package stages

import (
	"archive/zip"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// zipped makes an archive whose files all have one content.
func zipped(t testing.TB, content string, names ...string) []byte {
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	for _, name := range names {
		w, err := out.Create(name)
		require.NoError(t, err)
		_, _ = io.WriteString(w, content)
	}
	require.NoError(t, out.Close())
	return packed.Bytes()
}

func pulled(key string, fallbacks ...string) job.Cache {
	return job.Cache{Key: key, FallbackKeys: fallbacks, Paths: []string{"deps"}, Policy: "pull"}
}

// holdGit keeps git's requests waiting until ready is true.
func (p *pod) holdGit(ready func() bool) {
	target, err := url.Parse(p.gitlab.URL)
	require.NoError(p.t, err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Eventually(p.t, ready, time.Minute, time.Millisecond)
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	p.t.Cleanup(proxy.Close)
	p.Plan.Sources.Git.RepoURL = proxy.URL + "/group/app.git"
}

// staged counts the archives of which a file waits beside the project folder.
func (p *pod) staged(name string) int {
	found, _ := filepath.Glob(p.Plan.ProjectDir + "@staging/*/" + name)
	return len(found)
}

func TestInputsThatArriveFirstKeepTheirPlace(t *testing.T) {
	p, store := newPod(t, `echo sees $(cat README a b c d) $(ls ..)`).withCheckout(), newBucket(t)
	store.Put("one", zipped(t, "one ", "README", "a", "b", "c", "d"))
	store.Put("two", zipped(t, "two ", "README", "b", "c", "d"))
	p.withCache(store, pulled("missing", "one")).withCache(store, pulled("two")).needs(zipped(t, "three ", "c", "d")).needs(zipped(t, "four ", "d"))
	p.holdGit(func() bool { return p.staged("d") == 4 })
	require.Nil(t, p.play())
	assert.Equal(t, []string{"sees first one two three four app app.tmp"}, p.lines("sees"))
	assert.Regexp(t, `(?s)Checking out.*Restoring cache\nChecking cache for missing.*for one.*Git tracks: README.*for two.*`+
		`Downloading artifacts\n.*Unpacked 2 files.*Unpacked 1 files`, p.text())
}

func TestHooksComeBeforeCaches(t *testing.T) {
	p, store := newPod(t, "cat a").withCheckout(), newBucket(t)
	store.Put("one", zipped(t, "cached\n", "a"))
	p.Plan.Sources.Before = []string{"echo RESTORE_CACHE_ATTEMPTS=first >>$GITLAB_ENV"}
	p.Plan.Sources.After = []string{"echo hook sees $(ls . ..); echo hook >a", "echo TRANSFER_METER_FREQUENCY=second >>$GITLAB_ENV"}
	require.Nil(t, p.withCache(store, pulled("one")).play())
	assert.Equal(t, []string{"hook sees .: README ..: app app.tmp"}, p.lines("hook"))
	assert.Len(t, p.lines("cached"), 1)
	assert.Regexp(t, `(?s)Restoring cache.*"second" is not.*"first" is not`, p.text())
}

func TestACacheThatMeetsALinkIsUnpackedInPlace(t *testing.T) {
	p, store := newPod(t, "cat real/a"), newBucket(t)
	require.NoError(t, os.Symlink("real", p.gitlab.Dir("app")+"/link"))
	p.gitlab.Commit("app", map[string]string{"real/tracked": ""})
	p.gitlab.Git("app", "add", "link")
	p.gitlab.Commit("app", nil)
	store.Put("one", zipped(t, "cached\n", "link/a"))
	p.withCheckout().withCache(store, pulled("one")).holdGit(func() bool { return p.staged("link/a") == 1 })
	require.Nil(t, p.play())
	assert.Len(t, p.lines("cached"), 1)
}

func TestWorkAheadLeavesTheMemoryToGit(t *testing.T) {
	p, store := newPod(t, "cat a").withCheckout(), newBucket(t)
	store.Put("one", zipped(t, "cached\n", "a"))
	var short atomic.Bool
	p.Memory = jobenv.Memory{Limit: 100 << 20, Used: func() int64 {
		if p.staged("a") == 0 || strings.Contains(p.text(), "Restoring cache") {
			return 0
		}
		short.Store(true)
		return 90 << 20
	}}
	p.withCache(store, pulled("one")).holdGit(func() bool { return short.Load() && p.staged("a") == 0 })
	require.Nil(t, p.play())
	assert.Len(t, p.lines("cached"), 1)
}

func TestALargeArchiveWaitsForItsTurn(t *testing.T) {
	p := newPod(t, "cat a").withCheckout()
	var dropped atomic.Bool
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if dropped.Load() {
			_, _ = w.Write(zipped(t, "cached\n", "a"))
			return
		}
		w.Header().Set("Content-Length", "2000000000")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		dropped.Store(true)
	}))
	defer store.Close()
	p.Plan.Cache = plan.Cache{Entries: []job.Cache{pulled("one")}, Objects: map[string][]plan.CacheObject{"one": {{Name: "one", Get: plan.SignedRequest{URL: store.URL}}}}}
	p.holdGit(dropped.Load)
	require.Nil(t, p.play())
	assert.Len(t, p.lines("cached"), 1)
	assert.NotContains(t, p.text(), "WARNING")
}

func TestACacheWritesNoTrackedFileOutsideTheSparsePaths(t *testing.T) {
	for name, names := range map[string][]string{"moved": nil, "unpacked in place": {"README/file"}} {
		t.Run(name, func(t *testing.T) {
			p, store := newPod(t, "echo sees $(find away -type f) $(git diff --name-only)").set("PODRUNNER_SPARSE_PATHS=."), newBucket(t)
			p.gitlab.Commit("app", map[string]string{"README": "", "away/deep/tracked": "new"})
			store.Put("one", zipped(t, "old", append(names, "away/deep/tracked", "away/deep/deps/a")...))
			p.withCheckout().withCache(store, pulled("one")).holdGit(func() bool { return p.staged("away/deep/tracked") == 1 })
			require.Nil(t, p.play())
			assert.Equal(t, []string{"sees away/deep/deps/a"}, p.lines("sees"))
		})
	}
}

// failGitOnce has the first fetch fail with a complaint, when the cache's file a has been unpacked ahead.
func (p *pod) failGitOnce(complaint string) *pod {
	git, err := exec.LookPath("git")
	require.NoError(p.t, err)
	bin, store := p.t.TempDir(), newBucket(p.t)
	// Another process writes it: a program cannot be run while a child of this one has it open for writing.
	write := exec.Command("sh", "-c", `cat >"$0"; chmod +x "$0"`, bin+"/git")
	write.Stdin = strings.NewReader(`#!/bin/sh
		case "$*" in *fetch*) if mkdir "$0.failed" 2>/dev/null; then
			until [ -e "$PWD"@staging/*/a ]; do sleep 0.01; done; echo 'fatal: ` + complaint + `' >&2; exit 128
		fi; esac; exec ` + git + ` "$@"`)
	require.NoError(p.t, write.Run())
	store.Put("one", zipped(p.t, "cached\n", "a"))
	return p.withCheckout().set("PATH="+bin+":"+os.Getenv("PATH")).withCache(store, pulled("one"))
}

func TestGitThatLackedRoomRunsAgainWithoutTheHook(t *testing.T) {
	p := newPod(t, "cat a").failGitOnce("No space left on device")
	p.Plan.Sources.Before = []string{"echo hook"}
	require.Nil(t, p.play())
	assert.Equal(t, []string{"hook", "cached"}, append(p.lines("hook"), p.lines("cached")...))
}

func TestTheHookOfASecondAttemptComesBeforeCachesToo(t *testing.T) {
	p := newPod(t, "cat a").failGitOnce("bad luck").set("GET_SOURCES_ATTEMPTS=2")
	p.Plan.Sources.Before = []string{"echo hook sees $(ls ..)"}
	require.Nil(t, p.play())
	assert.Equal(t, []string{"hook sees app app.tmp", "hook sees app app.tmp", "cached"}, append(p.lines("hook"), p.lines("cached")...))
}
