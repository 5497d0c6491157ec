//go:build linux

package stages

import (
	"context"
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
)

// projectDir is the project folder, and the temporary one beside it.
type projectDir struct {
	dir    string
	opened bool
	held   *os.File
}

func (d *projectDir) temporary(name string) string { return filepath.Join(d.dir+".tmp", name) }

func (d *projectDir) envFile() string { return d.temporary("gitlab_runner_env") }

// lock waits until no other job has the folder. Replicas number their slots
// apart, so two can choose the same one. The kernel frees a dead pod's lock.
func (d *projectDir) lock(ctx context.Context, log *joblog.Stream) error {
	// No project's path holds an "@".
	path := d.dir + "@lock"
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		d.held, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
	}
	if err != nil {
		return fmt.Errorf("locking the project folder, on a volume that the helper's user must be able to write: %w", err)
	}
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
	if info, err := os.Lstat(d.dir); err == nil && !info.IsDir() {
		if err := os.Remove(d.dir); err != nil {
			return err
		}
	}
	d.opened = true
	if err := d.removeTemporary(); err != nil {
		return err
	}
	return d.furnish(variables)
}

// furnish makes the folders and files that are missing.
func (d *projectDir) furnish(variables job.Variables) error {
	if err := errors.Join(os.MkdirAll(d.dir, 0o777), os.MkdirAll(d.temporary(""), 0o777)); err != nil {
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

// handOverVariables lets scripts chmod a file variable, as they do an SSH key.
// Where the helper may not give files away, they can still read and write it.
func (d *projectDir) handOverVariables(variables job.Variables, uid, gid int) {
	for _, v := range variables {
		if v.File {
			_ = os.Lchown(d.temporary(v.Key), uid, gid)
		}
	}
}

// handOver gives the files to the build's user, with the modes of umask 022.
func (d *projectDir) handOver(uid, gid int) error {
	own := func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if int(info.Sys().(*syscall.Stat_t).Uid) != uid {
			if err := os.Lchown(path, uid, gid); err != nil {
				return err
			}
		}
		if info.Mode()&fs.ModeSymlink != 0 || info.Mode()&0o022 == 0 {
			return nil
		}
		return os.Chmod(path, info.Mode()&^0o022)
	}
	return errors.Join(filepath.WalkDir(d.dir, own), filepath.WalkDir(d.temporary(""), own))
}
