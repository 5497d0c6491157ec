package cache

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func deps(key string, fallbacks ...string) job.Cache {
	return job.Cache{Key: key, FallbackKeys: fallbacks, Paths: []string{"deps"}}
}

func onVolume(t *testing.T, dir string, c job.Cache, variables ...string) *stagetest.Job {
	j := stagetest.New(t, variables...)
	j.Plan.Cache = plan.Cache{Dir: dir, Entries: []job.Cache{c}}
	return j
}

func saved(t *testing.T, j *stagetest.Job) *stagetest.Job {
	Save(t.Context(), j.Job, true)
	return j
}

func restored(t *testing.T, j *stagetest.Job) *stagetest.Job {
	queue := inputs.NewQueue(j.Job)
	defer queue.Close()
	assert.NoError(t, queue.Add(t.Context(), Restores).Finish(t.Context()))
	return j
}

func TestAVolumeHasGitLabRunnersLayout(t *testing.T) {
	for format, magic := range map[string]string{"": "PK\x03\x04", "ZipZstd": "PK\x03\x04", "tarzstd": "\x28\xb5\x2f\xfd", "rar": "PK\x03\x04"} {
		dir := t.TempDir()
		first := saved(t, onVolume(t, dir, deps("../topic%2Fa"), "CACHE_COMPRESSION_FORMAT="+format).Write("deps/a", "text").Write("other", ""))
		if format == "rar" {
			assert.Contains(t, first.Output(), `"rar" is not one of`)
		} else {
			assert.NotContains(t, first.Output(), "WARNING")
		}

		packed, err := os.ReadFile(dir + "/topic/a/cache.zip")
		require.NoError(t, err)
		assert.Equal(t, magic, string(packed[:4]))
		metadata, err := os.ReadFile(dir + "/topic/a/metadata.json")
		require.NoError(t, err)
		assert.JSONEq(t, `{"cachekey":"../topic%2Fa"}`, string(metadata))
		assert.Equal(t, map[string]string{"deps/a": "text"}, restored(t, onVolume(t, dir, deps("topic/a"))).Files())
	}
}

func TestTheFirstKeyThatWorksWins(t *testing.T) {
	dir := t.TempDir()
	for _, key := range []string{"broken", "main", "last"} {
		saved(t, onVolume(t, dir, deps(key)).Write("deps/"+key, ""))
	}
	require.NoError(t, os.Truncate(dir+"/broken/cache.zip", 30))
	j := restored(t, onVolume(t, dir, deps("missing", "..", "broken", "main", "last"), "RESTORE_CACHE_ATTEMPTS=2"))
	assert.Equal(t, map[string]string{"deps/main": ""}, j.Files())
	assert.Regexp(t, `(?s)the key has only dots.*damaged.*damaged.*Checking cache for main`, j.Output())
}

func TestHashingKeysKeepsTheNewerCache(t *testing.T) {
	dir := t.TempDir()
	hashing := func() *stagetest.Job {
		j := onVolume(t, dir, deps("main"))
		j.Plan.Flags["FF_HASH_CACHE_KEYS"] = true
		return j
	}
	saved(t, onVolume(t, dir, deps("main")).Write("deps/a", "plain"))
	require.NoError(t, os.Chtimes(dir+"/main/cache.zip", time.Time{}, time.Now().Add(-time.Hour)))
	moved := saved(t, restored(t, hashing()))
	assert.Equal(t, "plain", moved.Files()["deps/a"])
	assert.FileExists(t, filepath.Join(dir, plan.HashCacheKey("main"), "cache.zip"))

	saved(t, hashing().Write("deps/a", "hashed"))
	assert.Equal(t, "hashed", restored(t, onVolume(t, dir, deps("main"))).Files()["deps/a"])
}

func TestPoliciesAndOutcomes(t *testing.T) {
	for _, c := range []struct {
		policy                         string
		when                           job.When
		restores, onSuccess, onFailure bool
	}{
		{"", "", true, true, false}, {"pull-push", job.Always, true, true, true},
		{"pull", job.Always, true, false, false}, {"push", job.OnFailure, false, false, true},
	} {
		entry := deps("main")
		entry.Policy, entry.When = c.policy, c.when
		p := onVolume(t, "", entry).Plan
		assert.Equal(t, []bool{c.restores, c.onSuccess, c.onFailure}, []bool{PendingRestore(p), PendingSave(p, true), PendingSave(p, false)}, c)
	}
	p := onVolume(t, "", job.Cache{Key: "no paths"}).Plan
	assert.False(t, PendingRestore(p) || PendingSave(p, true))
}

