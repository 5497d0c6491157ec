package archive

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// File is a regular file, a folder or a symlink. It is small, because a cache can have a million.
type File struct {
	// Name is its path in the archive, with slashes and no trailing one.
	Name string
	// Path is where it is on disk.
	Path     string
	Mode     fs.FileMode
	UID, GID uint32
	Size     int64
	// Modified is in seconds since 1970.
	Modified int64

	// changed is the inode's change time, which no tool can set back.
	changed int64
	// private is nil for a file that no job chose.
	private *privateFolders
}

// Stat describes the file at a path, to be packed under a name.
func Stat(name, path string) (*File, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return nil, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	f := &File{Name: name, Path: path, Mode: fs.FileMode(stat.Mode).Perm(), UID: stat.Uid, GID: stat.Gid, changed: stat.Ctim.Nano()}
	f.Modified, _ = stat.Mtim.Unix()
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		f.Size = stat.Size
	case unix.S_IFDIR:
		f.Mode |= fs.ModeDir
	case unix.S_IFLNK:
		f.Mode |= fs.ModeSymlink
	default:
		f.Mode |= fs.ModeIrregular
	}
	return f, nil
}

// Open allows for a service that has put a pipe or a link in the file's place since it was chosen.
func (f *File) Open() (*os.File, error) {
	file, err := os.OpenFile(f.Path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil || f.private == nil {
		return file, err
	}
	if opened, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(file.Fd()))); f.private.hold(opened) {
		file.Close()
		return nil, fmt.Errorf("%s is not packed, because %s", f.Name, leadsToPrivate)
	}
	return file, nil
}

// Fingerprint changes whenever one of the files does, or the list of them.
func Fingerprint(files []*File) []byte {
	sum := sha256.New()
	for _, f := range files {
		fmt.Fprintf(sum, "%q", f.Name)
		// A passing temporary file is enough to touch a folder's times.
		if !f.Mode.IsDir() {
			fmt.Fprintln(sum, uint32(f.Mode), f.Size, f.Modified, f.changed)
		}
	}
	return sum.Sum(nil)
}

const leadsToPrivate = "a link leads to the helper's own files: keep what is to be packed in the project folder"

// privateFolders are those of which nothing may be packed. No path here has a link in it.
type privateFolders struct {
	folders []string
	// project is exempt, wherever it is.
	project string
}

func (p *privateFolders) hold(path string) bool {
	under := func(folder string) bool {
		rest, ok := strings.CutPrefix(path, folder)
		return ok && (rest == "" || rest[0] == '/')
	}
	return !under(p.project) && slices.ContainsFunc(p.folders, under)
}
