//go:build linux

package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
)

// earlierRefs holds the commits of earlier jobs during the fetch, so that the server sends only what is new.
const earlierRefs = "refs/podrunner/earlier/"

var (
	// storage is what a git folder needs. The rest is the state of a merge, a rebase, a bisection and so on.
	storage = []string{"HEAD", "config", "hooks", "index", "lfs", "logs", "modules", "objects", "packed-refs", "refs", "reftable", "shallow"}
	// configuration stays too if clean_git_config is off. info holds sparse patterns, excludes, attributes and grafts.
	configuration = []string{"config.worktree", "info"}
)

// forgetEarlierJobs leaves of a used repository only what a fetch and a checkout make equal to a fresh one.
func (s *Sources) forgetEarlierJobs(ctx context.Context) error {
	projectfiles.ResetModes(s.dir)
	// First, so that git below obeys nothing that an earlier job configured.
	if err := s.tidy(); err != nil {
		return err
	}
	if err := s.forgetState(ctx, s.gitDir()); err != nil {
		return err
	}
	return s.setRefsAside(ctx)
}

// forgetState works on a git folder, and on those of its submodules.
func (s *Sources) forgetState(ctx context.Context, gitDir string) error {
	entries, err := os.ReadDir(gitDir)
	for _, entry := range entries {
		name := entry.Name()
		if !slices.Contains(storage, name) && !strings.HasPrefix(name, "sharedindex.") && (s.cleansConfig() || !slices.Contains(configuration, name)) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, name)))
		}
	}
	if err := errors.Join(err, os.MkdirAll(filepath.Join(gitDir, "info"), fs.ModePerm), s.forgetIndexMarks(ctx, gitDir)); err != nil {
		return err
	}
	modules := filepath.Join(gitDir, "modules")
	if !isDir(modules) {
		return nil
	}
	return filepath.WalkDir(modules, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !isRepository(path) {
			return err
		}
		// A submodule is not fetched anew. The refs of its clone are in packed-refs, and stay.
		for _, kind := range []string{"tags", "replace", "notes", "stash"} {
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, "refs", kind)))
		}
		if err := errors.Join(err, s.forgetState(ctx, path)); err != nil {
			return err
		}
		return fs.SkipDir
	})
}

// forgetIndexMarks removes an index in which git was told to overlook files. Any other stays, so that unchanged files keep their times.
func (s *Sources) forgetIndexMarks(ctx context.Context, gitDir string) error {
	listing, err := s.ask(ctx, "--git-dir", gitDir, "--work-tree", s.dir, "ls-files", "-v", "-z")
	for file := range strings.SplitSeq(listing, "\x00") {
		if file != "" && file[0] != 'H' {
			return os.Remove(filepath.Join(gitDir, "index"))
		}
	}
	return err
}

func (s *Sources) setRefsAside(ctx context.Context) error {
	listing, err := s.ask(ctx, "for-each-ref", "--format=%(objectname) %(refname)")
	if err != nil {
		return err
	}
	var changes strings.Builder
	kept := map[string]bool{}
	for line := range strings.Lines(listing) {
		object, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name != earlierRefs+object {
			fmt.Fprintf(&changes, "delete %s\n", name)
		}
		if !kept[object] {
			kept[object] = true
			fmt.Fprintf(&changes, "update %s%s %[2]s\n", earlierRefs, object)
		}
	}
	return s.updateRefs(ctx, changes.String())
}

func (s *Sources) dropEarlierRefs(ctx context.Context) error {
	changes, err := s.ask(ctx, "for-each-ref", "--format=delete %(refname)", earlierRefs)
	if err != nil {
		return err
	}
	return s.updateRefs(ctx, changes)
}

func (s *Sources) updateRefs(ctx context.Context, changes string) error {
	return s.gitOnce(ctx, strings.NewReader(changes), nil, []string{"update-ref", "--no-deref", "--stdin"})
}
