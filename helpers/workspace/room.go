package workspace

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/latch"
)

const (
	// A quarter of the volume, up to these limits, is not for what the helper keeps in store.
	reservedBytes, reservedFiles = 8 << 30, 500_000
	// nearlyFull is too little for any job.
	nearlyFull = 1 << 20
	roomPeriod = 100 * time.Millisecond
)

// ErrFull is a cause for Unusable.
var ErrFull = errors.New("it is full: raise the size of the runner's workspaces")

// space is a volume's. One that has no fixed number of files gives 0 for both.
type space struct{ bytes, freeBytes, files, freeFiles uint64 }

func spaceOf(dir string) space {
	var stat unix.Statfs_t
	_ = unix.Statfs(dir, &stat) // Zeros count as roomy.
	return space{stat.Blocks * uint64(stat.Bsize), stat.Bavail * uint64(stat.Bsize), stat.Files, stat.Ffree}
}

// roomy reports whether the reserve stays free if that many more bytes are written.
func (s space) roomy(more uint64) bool {
	return s.bytes == 0 || s.freeBytes >= more+min(s.bytes/4, reservedBytes) && s.freeFiles >= min(s.files/4, reservedFiles)
}

// Full reports whether next to nothing can be written.
func (w *Workspace) Full() bool {
	s := w.space()
	return s.bytes > 0 && s.freeBytes < nearlyFull || s.files > 0 && s.freeFiles == 0
}

// MakeRoom removes what the job does not use, the least recently used first, until the reserve is free. It reports whether it is.
func (w *Workspace) MakeRoom() bool {
	w.makingRoom.Lock()
	defer w.makingRoom.Unlock()
	for !w.space().roomy(0) {
		if w.trash.wait(); w.space().roomy(0) {
			break
		}
		if !w.dropOldest() {
			return false
		}
		w.Missed("it was short of room")
	}
	return true
}

// watchRoom gives way to the job's scripts too.
func (w *Workspace) watchRoom() {
	var ctx context.Context
	ctx, w.stopWatching = context.WithCancel(context.Background())
	w.watching.Go(func() {
		for latch.Sleep(ctx, roomPeriod) {
			w.MakeRoom()
		}
	})
}

// Ready is the last check before the job's scripts. Its error is Unusable's.
func (w *Workspace) Ready() error {
	w.MakeRoom()
	if err := w.trash.failure(); err != nil {
		return Unusable(err)
	}
	if w.Full() {
		return Unusable(ErrFull)
	}
	return nil
}
