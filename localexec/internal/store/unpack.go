package store

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

const (
	maxUnpackedSize = 16 << 30
	maxLinkSize     = 4096
)

// unpack adds the files of a zip to a folder in this one.
func (f *Folder) unpack(blob *Blob, dir string) error {
	archive, err := zip.NewReader(blob.reader(), blob.size)
	if err != nil {
		return err
	}
	if err := f.root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The archive comes from a pod, and the root keeps its names and links from reaching outside.
	root, err := f.root.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	room := uint64(maxUnpackedSize)
	for _, entry := range archive.File {
		if entry.UncompressedSize64 > room {
			return fmt.Errorf("they unpack to more than %d GiB: narrow artifacts:paths", maxUnpackedSize>>30)
		}
		room -= entry.UncompressedSize64
		if err := unpackOne(root, entry); err != nil {
			return fmt.Errorf("%q: %w", entry.Name, err)
		}
	}
	return nil
}

func unpackOne(root *os.Root, entry *zip.File) error {
	name, mode := path.Clean(entry.Name), entry.Mode()
	if mode.IsDir() {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	content, err := entry.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if mode&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, maxLinkSize))
		if err != nil {
			return err
		}
		return root.Symlink(string(target), name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode&0o755|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), root.Chtimes(name, entry.Modified, entry.Modified))
}
