// Package worktree reads a project's folder as a push would carry it. A folder that
// is in no repository is a project too, with no history.
package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// OwnDir is the folder, in a project, that holds what its local runs leave.
const OwnDir = ".podrunner"

const maxFiles = 500_000

// Options say which files count, beside those that git tracks.
type Options struct {
	// Untracked adds the files that git neither tracks nor ignores.
	Untracked bool
	// Private names files that count only if git tracks them.
	Private []string
}

// Tree is a project's folder, which may be below the top of its repository.
type Tree struct {
	Root string
	// Files lists the files and links that count, in order. Those of submodules are not among them.
	Files []string
	// LeftOut lists the files that git neither tracks nor ignores, unless they count.
	LeftOut []string
	// AbsentSubmodules lists the submodules that are not checked out.
	AbsentSubmodules []string

	options Options
	// top is empty outside a repository.
	top string
	// scratch is a repository of our own, which borrows the objects of the user's.
	scratch string
	// git sees the user's refs and config, and writes objects to scratch.
	git git
	// head is the commit that holds the Files.
	head           string
	submodules     []string
	submoduleFiles []string
}

// Top finds the top of the repository that holds dir.
func Top(dir string) (string, bool) {
	for ; ; dir = filepath.Dir(dir) {
		if isRepository(dir) {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

func isRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// Open reads the folder at an absolute path. Close the Tree.
func Open(ctx context.Context, root string, options Options) (_ *Tree, err error) {
	t := &Tree{Root: root, options: options, git: git{dir: root}}
	if top, ok := Top(root); ok {
		// Going on without git would send the files that it ignores, which is where secrets live.
		if _, err := t.git.run(ctx, "rev-parse", "--git-dir"); err != nil {
			return nil, fmt.Errorf("%s is a repository, and git cannot read it: %w", top, err)
		}
		if _, err := t.git.run(ctx, "check-ignore", "--quiet", "."); root == top || err != nil {
			t.top = top
		}
	}
	if t.scratch, err = os.MkdirTemp("", "podrunner-sources-"); err != nil {
		return nil, err
	}
	if err := t.read(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close removes the Tree's temporary files.
func (t *Tree) Close() { _ = os.RemoveAll(t.scratch) }

// InRepository reports whether git tracks the project.
func (t *Tree) InRepository() bool { return t.top != "" }

func (t *Tree) read(ctx context.Context) error {
	if err := t.initialize(ctx, ".git"); err != nil {
		return err
	}
	list := t.listFolder
	if t.InRepository() {
		list = t.listRepository
	}
	if err := list(ctx); err != nil {
		return err
	}
	slices.Sort(t.Files)
	return t.checkCount(len(t.Files) + len(t.submoduleFiles))
}

func (t *Tree) checkCount(files int) error {
	if files > maxFiles {
		return fmt.Errorf("%s has more than %d files: run in the project's own folder, and have git ignore what jobs do not need", t.Root, maxFiles)
	}
	return nil
}

// initialize makes an empty repository in scratch. Git takes one named .git to have a working tree.
func (t *Tree) initialize(ctx context.Context, name string) error {
	args := []string{"init", "--quiet", "--template="}
	if format := t.ask(ctx, "rev-parse", "--show-object-format"); format != "" {
		args = append(args, "--object-format="+format)
	}
	if name != ".git" {
		args = append(args, "--bare", name)
	}
	_, err := isolated(t.scratch).run(ctx, args...)
	return err
}

// ask runs a git command that may fail with no harm.
func (t *Tree) ask(ctx context.Context, args ...string) string {
	if !t.InRepository() {
		return ""
	}
	answer, _ := t.git.run(ctx, args...)
	return answer
}

// untracked ends the name of a repository in the folder with a slash.
func (t *Tree) untracked(ctx context.Context, g git) ([]string, error) {
	args := []string{"ls-files", "-z", "--others", "--exclude-standard", "--exclude=" + OwnDir}
	for _, name := range t.options.Private {
		args = append(args, "--exclude="+name)
	}
	return g.paths(ctx, args...)
}

// listFolder uses an empty temporary repository, so that git applies the folder's .gitignore files.
func (t *Tree) listFolder(ctx context.Context) error {
	names, err := t.untracked(ctx, t.git.with("GIT_DIR="+filepath.Join(t.scratch, ".git"), "GIT_WORK_TREE="+t.Root))
	if err == nil {
		t.Files, err = t.onDisk(ctx, ".", names)
	}
	return err
}

func (t *Tree) listRepository(ctx context.Context) error {
	if err := t.commitEdits(ctx); err != nil {
		return fmt.Errorf("reading the working tree: %w", err)
	}
	entries, err := t.git.paths(ctx, "ls-tree", "-r", "-z", t.head)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") {
			t.submodules = append(t.submodules, name)
		} else {
			t.Files = append(t.Files, name)
		}
	}
	t.submoduleFiles, err = t.onDisk(ctx, ".", t.submodules)
	return err
}

// onDisk keeps the names that are files or links, and looks into those that are repositories.
func (t *Tree) onDisk(ctx context.Context, dir string, names []string) ([]string, error) {
	var files []string
	for _, name := range names {
		name = path.Join(dir, name)
		switch info, err := os.Lstat(filepath.Join(t.Root, name)); {
		case errors.Is(err, fs.ErrPermission):
			return nil, err
		case err == nil && (info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0):
			files = append(files, name)
		case isRepository(filepath.Join(t.Root, name)):
			inner, err := t.listInner(ctx, name)
			if err != nil {
				return nil, err
			}
			files = append(files, inner...)
		case err == nil && info.IsDir(), slices.Contains(t.submodules, name):
			t.AbsentSubmodules = append(t.AbsentSubmodules, name)
		}
	}
	return files, nil
}

func (t *Tree) listInner(ctx context.Context, dir string) ([]string, error) {
	inner := git{dir: filepath.Join(t.Root, dir)}
	names, err := inner.paths(ctx, "ls-files", "-z", "--cached")
	if err != nil {
		return nil, err
	}
	untracked, err := t.untracked(ctx, inner)
	if err != nil {
		return nil, err
	}
	for _, name := range untracked {
		if t.options.Untracked {
			names = append(names, name)
		} else {
			t.LeftOut = append(t.LeftOut, path.Join(dir, name))
		}
	}
	return t.onDisk(ctx, dir, slices.Compact(names))
}

// Read opens a file of the project, and follows no link out of it. A file that a
// sparse checkout lacks comes from git.
func (t *Tree) Read(ctx context.Context, name string) (io.ReadCloser, error) {
	file, err := os.OpenInRoot(t.Root, name)
	if err == nil {
		return file, nil
	}
	if _, counts := slices.BinarySearch(t.Files, name); !counts || !errors.Is(err, fs.ErrNotExist) || !t.InRepository() {
		return nil, err
	}
	var content bytes.Buffer
	if err := t.git.stream(ctx, nil, &content, "cat-file", "blob", t.head+":./"+name); err != nil {
		return nil, fmt.Errorf("%w: %s", err, sparseAdvice)
	}
	return io.NopCloser(&content), nil
}

const sparseAdvice = "if the clone is both sparse and partial, get its other files with git sparse-checkout disable"
