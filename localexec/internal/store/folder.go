// Package store stands in for GitLab's storage in a local run: it gives pods
// the sources and earlier jobs' artifacts, and takes theirs.
package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// The folders in a Folder.
const (
	Artifacts = "artifacts"
	Reports   = "reports"
	Logs      = "logs"
	Cache     = "cache"
	Includes  = "includes"
	// Supplied is for the user's copies of other projects' artifacts.
	Supplied = "needs"

	owners  = "jobs"
	results = "results"
	runs    = "runs"
)

// Folder is where a project's local runs leave their files. Git ignores it.
type Folder struct{ root *os.Root }

// Open makes the folder if need be. A clone may have brought it, so any link in the
// place of one of our own files or folders is removed. Close the Folder.
func Open(dir string) (*Folder, error) {
	if info, err := os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if err := os.Remove(dir); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{root}
	if err := f.prepare(); err != nil {
		f.Close()
		return nil, fmt.Errorf("preparing %s, which you may delete: %w", dir, err)
	}
	return f, nil
}

func (f *Folder) prepare() error {
	if err := f.removeLinks("."); err != nil {
		return err
	}
	for _, name := range []string{Artifacts, Reports, Logs, Cache, Includes, Supplied, owners, results, runs} {
		if err := errors.Join(f.root.MkdirAll(name, 0o755), f.removeLinks(name)); err != nil {
			return err
		}
	}
	return f.root.WriteFile(".gitignore", []byte("*\n"), 0o644)
}

func (f *Folder) removeLinks(dir string) error {
	entries, err := fs.ReadDir(f.root.FS(), dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			err = errors.Join(err, f.root.Remove(path.Join(dir, entry.Name())))
		}
	}
	return err
}

// Close frees the Folder, and keeps its files.
func (f *Folder) Close() { _ = f.root.Close() }

// Path gives the whole path of something in the folder.
func (f *Folder) Path(names ...string) string {
	return filepath.Join(f.root.Name(), filepath.Join(names...))
}

// CreateLog starts the log of a job, by its FileName.
func (f *Folder) CreateLog(name string) (*os.File, error) {
	return f.root.Create(path.Join(Logs, name+".log"))
}

// Blob is a file with no name, so that not even kill -9 leaves it behind.
type Blob struct {
	file *os.File
	size int64
}

// NewBlob holds what write writes.
func (f *Folder) NewBlob(write func(io.Writer) error) (*Blob, error) {
	file, err := os.CreateTemp(f.Path(), "blob-")
	if err != nil {
		return nil, err
	}
	b := &Blob{file: file}
	if err = errors.Join(os.Remove(file.Name()), write(file)); err == nil {
		b.size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close frees the blob's room. A nil Blob is closed already.
func (b *Blob) Close() {
	if b != nil {
		_ = b.file.Close()
	}
}

func (b *Blob) reader() *io.SectionReader { return io.NewSectionReader(b.file, 0, b.size) }
