//go:build linux

package stages

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// projectDir is the project folder, and the temporary one beside it.
type projectDir struct {
	dir string
	// tempVolume is the plan's.
	tempVolume string
	opened     bool
	// used means that the folder was there before the job, so its files may be any user's.
	used bool
	held *os.File
}

func (d *projectDir) temporary(name string) string { return filepath.Join(d.dir+".tmp", name) }

func (d *projectDir) envFile() string { return d.temporary("gitlab_runner_env") }

// lock waits until no other job has the folder. Replicas number their slots
// apart, so two can choose the same one. The kernel frees a dead pod's lock.
func (d *projectDir) lock(ctx context.Context, log *joblog.Stream) error {
	// No project's path holds an "@".
	path := d.dir + "@lock"
	err := filemodes.MakeShared(filepath.Dir(path))
	if err == nil {
		d.held, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
	}
	if err != nil {
		return fmt.Errorf("locking the project folder, on a volume that the helper's user must be able to write: %w", err)
	}
	_ = d.held.Chmod(0o666) // for the next helper, whatever its uid
	for first := true; ; first = false {
		switch err := syscall.Flock(int(d.held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			log.Warnf("The volume of %s has no locks (%v), so another runner's job could use the folder at the same time.", d.dir, err)
			return nil
		case first:
			log.Printf("Waiting for another job to finish with %s...", d.dir)
		}
		if !latch.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (d *projectDir) unlock() {
	if d.held != nil {
		d.held.Close()
	}
}

// open starts from a clean temporary folder: a killed job may have left its own.
func (d *projectDir) open(variables job.Variables) error {
	info, err := os.Lstat(d.dir)
	if d.used = err == nil && info.IsDir(); err == nil && !d.used {
		if err := os.Remove(d.dir); err != nil {
			return err
		}
	}
	d.opened = true
	if err := errors.Join(filemodes.MakeShared(filepath.Dir(d.dir)), os.MkdirAll(d.dir, 0o755), d.removeTemporary()); err != nil {
		return err
	}
	return d.furnish(variables)
}

// makeTemporary keeps file variables off a volume that outlives the pod, and leaves their paths as they are.
func (d *projectDir) makeTemporary() error {
	link := d.temporary("")
	if d.tempVolume == "" {
		return filemodes.MakeShared(link)
	}
	if target, _ := os.Readlink(link); target == d.tempVolume {
		return nil
	}
	if err := os.RemoveAll(link); err != nil {
		// What another user's job left can be beyond the helper, and yet be moved.
		if os.Rename(link, link+"@"+rand.Text()) != nil {
			return err
		}
	}
	return os.Symlink(d.tempVolume, link)
}

// furnish makes the folders and files that are missing, for any user.
func (d *projectDir) furnish(variables job.Variables) error {
	if err := filemodes.MakeShared(d.dir); err != nil {
		return err
	}
	if err := d.makeTemporary(); err != nil {
		return err
	}
	err := createIfMissing(d.envFile(), "")
	for _, v := range variables {
		if v.File {
			err = errors.Join(err, createIfMissing(d.temporary(v.Key), v.Value))
		}
	}
	return err
}

func createIfMissing(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_ = file.Chmod(0o666) // Some network volumes have one mode for all, and refuse.
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// removeTemporary fails only if a file may be left at the top, where variables
// are. A folder that a script made under another uid can be beyond the helper.
func (d *projectDir) removeTemporary() error {
	err := os.RemoveAll(d.temporary(""))
	if entries, unreadable := os.ReadDir(d.temporary("")); unreadable == nil {
		for _, entry := range entries {
			if !entry.IsDir() {
				return err
			}
		}
		return nil
	}
	return err
}

// handOverTemporary lets scripts chmod a file variable, as they do an SSH key.
// Where the helper may not give files away, they can still read and write it.
func (d *projectDir) handOverTemporary(variables job.Variables, uid, gid int, private bool) {
	paths := []string{d.envFile()}
	for _, v := range variables {
		if v.File {
			paths = append(paths, d.temporary(v.Key))
		}
	}
	for _, path := range paths {
		// A service may have put a link or a pipe in its place.
		if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0); err == nil {
			if (uid == os.Geteuid() || file.Chown(uid, gid) == nil) && private {
				_ = file.Chmod(0o644)
			}
			file.Close()
		}
	}
}
