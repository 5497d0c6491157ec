//go:build linux

package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

var (
	// storage is the folders that a repository needs. The rest hold the state of a rebase, a tool's keys and so on.
	storage = []string{"hooks", "lfs", "logs", "modules", parkedModules, "objects", "refs", "reftable"}
	// stateFiles are those in which git notes a merge, a bisection and so on.
	stateFiles = []string{"*_HEAD", "*MSG", "*MERGE*", "BISECT_*", "commondir", "gc.*"}
	// configuration stays if clean_git_config is off. info holds sparse patterns, excludes, attributes and grafts.
	configuration = []string{"config.worktree", "info"}
)

// stays reports whether an entry of a git folder passes to the next job. A file that git does not read is harmless.
func stays(entry fs.DirEntry, cleansConfig bool) bool {
	switch name := entry.Name(); {
	case slices.Contains(configuration, name):
		return !cleansConfig
	case !entry.Type().IsRegular():
		return slices.Contains(storage, name)
	default:
		return !slices.ContainsFunc(stateFiles, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, name)
			return matched
		})
	}
}

// forgetEarlierJobs leaves of a used repository only what a fetch and a checkout make equal to a fresh one.
func (s *Sources) forgetEarlierJobs(ctx context.Context) error {
	filemodes.ResetModes(s.dir)
	// First, so that git below obeys nothing that an earlier job configured.
	if err := s.tidy(); err != nil {
		return err
	}
	for _, gitDir := range append(moduleDirs(s.gitDir()), s.gitDir()) {
		if err := s.forgetState(ctx, gitDir); err != nil {
			return err
		}
	}
	if err := s.refreshIndex(ctx); err != nil {
		return err
	}
	return s.setRefsAside(ctx, ".")
}

// refreshIndex keeps the checkout from writing a file again whose inode has changed, and not its content.
func (s *Sources) refreshIndex(ctx context.Context) error {
	return s.git(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
}

func (s *Sources) forgetState(ctx context.Context, gitDir string) error {
	entries, err := os.ReadDir(gitDir)
	for _, entry := range entries {
		if !stays(entry, s.cleansConfig()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(gitDir, entry.Name())))
		}
	}
	return errors.Join(err, os.MkdirAll(filepath.Join(gitDir, "info"), fs.ModePerm), s.renewIndex(ctx, gitDir))
}

// renewIndex makes git compare each file's content. The old index may tell it to overlook
// files, or pass for clean what an earlier job's filter wrote, such as decrypted files.
func (s *Sources) renewIndex(ctx context.Context, gitDir string) error {
	if err := os.RemoveAll(filepath.Join(gitDir, "index")); err != nil {
		return err
	}
	_, _ = s.ask(ctx, "--git-dir", gitDir, "--work-tree", s.dir, "read-tree", "HEAD") // With no commit yet, no index is right.
	return nil
}
