// Package atomicfile replaces a file so that a reader or a second writer sees
// the old content or the new, and never a part.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Write gives path the mode and what write writes, or leaves it as it was.
// It does not wait for the disk: for content that must outlast a crash, use Replace.
func Write(path string, mode fs.FileMode, write func(*os.File) error) error {
	temporary, err := createBeside(path)
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_ = temporary.Chmod(mode) // Some network volumes give all files one mode, and refuse a change.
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

// unfinished is the suffix of our temporary files, so that none of the user's files is mistaken for one.
const unfinished = ".unfinished"

func createBeside(path string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*"+unfinished)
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
	// The directory is locked, because each write replaces the file.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	err = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX)
	}
	f := &File{path, dir}
	// Some network file systems have no such locks. A write is atomic there all the same.
	f.removeUnfinished(err == nil)
	return f, nil
}

// removeUnfinished removes the copies that killed writers left. Without the lock, a recent one may be in use.
func (f *File) removeUnfinished(locked bool) {
	entries, _ := f.dir.ReadDir(-1)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "."+filepath.Base(f.path)+".") || !strings.HasSuffix(entry.Name(), unfinished) {
			continue
		}
		if info, err := entry.Info(); err == nil && (locked || time.Since(info.ModTime()) > time.Minute) {
			os.Remove(filepath.Join(f.dir.Name(), entry.Name()))
		}
	}
}

// Unlock lets the next writer in.
func (f *File) Unlock() { f.dir.Close() }

// Probe reports whether Replace would work with content of that size, and changes nothing.
func (f *File) Probe(size int) error {
	temporary, err := createBeside(f.path)
	if err != nil {
		return err
	}
	_, err = temporary.Write(make([]byte, size))
	if err := errors.Join(err, temporary.Sync(), temporary.Close(), os.Remove(temporary.Name())); err != nil {
		return err
	}
	// A file that is a mount of its own can neither be replaced nor linked to.
	defer os.Remove(temporary.Name())
	if err := os.Link(f.path, temporary.Name()); errors.Is(err, syscall.EXDEV) {
		return err
	}
	return nil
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
