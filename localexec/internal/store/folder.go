// Package store stands in for GitLab's storage in a local run: it gives pods
// the sources and earlier jobs' artifacts, and takes theirs.
package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Folder is where a project's local runs leave their files. Git ignores it.
type Folder string

// Dir makes the named folder inside, if need be, and returns its path.
func (f Folder) Dir(name string) (string, error) {
	dir := filepath.Join(string(f), name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	ignore := filepath.Join(string(f), ".gitignore")
	if _, err := os.Lstat(ignore); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	return dir, os.WriteFile(ignore, []byte("*\n"), 0o644)
}

// Blob is a file with no name, so that not even kill -9 leaves it behind.
type Blob struct {
	file *os.File
	size int64
}

// NewBlob holds what write writes.
func (f Folder) NewBlob(write func(io.Writer) error) (*Blob, error) {
	dir, err := f.Dir(".")
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "blob-")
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

var unsafeInName = regexp.MustCompile(`[^\pL\pN_.]+`)

// FileNames gives each job a name for its files that no other has, in any letter case.
func FileNames(jobs []string) []string {
	const longest = 100
	names, taken := make([]string, len(jobs)), map[string]bool{}
	for i, name := range jobs {
		stem := unsafeInName.ReplaceAllString(name, "-")
		if stem = strings.Trim(strings.ToValidUTF8(stem[:min(len(stem), longest)], ""), "-."); stem == "" {
			stem = "job"
		}
		names[i] = stem
		for n := 2; taken[strings.ToLower(names[i])]; n++ {
			names[i] = fmt.Sprintf("%s-%d", stem, n)
		}
		taken[strings.ToLower(names[i])] = true
	}
	return names
}
