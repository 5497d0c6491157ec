package localexec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
)

const defaultFile = ".gitlab-ci.yml"

// locate finds the pipeline's file, and the project's folder, where its paths start.
func locate(dir, file string) (root, path string, err error) {
	// Through a link, the repository above a folder would go unseen, and with it what git ignores.
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", "", err
	}
	if file == "" {
		root, err = findProject(dir)
		return root, filepath.Join(root, defaultFile), err
	}
	if path = file; !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", "", fmt.Errorf("there is no file %s: check --file", file)
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", "", err
	}
	return projectOf(dir, folder, filepath.Base(path)), filepath.Join(folder, filepath.Base(path)), nil
}

// projectOf takes a file of another name, or any given from the top of its repository, for a custom CI path.
func projectOf(dir, folder, name string) string {
	top, inRepository := worktree.Top(folder)
	switch {
	case name == defaultFile && top != dir:
		return folder
	case inRepository:
		return top
	}
	if top, ok := worktree.Top(dir); ok {
		return top
	}
	return dir
}

// findProject looks in dir and, inside a repository, in the folders above it.
func findProject(dir string) (string, error) {
	top, inRepository := worktree.Top(dir)
	for root := dir; ; root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, defaultFile)); !errors.Is(err, fs.ErrNotExist) {
			return root, err
		}
		if !inRepository || root == top {
			return "", fmt.Errorf("there is no %s in %s: run in the project's folder, or pass --file", defaultFile, dir)
		}
	}
}
