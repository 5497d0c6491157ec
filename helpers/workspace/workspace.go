// Package workspace keeps a project's sources and caches on a volume between its jobs.
//
// No job works in an earlier job's folder. Each starts with an empty builds folder, as in a new pod, and
// what the last one left is set aside. From that, the files that the helper itself wrote, and that are
// unchanged, are moved into parts: one for git's objects, one for the checkout and one for each cache.
// The rest is removed. A part is then completed, and moved into the project as a download would be.
//
// A part's listing is compared with the files at each use, so a helper may be killed at any moment.
package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// format is that of all that the helper keeps on the volume. A volume of another is emptied.
const format = 1

// The helper's folder on the volume, and what it holds.
const (
	ownDir    = "podrunner"
	stateFile = "state"
	partsDir  = "parts"
	// leftDir is the builds folder of the last job.
	leftDir  = "left"
	trashDir = "trash"
)

// Setup is what Open needs to know of the pod.
type Setup struct {
	// Volume is where the whole volume is mounted.
	Volume     string
	ProjectDir string
	// Started is a time before the start of the pod's first container, and after its volumes were mounted.
	Started time.Time
	// Services means that a service, or an entrypoint, may have read the builds folder already.
	Services bool
	// MemoryLimit is the helper's, or 0.
	MemoryLimit int64
}

// state is what a helper tells the next.
type state struct {
	Format int
	// Maker says whose the files are that the helper makes.
	Maker string
	// Project is the project folder, relative to the builds folder.
	Project string
	Jobs    int
	// Boot names the kernel's run, which may have ended before the files were written to the disk.
	Boot string
	// Ended means that the job's builds folder was set aside.
	Ended bool
}

// Workspace is a volume in use by one job. It is safe for concurrent use.
type Workspace struct {
	volume string
	state  state
	// maxListed is how many files a part may have.
	maxListed int
	// listed counts the files of all listings that are in memory, up to maxListed.
	listed *semaphore.Weighted
	// bypassed means that the job can use no part.
	bypassed bool

	trash        trash
	space        func() space
	makingRoom   sync.Mutex
	stopWatching context.CancelFunc
	watching     sync.WaitGroup

	mu      sync.Mutex
	parts   map[string]*Part
	use     job.WorkspaceUse
	whyCold string
}

// Unusable gives the failure on which the runner removes the volume, and runs the job without one.
func Unusable(cause error) error {
	return job.Failf(job.SystemFailure, "the workspace cannot be used: %v", cause).Because(job.CauseWorkspace)
}

// Open leaves the builds folder as a new pod would have it, and starts to check what the last job has left.
func Open(setup Setup) (*Workspace, error) {
	return openWith(setup, func() space { return spaceOf(setup.Volume) })
}

func openWith(setup Setup, measure func() space) (*Workspace, error) {
	w := &Workspace{volume: setup.Volume, parts: map[string]*Part{}, maxListed: maxListed(setup.MemoryLimit), space: measure}
	w.trash.dir, w.listed = w.own(trashDir), semaphore.NewWeighted(int64(w.maxListed))
	if err := w.open(setup); err != nil {
		w.trash.wait()
		return nil, Unusable(err)
	}
	return w, nil
}

func (w *Workspace) own(names ...string) string {
	return filepath.Join(w.volume, ownDir, filepath.Join(names...))
}

func (w *Workspace) builds() string { return filepath.Join(w.volume, wire.WorkspaceBuilds) }

// project is the project folder by way of the whole volume, since no rename leads from one mount to another.
func (w *Workspace) project() string { return filepath.Join(w.builds(), w.state.Project) }

