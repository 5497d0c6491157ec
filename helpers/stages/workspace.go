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

// workspace is the project folder, and the temporary one beside it.
type workspace struct {
	dir    string
	opened bool
	held   *os.File
}

func (w *workspace) temporary(name string) string { return filepath.Join(w.dir+".tmp", name) }

func (w *workspace) envFile() string { return w.temporary("gitlab_runner_env") }

// lock waits until no other job has the folder. Replicas number their slots
// apart, so two can choose the same one. The kernel frees a dead pod's lock.
func (w *workspace) lock(ctx context.Context, log *joblog.Stream) error {
	// No project's path holds an "@".
	path := w.dir + "@lock"
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		w.held, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o666)
	}
	if err != nil {
		return fmt.Errorf("locking the project folder, on a volume that the helper's user must be able to write: %w", err)
	}
	for first := true; ; first = false {
		switch err := syscall.Flock(int(w.held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			log.Warnf("The volume of %s has no locks (%v), so another runner's job could use the folder at the same time.", w.dir, err)
			return nil
		case first:
			log.Printf("Waiting for another job to finish with %s...", w.dir)
		}
		if !latch.Sleep(ctx, 200*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (w *workspace) unlock() {
	if w.held != nil {
		w.held.Close()
	}
}

// open starts from a clean temporary folder: a killed job may have left its own.
func (w *workspace) open(variables job.Variables) error {
	if info, err := os.Lstat(w.dir); err == nil && !info.IsDir() {
		if err := os.Remove(w.dir); err != nil {
			return err
		}
	}
	w.opened = true
	if err := w.removeTemporary(); err != nil {
		return err
	}
	return w.furnish(variables)
}

// furnish makes the folders and files that are missing.
func (w *workspace) furnish(variables job.Variables) error {
	if err := errors.Join(os.MkdirAll(w.dir, 0o777), os.MkdirAll(w.temporary(""), 0o777)); err != nil {
		return err
	}
	err := createIfMissing(w.envFile(), "")
	for _, v := range variables {
		if v.File {
			err = errors.Join(err, createIfMissing(w.temporary(v.Key), v.Value))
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
func (w *workspace) removeTemporary() error {
	err := os.RemoveAll(w.temporary(""))
	if entries, unreadable := os.ReadDir(w.temporary("")); unreadable == nil {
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
func (w *workspace) handOverVariables(variables job.Variables, uid, gid int) {
	for _, v := range variables {
		if v.File {
			_ = os.Lchown(w.temporary(v.Key), uid, gid)
		}
	}
}

// handOver gives the files to the build's user, with the modes of umask 022.
func (w *workspace) handOver(uid, gid int) error {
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
	return errors.Join(filepath.WalkDir(w.dir, own), filepath.WalkDir(w.temporary(""), own))
}
