package workspace

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	goleak.VerifyTestMain(m)
}

type volume struct {
	t   *testing.T
	dir string
}

func newVolume(t *testing.T) volume {
	t.Parallel()
	return volume{t, t.TempDir()}
}

func (v volume) project() string { return v.dir + "/builds/app" }

// setup is that of a pod that starts now. The volume's clock may lag by one step, so it waits for the next.
func (v volume) setup() Setup {
	require.NoError(v.t, os.MkdirAll(v.dir+"/builds", 0o755))
	started := time.Now()
	require.Eventually(v.t, func() bool {
		return os.Chmod(v.dir, 0o755) == nil && workingFolder.stamp(v.dir).Changed > started.UnixNano()
	}, time.Minute, time.Millisecond)
	return Setup{Volume: v.dir, ProjectDir: v.project(), Started: started}
}

func (v volume) open() *Workspace {
	w, err := Open(v.setup())
	require.NoError(v.t, err)
	return w
}

// kill leaves the volume as a helper does that never gets to Close.
func kill(w *Workspace) {
	w.stopWatching()
	w.watching.Wait()
	w.trash.wait()
}

func zipped(t *testing.T, content string, names ...string) *io.SectionReader {
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	for _, name := range names {
		w, err := out.Create(name)
		require.NoError(t, err)
		_, _ = io.WriteString(w, content)
	}
	require.NoError(t, out.Close())
	return io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len()))
}

var cached = []string{"deps/a", "deps/lib/b", "deps/lib/deep/c", "top"}

// restore takes the steps of a cache's restore, as many as it is allowed.
func restore(t *testing.T, w *Workspace, key, version string, steps int) {
	p, content := w.Claim(Cache(key)), zipped(t, version, cached...)
	defer p.Release()
	current := p.Note() == version
	var staged archive.Staged
	var err error
	for _, step := range []func(){
		func() {
			if !current {
				p.Forget()
			}
		},
		func() { staged, err = p.Stage(t.Context(), content, archive.ExtractOptions{}) },
		func() {
			if !current {
				err = p.Keep(version, content)
			}
		},
		func() { _, err = p.Place(staged, nil) },
	}[:steps] {
		step()
		require.NoError(t, err)
	}
}

const allSteps = 4

func describe(t *testing.T, dir string) (lines []string) {
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path)
			lines = append(lines, fmt.Sprint(path[len(dir):], info.Mode(), info.Sys().(*syscall.Stat_t).Uid, string(content)))
		}
		return err
	}))
	return lines
}

// spoil changes one file or folder of any on the volume, the helper's own too.
func (v volume) spoil(random *rand.Rand) {
	var paths []string
	_ = filepath.WalkDir(v.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (!entry.IsDir() || strings.Contains(path, "deps")) {
			paths = append(paths, path)
		}
		return nil
	})
	if len(paths) == 0 {
		return
	}
	path := paths[random.IntN(len(paths))]
	info, _ := os.Lstat(path)
	switch random.IntN(5) {
	case 0:
		_ = os.RemoveAll(path)
	case 1:
		_ = os.Chmod(path, 0o707)
	case 2:
		_ = os.WriteFile(filepath.Dir(path)+"/stray", nil, 0o644)
	default:
		if content, _ := os.ReadFile(path); len(content) > 0 {
			content[random.IntN(len(content))] ^= 1
			_ = os.WriteFile(path, content, 0o644)
			_ = os.Chtimes(path, time.Time{}, info.ModTime())
		}
	}
}

func TestAPartIsRightAfterAnyKillOrDamage(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			v, random, version := newVolume(t), rand.New(rand.NewPCG(seed, 0)), "v0"
			for step := range 12 {
				if random.IntN(4) == 0 {
					version = fmt.Sprint("v", step%10)
				}
				w, steps := v.open(), min(random.IntN(2*allSteps), allSteps)
				if restore(t, w, "key", version, steps); steps == allSteps {
					fresh := t.TempDir() + "/app"
					_, err := archive.Extract(t.Context(), fresh, zipped(t, version, cached...), archive.ExtractOptions{})
					require.NoError(t, err)
					require.Equal(t, describe(t, fresh), describe(t, v.project()), "step %d", step)
				}
				if random.IntN(3) == 0 {
					w.Disregard(func() { filemodes.GiveTo(v.project(), 7, 7); filemodes.OpenToAll(v.project()) })
				}
				if random.IntN(3) == 0 {
					kill(w)
				} else {
					require.NoError(t, w.Close())
				}
				for range random.IntN(3) {
					v.spoil(random)
				}
			}
		})
	}
}

func TestHandedOverFilesAreNotWrittenAgain(t *testing.T) {
	v := newVolume(t)
	w := v.open()
	restore(t, w, "key", "v1", allSteps)
	before := describe(t, v.project()+"/deps")
	w.Disregard(func() { filemodes.GiveTo(v.project(), 7, 7); filemodes.OpenToAll(v.project()) })
	require.NoError(t, w.Close())

	w = v.open()
	defer w.Close()
	p := w.Claim(Cache("key"))
	_, all := p.Verified()
	assert.True(t, all)
	require.NoError(t, p.PlaceVerified())
	assert.Equal(t, before, describe(t, v.project()+"/deps"))
}