func (w *Workspace) open(setup Setup) error {
	builds, err := findBuilds(w.builds(), setup.ProjectDir)
	if err != nil {
		return err
	}
	maker, err := makerOn(w.volume)
	if err != nil {
		return err
	}
	if w.Full() {
		w.Missed("its last job filled it")
		if err := errors.Join(filemodes.RemoveAll(w.own(leftDir)), filemodes.RemoveAll(w.own(partsDir))); err != nil {
			return unremovable(err)
		}
	}
	if err := errors.Join(os.MkdirAll(w.own(partsDir), 0o700), w.trash.open()); err != nil {
		return err
	}
	last, isNew := w.readState()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	w.state = state{Format: format, Maker: maker, Project: setup.ProjectDir[len(builds)+1:], Jobs: last.Jobs + 1, Boot: string(boot)}
	left, err := w.setAside(setup, builds, last.Ended || isNew)
	if err != nil {
		return err
	}
	if why := doubt(last, w.state, isNew); why != "" {
		w.Missed(why)
		if err := w.trash.add(w.own(partsDir)); err != nil {
			return err
		}
	}
	if mounted := mountedAround(builds, setup.ProjectDir); mounted != "" {
		w.bypassed, w.whyCold = true, "another volume is mounted at "+mounted
	}
	if err := w.writeState(); err != nil {
		return err
	}
	w.loadParts(left, last.Project)
	w.MakeRoom()
	w.watchRoom()
	return nil
}

// doubt says why nothing of the last job's can be used. It is empty if something may.
func doubt(last, now state, isNew bool) string {
	switch {
	case isNew:
		return "this is its first job"
	case last.Format != now.Format:
		return "its record is damaged, or is of another release"
	case last.Maker != now.Maker:
		return "its last job had another user or group"
	case !last.Ended && last.Boot != now.Boot:
		return "its last job was cut off, and its node may have crashed"
	}
	return ""
}

func makerOn(volume string) (string, error) {
	var root unix.Stat_t
	err := unix.Stat(volume, &root)
	return fmt.Sprint(os.Geteuid(), os.Getegid(), root.Gid, root.Mode&unix.S_ISGID), err
}

func (w *Workspace) readState() (last state, isNew bool) {
	err := readJSON(w.own(stateFile), &last)
	if err != nil {
		return state{}, errors.Is(err, fs.ErrNotExist)
	}
	return last, false
}

func (w *Workspace) writeState() error { return writeJSON(w.own(stateFile), w.state) }

func readJSON[T state | about](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func writeJSON[T state | about](path string, value T) error {
	return atomicfile.Write(path, 0o600, func(file *os.File) error { return json.NewEncoder(file).Encode(value) })
}

// Used notes that a download of that size was not needed.
func (w *Workspace) Used(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.use = job.WorkspaceUse{Found: job.WorkspaceWarm, Saved: w.use.Saved + bytes}
}

// Missed notes why a download was needed.
func (w *Workspace) Missed(why string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.whyCold == "" {
		w.whyCold = why
	}
}

// Use is what the job has found so far, with the first reason for a download.
func (w *Workspace) Use() (use job.WorkspaceUse, why string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.use.Found == "" {
		return job.WorkspaceUse{Found: job.WorkspaceCold}, w.whyCold
	}
	return w.use, w.whyCold
}

// Close sets the job's builds folder aside. The pod's containers keep it as their mount, so
// a shell still finds the files, and nothing that still runs can write to the next job's.
func (w *Workspace) Close() error {
	w.stopWatching()
	// The trash comes last if it can: the pod may be killed before that is empty.
	settle := func() { w.watching.Wait(); w.trash.wait() }
	defer settle()
	if w.Full() {
		settle()
	}
	if w.Full() {
		_ = filemodes.RemoveAll(w.own(partsDir)) // The next pod cannot start without room for its builds folder.
	}
	_ = openToAll(w.builds()) // A folder must be writable to be moved.
	if err := os.Rename(w.builds(), w.own(leftDir)); err != nil {
		return err
	}
	// An emptyDir is root's. So is the folder that the kubelet makes if there is none, but not every user can write that.
	if os.Geteuid() == 0 {
		if err := errors.Join(os.Mkdir(w.builds(), fs.ModePerm), openToAll(w.builds())); err != nil {
			return err
		}
	}
	w.state.Ended = true
	return w.writeState()
}
