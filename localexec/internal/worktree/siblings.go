package worktree

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
)

const fetchTimeout = time.Minute

// Siblings reads other projects of origin's server with git, and so with the user's own credentials.
// An empty ref is a project's default branch. It is not safe for concurrent use.
type Siblings struct {
	tree *Tree
	// prefix is origin's URL, less the project's path.
	prefix  string
	fetched map[[2]string]fetched
}

type fetched struct {
	git git
	err error
}

// Siblings is for a Tree that has an Origin.
func (t *Tree) Siblings(ctx context.Context) *Siblings {
	remote := t.ask(ctx, "remote", "get-url", "origin")
	_, project, _ := parseRemote(remote)
	return &Siblings{t, remote[:max(strings.LastIndex(remote, project), 0)], map[[2]string]fetched{}}
}

// fetch gets the one commit, as FETCH_HEAD of a new repository.
func (s *Siblings) fetch(ctx context.Context, project, ref string) (git, error) {
	key := [2]string{project, ref}
	if done, ok := s.fetched[key]; ok {
		return done.git, done.err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	// In the objects' folder, it stays out of the sources.
	dir, err := os.MkdirTemp(s.tree.scratch+"/.git/objects", "sibling-")
	g := git{dir: dir, env: []string{"GIT_DIR=.", "GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=Never"}}
	if err == nil {
		err = g.runEach(ctx, []string{"init", "--quiet", "--bare", "--template="})
	}
	// Origin's URL may hold a password, so it is neither an argument nor part of an error.
	remote := g.with("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=remote.origin.url", "GIT_CONFIG_VALUE_0="+s.prefix+project+".git")
	if err == nil && remote.runEach(ctx, []string{"fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", cmp.Or(ref, "HEAD")}) != nil {
		err = fmt.Errorf("git cannot fetch %s either", project)
	}
	s.fetched[key] = fetched{g, err}
	return g, err
}

// File reads a file. If the project lacks it, the error wraps fs.ErrNotExist.
func (s *Siblings) File(ctx context.Context, project, ref, path string) ([]byte, error) {
	g, err := s.fetch(ctx, project, ref)
	if err != nil {
		return nil, err
	}
	var content strings.Builder
	if g.stream(ctx, nil, &content, "cat-file", "blob", "FETCH_HEAD:"+path) != nil {
		return nil, fmt.Errorf("%s has no %s: %w", project, path, fs.ErrNotExist)
	}
	return []byte(content.String()), nil
}

// Files lists a project's files, each ended by a zero byte.
func (s *Siblings) Files(ctx context.Context, project, ref string) ([]byte, error) {
	return s.ask(ctx, project, ref, "ls-tree", "-r", "-z", "--name-only", "FETCH_HEAD")
}

// Commit gives the commit that a ref names.
func (s *Siblings) Commit(ctx context.Context, project, ref string) ([]byte, error) {
	return s.ask(ctx, project, ref, "rev-parse", "FETCH_HEAD^{commit}")
}

func (s *Siblings) ask(ctx context.Context, project, ref string, args ...string) ([]byte, error) {
	g, err := s.fetch(ctx, project, ref)
	if err != nil {
		return nil, err
	}
	answer, err := g.run(ctx, args...)
	return []byte(answer), err
}
