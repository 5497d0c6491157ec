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
	"sync"

	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// Wipe empties the project folder. The folder itself may be a mount point.
func (s *Sources) Wipe() error { return empty(s.dir) }

func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, 0o777)
	}
	for _, entry := range entries {
		err = errors.Join(err, filemodes.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	if err != nil {
		return fmt.Errorf("emptying %s (if another user's job left files there, run the helper as that user, or as root): %w", dir, err)
	}
	return nil
}

// CleanUp readies a project folder that outlives the pod for the next job.
func (s *Sources) CleanUp(ctx context.Context) error {
	cleanup := jobenv.Flag(s.Job, featureflags.EnableJobCleanup) && s.strategy != strategyNone
	if cleanup && s.strategy != strategyFetch {
		return s.Wipe()
	}
	if !isDir(s.gitDir()) {
		return nil
	}
	// First, so that git below obeys nothing that the job configured.
	if err := s.tidy(); err != nil || !cleanup || s.env == nil {
		return err
	}
	err := errors.Join(s.clean(ctx), s.git(ctx, "reset", "--hard", "--quiet"))
	if !s.submodules.wanted {
		return err
	}
	all, unlisted := s.listSubmodules(ctx)
	for _, sub := range all {
		err = errors.Join(err, s.git(ctx, "-C", sub.dir, "reset", "--hard", "--quiet"), s.cleanSubmodule(ctx, sub))
	}
	return errors.Join(err, unlisted)
}

// tidy removes what one job must not pass on to the next, in the repository and
// its submodules: the locks of a killed git, the hook that a checkout would run and, under
// clean_git_config, the other hooks and the settings.
func (s *Sources) tidy() error {
	cleanConfig := s.cleansConfig()
	volume := sync.OnceValue(func() string { return volumeSettings(s.gitDir()).text() })
	return filepath.WalkDir(s.gitDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch name := entry.Name(); {
		case strings.HasSuffix(name, ".lock") && !entry.IsDir():
			return os.Remove(path)
		case !slices.Contains([]string{"objects", "lfs", "hooks", "config"}, name) || !isRepository(filepath.Dir(path)):
			return nil
		case name == "hooks" && cleanConfig:
			err = errors.Join(filemodes.RemoveAll(path), os.Mkdir(path, 0o777))
		case name == "hooks" && entry.IsDir():
			err = os.RemoveAll(filepath.Join(path, "post-checkout"))
		case name == "config" && cleanConfig:
			config, _ := readFile(path) // one that cannot be read has nothing to keep
			err = replaceFile(path, essentials(config, filepath.Dir(path) != s.gitDir())+volume())
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

func (s *Sources) cleansConfig() bool {
	if s.Plan.Sources.CleanGitConfig != nil {
		return *s.Plan.Sources.CleanGitConfig
	}
	return s.strategy != strategyNone
}

// isRepository tells a git folder from one that only shares its layout's names, such as a branch's.
func isRepository(dir string) bool {
	return exists(filepath.Join(dir, "HEAD")) && isDir(filepath.Join(dir, "objects"))
}

// essentialKeys say how a repository is stored. Deleting them would break it.
var essentialKeys = map[string][]string{
	"[core]":            {"repositoryformatversion", "bare", "worktree"},
	"[extensions]":      {"objectformat", "refstorage", "partialclone"},
	`[remote "origin"]`: {"url", "fetch", "promisor", "partialclonefilter"},
}

// essentials keeps the essential lines of a config, in the form that git writes them. Only a submodule's work tree is elsewhere.
func essentials(config string, ofSubmodule bool) string {
	var kept strings.Builder
	var keys []string
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		key, value, _ := strings.Cut(line, " = ")
		if strings.HasPrefix(line, "[") {
			if keys = essentialKeys[line]; keys != nil {
				kept.WriteString(line + "\n")
			}
			continue
		}
		// A URL with a user may hold a token, and a backslash may join the next line to this one.
		key = strings.ToLower(key)
		if slices.Contains(keys, key) && !strings.HasSuffix(value, `\`) && (key != "url" || !strings.Contains(value, "@")) &&
			(key != "fetch" || value == allBranches) && (key != "worktree" || ofSubmodule) {
			kept.WriteString("\t" + line + "\n")
		}
	}
	return kept.String()
}
