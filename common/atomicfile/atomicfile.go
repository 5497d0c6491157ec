// Package atomicfile replaces a file so that a reader or a second writer sees
// the old content or the new, and never a part.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write gives path the mode and what write writes, or leaves it as it was.
// It does not wait for the disk: for content that must outlast a crash, use Replace.
func Write(path string, mode fs.FileMode, write func(*os.File) error) error {
	temporary, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_ = temporary.Chmod(mode) // Some network volumes have one mode for all, and refuse.
	if err := errors.Join(write(temporary), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}

// Copy is Write for content that comes from a reader.
func Copy(path string, mode fs.FileMode, content io.Reader) error {
	return Write(path, mode, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	})
}

func createBeside(path string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
}

// File is a private file that no other writer holds.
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
	temporary, err := createBeside(f.path)
	if err != nil {
		return err
	}
	return errors.Join(temporary.Close(), os.Remove(temporary.Name()))
}

// Replace gives the file new content and mode 0600, on the disk, and keeps its owner where it may.
func (f *File) Replace(data []byte) error {
	err := Write(f.path, 0o600, func(temporary *os.File) error {
		if info, err := os.Stat(f.path); err == nil {
			owner := info.Sys().(*syscall.Stat_t)
			_ = temporary.Chown(int(owner.Uid), int(owner.Gid))
		}
		_, err := temporary.Write(data)
		return errors.Join(err, temporary.Sync())
	})
	if err == nil {
		_ = f.dir.Sync() // not every file system can, and the content is in place
	}
	return err
}
