package workspace

import (
	"crypto/sha256"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// folder is an open one. Nothing here follows a link from it. A folder that could not be opened is
// negative, and every call on it fails, so the callers take its files for missing.
type folder int

// workingFolder serves for absolute paths.
const workingFolder folder = unix.AT_FDCWD

// openFolder follows links in root, and none in below.
func openFolder(root, below string) folder {
	opened, _ := filemodes.OpenAt(unix.AT_FDCWD, root, unix.O_DIRECTORY, 0)
	f := folder(opened)
	for name := range strings.FieldsFuncSeq(below, func(r rune) bool { return r == '/' }) {
		next := f.open(name)
		f.close()
		f = next
	}
	return f
}

func (f folder) open(name string) folder {
	opened, _ := filemodes.OpenAt(int(f), name, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	return folder(opened)
}

func (f folder) close() { _ = unix.Close(int(f)) }

// stat gives zeros for what is missing.
func (f folder) stat(name string) (stat unix.Stat_t) {
	if unix.Fstatat(int(f), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return unix.Stat_t{}
	}
	return stat
}

func (f folder) stamp(name string) stamp {
	stat := f.stat(name)
	return stampOf(&stat)
}

func (f folder) openFile(name string) (*os.File, error) {
	opened, err := filemodes.OpenAt(int(f), name, unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(opened), name), nil
}

func (f folder) names() ([]string, error) {
	file, err := f.openFile(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdirnames(-1)
}

// sum is empty if the file cannot be read.
func (f folder) sum(name string) string {
	file, err := f.openFile(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return string(hash.Sum(nil))
}
