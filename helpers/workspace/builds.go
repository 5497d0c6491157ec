package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// findBuilds gives the folder above the project's at which the volume's builds folder is mounted.
func findBuilds(onVolume, projectDir string) (string, error) {
	wanted, err := os.Stat(onVolume)
	if err != nil {
		return "", err
	}
	for dir := filepath.Dir(projectDir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, wanted) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not on it", projectDir)
}

// setAside gives a folder in the trash that holds what the last job left, which is the caller's to remove.
// That is still in the builds folder if its helper was killed. wasEmpty means that this pod got an empty one.
func (w *Workspace) setAside(setup Setup, builds string, wasEmpty bool) (left string, err error) {
	left = w.trash.newName()
	if err = os.Rename(w.own(leftDir), left); errors.Is(err, fs.ErrNotExist) {
		err = os.Mkdir(left, 0o700)
	}
	if err != nil {
		return "", err
	}
	_ = openToAll(w.builds()) // If that is needed, the job's first write fails.
	older, newer, err := ages(w.builds(), setup.Started)
	switch {
	case err != nil:
		return "", err
	case wasEmpty && !older:
		return left, nil // What is there, an init container or a service has written.
	case newer || older && (setup.Services || len(mountsBelow(builds)) > 0):
		return "", errors.New("its last job was cut off, and this pod's other containers may have used the files that it left")
	}
	entries, err := os.ReadDir(w.builds())
	for _, entry := range entries {
		from := filepath.Join(w.builds(), entry.Name())
		if os.Rename(from, filepath.Join(left, entry.Name())) != nil {
			err = errors.Join(err, w.trash.add(from))
		}
	}
	return left, errors.Join(err, w.resetBuilds())
}

// ages reports whether anything below dir was last changed before a time, and whether anything was since.
func ages(dir string, at time.Time) (older, newer bool, err error) {
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if path == dir {
			return err
		} else if unix.Lstat(path, &stat) == nil {
			before := stat.Ctim.Nano() < at.UnixNano()
			older, newer = older || before, newer || !before
		}
		return nil
	})
	return older, newer, err
}

// resetBuilds undoes what a job has done to the builds folder itself.
func (w *Workspace) resetBuilds() error {
	var root unix.Stat_t
	if err := unix.Stat(w.volume, &root); err != nil {
		return err
	}
	// A helper that is not root may do none of this, but its jobs seldom could either.
	_ = os.Chown(w.builds(), 0, int(root.Gid))
	_ = os.Chmod(w.builds(), fs.ModePerm|setgidOf(w.volume))
	for _, list := range []string{"system.posix_acl_access", "system.posix_acl_default"} {
		if size, _ := unix.Getxattr(w.builds(), list, nil); size > 0 {
			if err := unix.Removexattr(w.builds(), list); err != nil {
				return fmt.Errorf("removing the access list of the builds folder: %w", err)
			}
		}
	}
	return nil
}

// openToAll gives a folder an emptyDir's mode.
func openToAll(dir string) error { return os.Chmod(dir, fs.ModePerm|setgidOf(dir)) }

func setgidOf(dir string) fs.FileMode {
	if info, err := os.Stat(dir); err == nil {
		return info.Mode() & fs.ModeSetgid
	}
	return 0
}

// mountedAround names a mount below builds that hides a part of the project folder. It is empty if there is none.
func mountedAround(builds, projectDir string) string {
	for _, mount := range mountsBelow(builds) {
		if strings.HasPrefix(mount+"/", projectDir+"/") || strings.HasPrefix(projectDir, mount+"/") {
			return mount
		}
	}
	return ""
}

func mountsBelow(dir string) (mounts []string) {
	table, _ := os.ReadFile("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(unescape.Replace(fields[1]), dir+"/") {
			mounts = append(mounts, unescape.Replace(fields[1]))
		}
	}
	return mounts
}
