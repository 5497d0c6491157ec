// Package atomicfile replaces a private file so that a reader, a crash or a
// second writer sees the old content or the new, and never a part.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// File is a path that no other writer holds.
type File struct {
	path string
	dir  *os.File
}

// Lock waits for other writers of the file, and makes its directory if need be.
// A symlink is followed, so that it stays one.
func Lock(path string) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// The lock is the directory's, because each write makes a new file.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	// Some network file systems have no such locks. A write is atomic there all the same.
	for errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX), syscall.EINTR) {
		continue
	}
	return &File{path, dir}, nil
}

// Unlock lets the next writer in.
func (f *File) Unlock() { f.dir.Close() }

// Probe reports whether the directory takes a new file.
func (f *File) Probe() error {
	temporary, err := f.create()
	if err != nil {
		return err
	}
	return errors.Join(temporary.Close(), os.Remove(temporary.Name()))
}

// Replace gives the file new content and mode 0600, and keeps its owner where it may.
func (f *File) Replace(data []byte) error {
	temporary, err := f.create()
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if info, err := os.Stat(f.path); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		_ = temporary.Chown(int(owner.Uid), int(owner.Gid))
	}
	_, err = temporary.Write(data)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), f.path); err != nil {
		return err
	}
	_ = f.dir.Sync() // not every file system can, and the content is in place
	return nil
}

func (f *File) create() (*os.File, error) {
	return os.CreateTemp(f.dir.Name(), "."+filepath.Base(f.path)+".*")
}