func TestAWriteDuringTheHandOverIsNotKept(t *testing.T) {
	v := newVolume(t)
	w := v.open()
	restore(t, w, "key", "v1", allSteps)
	want := describe(t, v.project())
	w.Disregard(func() {
		require.NoError(t, os.WriteFile(v.project()+"/top", []byte("v2"), 0o644))
		require.NoError(t, os.WriteFile(v.project()+"/deps/lib/stray", nil, 0o644))
	})
	require.NoError(t, w.Close())
	w = v.open()
	defer w.Close()
	restore(t, w, "key", "v1", allSteps)
	assert.Equal(t, want, describe(t, v.project()))
}

func TestListingsShareTheirMemory(t *testing.T) {
	w := newVolume(t).open()
	defer w.Close()
	restore(t, w, "key", "v1", allSteps)
	allFree := true
	w.Claim(Cache("key")).revisePlaced(func(folder, *node) { allFree = w.listed.TryAcquire(int64(w.maxListed)) })
	assert.False(t, allFree)
	assert.True(t, w.listed.TryAcquire(int64(w.maxListed)))
}

func TestTheJobEndsBeforeTheTrashIsEmpty(t *testing.T) {
	v := newVolume(t)
	w := v.open()
	w.trash.removeAfter(w.trash.newName(), func() {
		assert.Eventually(t, func() bool { last, _ := w.readState(); return last.Ended }, 20*time.Second, time.Millisecond)
	})
	require.NoError(t, w.Close())
}

func TestWhatOtherContainersHaveWrittenStays(t *testing.T) {
	v := newVolume(t)
	for range 2 {
		setup := v.setup()
		require.NoError(t, os.WriteFile(v.dir+"/builds/tool", nil, 0o644))
		w, err := Open(setup)
		require.NoError(t, err)
		assert.FileExists(t, v.dir+"/builds/tool")
		require.NoError(t, w.Close())
		assert.NoFileExists(t, v.dir+"/builds/tool")
	}
	w := v.open()
	restore(t, w, "key", "v1", allSteps)
	kill(w)
	setup := v.setup()
	require.NoError(t, os.WriteFile(v.dir+"/builds/tool", nil, 0o644))
	_, err := Open(setup)
	require.Error(t, err, "they cannot be told from what a killed job left")
	assert.Equal(t, job.CauseWorkspace, job.AsFailure(err).Cause)
}

func TestDoubt(t *testing.T) {
	now := state{Format: format, Maker: "0 0", Boot: "b"}
	for want, last := range map[string]state{
		"^$":              {Format: format, Maker: "0 0", Boot: "a", Ended: true},
		"^()$":            {Format: format, Maker: "0 0", Boot: "b"},
		"crashed":         {Format: format, Maker: "0 0", Boot: "a"},
		"another user":    {Format: format, Maker: "7 0", Ended: true},
		"another release": {Format: format + 1, Maker: "0 0", Ended: true},
	} {
		assert.Regexp(t, want, doubt(last, now, false))
	}
}

func TestTheOldestCacheMakesRoomFirst(t *testing.T) {
	v := newVolume(t)
	for _, key := range []string{"second", "first", "second", "third"} {
		w := v.open()
		restore(t, w, key, "v1", allSteps)
		require.NoError(t, w.Close())
	}
	w := v.open()
	kill(w)
	holds := func(key string) bool { _, err := os.Stat(w.own(partsDir, Cache(key))); return err == nil }
	var mustGo atomic.Value
	w.space = func() space {
		if holds(mustGo.Load().(string)) {
			return space{bytes: 100 << 20, freeBytes: 24 << 20}
		}
		return space{bytes: 100 << 20, freeBytes: 25 << 20}
	}
	mustGo.Store("first")
	assert.True(t, w.MakeRoom())
	assert.Equal(t, []bool{false, true, true}, []bool{holds("first"), holds("second"), holds("third")})
	inUse := w.Claim(Cache("second"))
	assert.ErrorIs(t, w.Claim(Cache("new")).Keep("v1", zipped(t, "", "a")), ErrNoRoom)

	mustGo.Store("second")
	assert.False(t, w.MakeRoom())
	inUse.Release()
	w.watchRoom()
	assert.Eventually(t, func() bool { return !holds("second") }, time.Minute, time.Millisecond, "while the scripts run")
	require.NoError(t, w.Close())
}

func TestAFullVolumeIsEmptiedBeforeItIsGivenUp(t *testing.T) {
	v := newVolume(t)
	w := v.open()
	restore(t, w, "key", "v1", allSteps)
	require.NoError(t, w.Close())
	var staysFull atomic.Bool
	w, err := openWith(v.setup(), func() space {
		if _, err := os.Stat(v.dir + "/podrunner/left"); err == nil || staysFull.Load() {
			return space{bytes: 1 << 30}
		}
		return space{bytes: 1 << 30, freeBytes: 1 << 30}
	})
	require.NoError(t, err)
	defer w.Close()
	_, why := w.Use()
	assert.Equal(t, "its last job filled it", why)
	assert.NoError(t, w.Ready())
	staysFull.Store(true)
	assert.Equal(t, job.CauseWorkspace, job.AsFailure(w.Ready()).Cause)
}

func FuzzListing(f *testing.F) {
	listing := (&node{children: []node{{name: "a", sum: "x", implied: true, children: []node{{name: "b", stamp: stamp{1, 2, 3, 4}}}}}}).encode()
	f.Add(listing[:len(listing)-4])
	f.Fuzz(func(t *testing.T, data []byte) {
		root, err := decode(withChecksum(data), 100)
		if err != nil {
			return
		}
		again, err := decode(root.encode(), 100)
		require.NoError(t, err)
		assert.Equal(t, root, again)
		root.walk("", func(prefix string, n *node) { assert.True(t, filepath.IsLocal(prefix+n.name)) })
	})
}
