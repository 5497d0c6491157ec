//go:build linux

package stages

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// The levels of trust, as the lock file and the names of folders have them.
const (
	protectedLevel   = "protected"
	unprotectedLevel = "unprotected"
)

// keepTrustLevelsApart gives a job the files of its own level alone, where GIT_CLONE_PATH makes both
// share a path. The other level's wait in <dir>@<level>. The lock is held, and its file says whose the folder is.
func (d *projectDir) keepTrustLevelsApart(protected bool) error {
	text, err := io.ReadAll(io.NewSectionReader(d.held, 0, 64))
	if err != nil {
		return err
	}
	last, own := unprotectedLevel, unprotectedLevel
	if string(text) == protectedLevel {
		last = protectedLevel
	}
	if protected {
		own = protectedLevel
	}
	if last != own {
		if err := moveFolder(d.dir, d.dir+"@"+last); err != nil {
			return fmt.Errorf("moving the files of %s refs out of the job's way (give each kind of ref its own GIT_CLONE_PATH): %w", last, err)
		}
		_, err := d.held.WriteAt([]byte(own), 0)
		if err := errors.Join(err, d.held.Truncate(int64(len(own)))); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(d.dir); err == nil {
		return nil
	}
	return moveFolder(d.dir+"@"+own, d.dir)
}

// moveFolder leaves one that is missing or empty, which may be a mount point.
func moveFolder(from, to string) error {
	if entries, err := os.ReadDir(from); os.IsNotExist(err) || err == nil && len(entries) == 0 {
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return os.Rename(from, to)
}
