package localexec

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
)

// repository is a working tree as a pipeline.Repository.
type repository struct {
	ctx  context.Context
	tree *worktree.Tree
	// base is what the event's changes count from, if anything.
	base    string
	changed map[string][]string
}

func newRepository(ctx context.Context, tree *worktree.Tree, base string) *repository {
	return &repository{ctx, tree, base, map[string][]string{}}
}

func (r *repository) Open(name string) (io.ReadCloser, error) { return r.tree.Read(r.ctx, name) }

func (r *repository) Files() ([]string, error) { return r.tree.Files, nil }

func (r *repository) Changed(compareTo string) (paths []string, known bool, err error) {
	if paths, ok := r.changed[compareTo]; ok {
		return paths, true, nil
	}
	base := r.base
	if compareTo != "" && r.tree.Resolve(r.ctx, "HEAD") != "" {
		if base = r.tree.Fork(r.ctx, compareTo); base == "" {
			return nil, false, fmt.Errorf("compare_to: this repository has no ref %q: check the name, or run git fetch", compareTo)
		}
	}
	if base == "" {
		return nil, false, nil
	}
	if paths, err = r.tree.ChangedSince(r.ctx, base); err == nil {
		slices.Sort(paths)
		r.changed[compareTo] = paths
	}
	return paths, true, err
}
