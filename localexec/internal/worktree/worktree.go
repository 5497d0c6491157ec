// Package worktree reads a project's folder as git sees it. A folder that is in
// no repository is a project too: all its files count, and it has no history.
package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// OwnDir is the folder, in a project, that holds what its local runs leave.
const OwnDir = ".podrunner"

const maxFiles = 500_000

// Tree is a project's folder, which may be below the top of its repository.
type Tree struct {
	Root string
	// top is empty outside a repository.
	top   string
	files []string
}

// Top finds the top of the repository that holds dir.
func Top(dir string) (string, bool) {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

// Open reads the folder at an absolute path.
func Open(ctx context.Context, root string) (*Tree, error) {
	t := &Tree{Root: root}
	top, ok := Top(root)
	if !ok {
		return t, nil
	}
	// Going on without git would send the files that it ignores, which is where secrets live.
	if _, err := git(ctx, root, "rev-parse", "--git-dir"); err != nil {
		return nil, fmt.Errorf("%s is a repository, and git cannot read it: %w", top, err)
	}
	if _, err := git(ctx, root, "check-ignore", "--quiet", "."); root == top || err != nil {
		t.top = top
	}
	return t, nil
}

// git keeps the environment's own GIT_DIR, as a hook has it, from redirecting the command.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}, name)
	}), "GIT_OPTIONAL_LOCKS=0")
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

// ask is git for questions that may well have no answer.
func (t *Tree) ask(ctx context.Context, args ...string) string {
	if t.top == "" {
		return ""
	}
	answer, _ := git(ctx, t.Root, args...)
	return answer
}

func gitPaths(ctx context.Context, dir string, args ...string) ([]string, error) {
	output, err := git(ctx, dir, args...)
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 }), err
}

// Files lists the files and links that are there now, less what git ignores.
// Those of submodules are among them.
func (t *Tree) Files(ctx context.Context) (files []string, err error) {
	switch {
	case t.files != nil:
		return t.files, nil
	case t.top == "":
		files, err = t.walk()
	default:
		files, err = t.listed(ctx, ".")
	}
	if len(files) > maxFiles {
		return nil, fmt.Errorf("%s has more than %d files: run in the project's own folder, and have git ignore what jobs do not need", t.Root, maxFiles)
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(files)
	t.files = slices.Compact(files)
	return t.files, nil
}

func (t *Tree) listed(ctx context.Context, dir string) ([]string, error) {
	names, err := gitPaths(ctx, filepath.Join(t.Root, dir), "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude="+OwnDir+"/")
	if err != nil {
		return nil, err
	}
	var files []string
	for _, name := range names {
		name = path.Join(dir, name)
		info, err := os.Lstat(filepath.Join(t.Root, name))
		switch {
		case errors.Is(err, fs.ErrPermission):
			return nil, err
		case err != nil:
			// It is deleted, and the deletion is not committed yet.
		case isSendable(info.Mode()):
			files = append(files, name)
		case info.IsDir() && t.isRepository(name):
			inner, err := t.listed(ctx, name)
			if err != nil {
				return nil, err
			}
			files = append(files, inner...)
		}
	}
	return files, nil
}

func (t *Tree) isRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(t.Root, dir, ".git"))
	return err == nil
}

func (t *Tree) walk() ([]string, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(t.Root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(files) > maxFiles:
			return fs.SkipAll
		case entry.IsDir() && (entry.Name() == OwnDir || entry.Name() == ".git"):
			return fs.SkipDir
		case isSendable(entry.Type()):
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

func isSendable(mode fs.FileMode) bool { return mode.IsRegular() || mode&fs.ModeSymlink != 0 }
