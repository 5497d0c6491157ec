package worktree

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/klauspost/compress/gzip"
)

const maxSnapshotSize = 4 << 30

// History says what a snapshot's .git holds.
type History struct {
	// Depth is in commits; 0 means all.
	Depth int
	// Branch and OriginURL name the commit's place on the server.
	Branch, OriginURL string
}

// Snapshot writes the Files as a tar.gz. If the Tree is a whole repository, a new
// .git comes with them: the user's own holds hooks, stashes and credentials.
func (t *Tree) Snapshot(ctx context.Context, w io.Writer, history History) error {
	files, err := t.Files(ctx)
	if err == nil {
		err = t.checkSize(files)
	}
	if err != nil {
		return err
	}
	zip, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(zip)
	if err := pack(ctx, archive, t.Root, files); err != nil {
		return err
	}
	if head := t.Resolve(ctx, "HEAD"); t.top == t.Root && head != "" {
		if err := t.packHistory(ctx, archive, head, history); err != nil {
			return fmt.Errorf("copying the history: %w", err)
		}
	}
	return errors.Join(archive.Close(), zip.Close())
}

func (t *Tree) checkSize(files []string) error {
	var total, largestSize int64
	var largest string
	for _, name := range files {
		info, err := os.Lstat(filepath.Join(t.Root, name))
		if err != nil {
			return err
		}
		if total += info.Size(); info.Size() > largestSize {
			largest, largestSize = name, info.Size()
		}
	}
	if total > maxSnapshotSize {
		return fmt.Errorf("the files take %d MiB, and the limit is %d: have git ignore what jobs do not need; the largest is %s", total>>20, maxSnapshotSize>>20, largest)
	}
	return nil
}

func (t *Tree) packHistory(ctx context.Context, archive *tar.Writer, head string, history History) error {
	dir, err := os.MkdirTemp("", "podrunner-history-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Tags come along only where a fetch has a ref to write.
	fetch := []string{"fetch", "--quiet", "--update-shallow", "--no-recurse-submodules", "--no-auto-gc", t.Root, "+HEAD:refs/remotes/origin/" + history.Branch}
	if history.Depth > 0 {
		fetch = append(fetch, "--depth="+strconv.Itoa(history.Depth))
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--template=", "--object-format=" + t.ask(ctx, "rev-parse", "--show-object-format")},
		{"config", "core.logAllRefUpdates", "false"},
		fetch,
		{"remote", "add", "origin", history.OriginURL},
		{"update-ref", "--no-deref", "HEAD", head},
		{"read-tree", "HEAD"},
	} {
		if _, err := git(ctx, dir, args...); err != nil {
			return err
		}
	}
	var names []string
	err = fs.WalkDir(os.DirFS(dir), ".git", func(name string, _ fs.DirEntry, err error) error {
		if name != ".git/FETCH_HEAD" {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return pack(ctx, archive, dir, names)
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

// packOne gives the modes that a checkout in a pod has: any user may write, and only the x bit carries over.
func packOne(archive *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: 0o777, ModTime: info.ModTime()}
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
