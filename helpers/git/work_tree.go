//go:build linux

package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// earlierAttributes is listIndex's hash, before a checkout. It is empty if git has written no file yet.
func (s *Sources) earlierAttributes(ctx context.Context, gitDir string) (string, error) {
	if !exists(filepath.Join(gitDir, "index")) {
		return "", nil
	}
	_, attributes, err := s.listIndex(ctx, "--git-dir", gitDir, "--work-tree", s.dir)
	return attributes, err
}

// finishUsedTree follows the checkout of the repository at dir, and does what neither that nor git clean does.
func (s *Sources) finishUsedTree(ctx context.Context, dir, earlierAttributes string, cleans bool) error {
	names, attributes, err := s.listIndex(ctx, "-C", dir)
	if err != nil {
		return err
	}
	top := filepath.Join(s.dir, dir)
	folders := trackedFolders(top, names)
	// Git overlooks a repository that a job has made in a tracked folder.
	for folder, present := range folders {
		if nested := filepath.Join(top, folder, ".git"); cleans && present && folder != "." && exists(nested) {
			err = errors.Join(err, filemodes.RemoveAll(nested))
		}
	}
	if err != nil || earlierAttributes == "" || attributes == earlierAttributes {
		return err
	}
	// Git does not write a file again because its attributes have changed, though they may convert it.
	// Only tracked files go, since GIT_CLEAN_FLAGS may keep the others.
	for name := range names {
		if path := filepath.Join(top, name); folders[filepath.Dir(name)] && exists(path) && !isDir(path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return errors.Join(err, s.git(ctx, "-C", dir, "reset", "--hard", "--quiet"))
}

// trackedFolders has each folder above the names, and says whether it is there with no link on the way. A sparse checkout lacks some.
func trackedFolders(top string, names map[string]bool) map[string]bool {
	folders := map[string]bool{".": true}
	var visit func(folder string) bool
	visit = func(folder string) bool {
		present, known := folders[folder]
		if !known {
			present = visit(filepath.Dir(folder)) && isDir(filepath.Join(top, folder))
			folders[folder] = present
		}
		return present
	}
	for name := range names {
		visit(filepath.Dir(name))
	}
	return folders
}
