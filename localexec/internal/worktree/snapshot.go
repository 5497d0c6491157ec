package worktree

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

const maxSnapshotSize = 4 << 30

// Snapshot writes, as a tar.gz, what a checkout of the Files gives, with the submodules
// that are checked out. If the Tree is a whole repository, a new .git comes with them.
// Call it once.
func (t *Tree) Snapshot(ctx context.Context, w io.Writer, history History) error {
	if err := t.checkSize(slices.Concat(t.Files, t.submoduleFiles)); err != nil {
		return err
	}
	defer t.trim()
	fromDisk, checkedOut := t.Files, []string(nil)
	below, _ := filepath.Rel(t.top, t.Root)
	if t.InRepository() {
		var err error
		if fromDisk, checkedOut, err = t.checkOut(ctx, below); err != nil {
			return err
		}
	}
	if t.top == t.Root {
		repository, err := t.historyFiles(ctx, history)
		if err != nil {
			return fmt.Errorf("copying the history: %w", err)
		}
		checkedOut = append(checkedOut, repository...)
	}
	zip, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zip)
	if err := pack(ctx, archive, filepath.Join(t.scratch, below), checkedOut); err != nil {
		return err
	}
	if err := pack(ctx, archive, t.Root, slices.Concat(fromDisk, t.submoduleFiles)); err != nil {
		return err
	}
	return errors.Join(archive.Close(), zip.Close())
}

// trim frees the room of the checkout and the history now, since a kill would leave it taken.
func (t *Tree) trim() {
	entries, _ := os.ReadDir(t.scratch)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			_ = os.RemoveAll(filepath.Join(t.scratch, entry.Name()))
		}
	}
	_ = os.RemoveAll(filepath.Join(t.scratch, packDir))
}

// checkOut writes the project's files to scratch, with the line ends that a pod would get.
// Of a file in LFS git has only a pointer, so its content is to come from the disk.
func (t *Tree) checkOut(ctx context.Context, below string) (fromDisk, checkedOut []string, err error) {
	clone := isolated(t.scratch)
	if _, err := clone.run(ctx, "read-tree", t.head); err != nil {
		return nil, nil, err
	}
	names := slices.Concat(t.Files, t.submodules)
	var paths strings.Builder
	for _, name := range names {
		paths.WriteString(path.Join(below, name) + "\x00")
	}
	if _, err := clone.feed(ctx, paths.String(), "checkout-index", "--index", "--force", "-z", "--stdin"); err != nil {
		return nil, nil, fmt.Errorf("%w: %s", err, sparseAdvice)
	}
	large, err := t.git.paths(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":(attr:filter=lfs)")
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(large)
	for _, name := range names {
		if _, inLFS := slices.BinarySearch(large, name); inLFS && isFile(filepath.Join(t.Root, name)) {
			fromDisk = append(fromDisk, name)
		} else {
			checkedOut = append(checkedOut, name)
		}
	}
	return fromDisk, checkedOut, nil
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

// checkSize counts the files as they are on the disk, where some may be absent.
func (t *Tree) checkSize(files []string) error {
	var total, largestSize int64
	var largest string
	for _, name := range files {
		if info, err := os.Lstat(filepath.Join(t.Root, name)); err == nil {
			if total += info.Size(); info.Size() > largestSize {
				largest, largestSize = name, info.Size()
			}
		}
	}
	if total > maxSnapshotSize {
		return fmt.Errorf("the files take %d MiB, and the limit is %d: have git ignore what jobs do not need; the largest is %s", total>>20, maxSnapshotSize>>20, largest)
	}
	return nil
}

func (t *Tree) historyFiles(ctx context.Context, history History) (names []string, err error) {
	if err := t.makeHistory(ctx, history); err != nil {
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(t.scratch), ".git", func(name string, entry fs.DirEntry, err error) error {
		switch isObject := strings.HasPrefix(name, ".git/objects/"); {
		case err != nil:
			return err
		case !isObject || strings.HasPrefix(name, packDir):
			names = append(names, name)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

func pack(ctx context.Context, archive *tar.Writer, root string, names []string) error {
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := packOne(archive, filepath.Join(root, name), name); err != nil {
			return fmt.Errorf("packing %s: %w", name, err)
		}
	}
	return nil
}

// packOne carries over only the x bit, as git does. The helper takes its umask off the rest.
func packOne(archive *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: 0o777, ModTime: info.ModTime().Truncate(time.Second)}
	switch {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case info.Mode()&0o100 == 0:
		header.Mode = 0o666
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyN(archive, file, header.Size)
	return err
}
