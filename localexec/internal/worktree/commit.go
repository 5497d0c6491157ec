package worktree

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// commitEdits sets head to a commit of the tracked files as they are now, which is HEAD
// itself if nothing is edited. The index and the objects that it writes are in scratch.
func (t *Tree) commitEdits(ctx context.Context) error {
	objects, index := filepath.Join(t.scratch, ".git", "objects"), filepath.Join(t.scratch, ".git", "index")
	if err := errors.Join(borrowObjects(objects, t.gitPath(ctx, "objects")), copyIndex(t.gitPath(ctx, "index"), index)); err != nil {
		return err
	}
	t.git = t.git.with("GIT_OBJECT_DIRECTORY=" + objects)
	staging := t.git.with("GIT_INDEX_FILE=" + index)
	staging.flags = []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false",
		"-c", "lfs.storage=" + filepath.Join(objects, "lfs")}
	if err := t.stage(ctx, staging); err != nil {
		return err
	}
	tree, err := staging.run(ctx, "write-tree", "--missing-ok")
	if err != nil {
		return err
	}
	if t.head = t.Resolve(ctx, "HEAD"); t.head != "" && tree == t.ask(ctx, "rev-parse", t.head+"^{tree}") {
		return nil
	}
	args := []string{"commit-tree", "--no-gpg-sign", tree}
	last := pipeline.Commit{Message: "Uncommitted changes\n", Time: time.Now()}
	if t.head != "" {
		args, last = append(args, "-p", t.head), t.Head(ctx)
	}
	t.head, err = t.git.with(identity(last)...).feed(ctx, last.Message, args...)
	return err
}

// identity repeats a commit's, so that the same edits give the same commit in each run.
func identity(commit pipeline.Commit) (env []string) {
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		env = append(env, role+"NAME="+cmp.Or(commit.Author.Name, "Podrunner"), role+"EMAIL="+commit.Author.Email, role+"DATE="+commit.Time.Format(time.RFC3339))
	}
	return env
}

func (t *Tree) stage(ctx context.Context, staging git) error {
	added, err := t.untracked(ctx, staging)
	if err != nil {
		return err
	}
	if !t.options.Untracked {
		t.LeftOut, added = added, nil
	}
	// This lists the deleted files too, and none that a sparse checkout lacks.
	edited, err := staging.paths(ctx, "ls-files", "-z", "--modified")
	if err != nil {
		return err
	}
	names := slices.Concat(slices.Compact(edited), added)
	if err := cmp.Or(t.checkCount(len(names)), t.checkSize(names)); err != nil {
		return err
	}
	if _, err := staging.run(ctx, "add", "--update"); err != nil {
		return err
	}
	for i, name := range added {
		added[i] = filepath.Clean(name)
	}
	_, err = staging.feed(ctx, joined(added, "\x00"), "update-index", "--add", "--replace", "-z", "--stdin")
	return err
}

// gitPath finds a file of the user's repository.
func (t *Tree) gitPath(ctx context.Context, name string) string {
	path := t.ask(ctx, "rev-parse", "--git-path", name)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(t.Root, path)
}

func borrowObjects(objects, from string) error {
	return os.WriteFile(filepath.Join(objects, "info", "alternates"), []byte(from+"\n"), 0o600)
}

// copyIndex keeps the time, by which git tells an edit in the second of the last `git add`.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o600), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
