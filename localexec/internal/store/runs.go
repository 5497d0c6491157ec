package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"syscall"
)

var holderName = regexp.MustCompile(`^[a-z0-9]+$`)

// Run is the record of a run that may have pods. Its process holds a lock on it, so an unlocked one was killed.
type Run struct {
	// Holder is the label of its pods, and Place says where they are.
	Holder, Place string

	folder *Folder
	file   *os.File
}

// BeginRun records this process's run. End it once its pods are gone.
func (f *Folder) BeginRun(holder, place string) (*Run, error) {
	file, err := f.root.Create(path.Join(runs, holder))
	if err != nil {
		return nil, err
	}
	// Where the file system has no locks, no record ever counts as a killed run's.
	for errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX), syscall.EINTR) {
		continue
	}
	_, err = file.WriteString(place)
	return &Run{holder, place, f, file}, err
}

// KilledRuns takes the records whose processes are gone. End or Leave each.
func (f *Folder) KilledRuns() (killed []*Run) {
	entries, _ := fs.ReadDir(f.root.FS(), runs)
	for _, entry := range entries {
		file, err := f.root.OpenFile(path.Join(runs, entry.Name()), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		var place []byte
		if holderName.MatchString(entry.Name()) && syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			place, _ = io.ReadAll(io.LimitReader(file, 1024))
		}
		// A run that is just starting has neither its lock nor its place yet.
		if len(place) == 0 {
			_ = file.Close()
			continue
		}
		killed = append(killed, &Run{entry.Name(), string(place), f, file})
	}
	return killed
}

// End removes the record. A nil Run has ended already.
func (r *Run) End() {
	if r != nil {
		_ = r.folder.root.Remove(path.Join(runs, r.Holder))
		r.Leave()
	}
}

// Leave keeps the record for a later run.
func (r *Run) Leave() { _ = r.file.Close() }