func TestOnlyAnUntouchedCacheIsNotSavedAgain(t *testing.T) {
	nothing := func(*stagetest.Job) {}
	for name, c := range map[string]struct {
		key           string
		before, after func(*stagetest.Job)
		want          string
	}{
		"untouched":       {"main", nothing, nothing, "up to date"},
		"changed":         {"main", nothing, func(j *stagetest.Job) { j.Write("deps/a", "2") }, "Created cache"},
		"removed":         {"main", nothing, func(j *stagetest.Job) { _ = os.Remove(j.Plan.ProjectDir + "/deps/a") }, "Created cache"},
		"emptied":         {"main", nothing, func(j *stagetest.Job) { _ = os.RemoveAll(j.Plan.ProjectDir + "/deps") }, "No files to cache"},
		"had more before": {"main", func(j *stagetest.Job) { j.Write("deps/c", "") }, nothing, "Created cache"},
		"from a fallback": {"topic", nothing, nothing, "Created cache"},
	} {
		dir := t.TempDir()
		saved(t, onVolume(t, dir, deps("main")).Write("deps/a", "1").Write("deps/b", ""))
		j := onVolume(t, dir, deps(c.key, "main"))
		c.before(j)
		c.after(restored(t, j))
		assert.Contains(t, saved(t, j).Output(), c.want, name)
	}
}

func TestABrokenCacheIsUndone(t *testing.T) {
	dir := t.TempDir()
	saved(t, onVolume(t, dir, deps("main"), "CACHE_COMPRESSION_LEVEL=fastest").Write("deps/a", "").Write("deps/z", "some content"))
	packed, err := os.ReadFile(dir + "/main/cache.zip")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/main/cache.zip", bytes.Replace(packed, []byte("some"), []byte("more"), 1), 0o600))

	j := restored(t, onVolume(t, dir, deps("main"), "FASTZIP_EXTRACTOR_CONCURRENCY=1").Write("deps/a", "mine").Write("source", ""))
	assert.Equal(t, map[string]string{"deps/a": "mine", "source": ""}, j.Files())
	assert.Contains(t, j.Output(), "checksum error")
}

func TestACacheLeavesTheCommitsFilesAlone(t *testing.T) {
	dir, all := t.TempDir(), job.Cache{Key: "main", Paths: []string{"."}}
	old := onVolume(t, dir, all)
	for _, name := range []string{"deps/patch", "deps/fetched", "alias/other", ".git/HEAD"} {
		old.Write(name, "old")
	}
	saved(t, old)
	for _, fromRunner := range []bool{false, true} {
		j := onVolume(t, dir, all).Write("deps/patch", "new").Write("deps/other", "new")
		require.NoError(t, os.Symlink("deps", j.Plan.ProjectDir+"/alias"))
		skipped := "Skipped 3 of the cache's files, which Git tracks: .git/HEAD, alias/other, deps/patch\n"
		if fromRunner {
			j.Plan.Sources.ArchiveURL, skipped = plan.RunnerURL, "Skipped 2 of the cache's files, which Git tracks: alias/other, deps/patch\n"
		} else {
			git := exec.Command("sh", "-ec", "git init -q; git add .; echo stale >deps/fetched")
			git.Dir = j.Plan.ProjectDir
			require.NoError(t, git.Run())
		}
		assert.Subset(t, restored(t, j).Files(), map[string]string{"deps/patch": "new", "deps/other": "new", "deps/fetched": "old"})
		assert.Contains(t, j.Output(), skipped)
	}
}

func TestNewModesAloneAreNotSaved(t *testing.T) {
	dir := t.TempDir()
	saved(t, onVolume(t, dir, deps("main")).Write("deps/a", "1"))
	for want, edited := range map[string]bool{"up to date": false, "Created cache": true} {
		j := restored(t, onVolume(t, dir, deps("main")))
		if edited {
			j.Write("deps/a", "22")
		}
		Disregard(t.Context(), j.Job, func() { require.NoError(t, os.Chmod(j.Plan.ProjectDir+"/deps/a", 0o777)) })
		assert.Contains(t, saved(t, j).Output(), want)
	}
}

func TestJobsShareAVolume(t *testing.T) {
	dir := t.TempDir()
	saved(t, onVolume(t, dir, deps("main")).Write("deps/a", "x").Write("deps/b", "x"))
	var jobs sync.WaitGroup
	for _, content := range []string{"1", "22", "333", "4444"} {
		writer := onVolume(t, dir, deps("main")).Write("deps/a", content).Write("deps/b", content)
		reader := onVolume(t, dir, deps("main"))
		jobs.Go(func() { assert.NotContains(t, saved(t, writer).Output(), "WARNING") })
		jobs.Go(func() {
			files := restored(t, reader).Files()
			assert.Len(t, files, 2)
			assert.Equal(t, files["deps/a"], files["deps/b"])
		})
	}
	jobs.Wait()
	left, err := filepath.Glob(dir + "/main/*")
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "/main/cache.zip", dir + "/main/metadata.json"}, left)
}

func TestNoPlaceForTheCacheIsAWarning(t *testing.T) {
	j := saved(t, onVolume(t, os.DevNull, deps("main")).Write("deps/a", ""))
	assert.Contains(t, j.Output(), "mount a writable volume at its cache_dir")
}
