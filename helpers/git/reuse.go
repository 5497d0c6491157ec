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

	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// Wipe empties the project folder. The folder itself may be a mount point.
func (s *Sources) Wipe() error {
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(s.dir, 0o777)
	}
	for _, entry := range entries {
		err = errors.Join(err, removeAll(filepath.Join(s.dir, entry.Name())))
	}
	if err != nil {
		return fmt.Errorf("emptying %s (if another user's job left files there, run the helper as that user, or as root): %w", s.dir, err)
	}
	return nil
}

// removeAll also removes read-only folders, such as those of Go's module cache.
func removeAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	projectfiles.ResetModes(path)
	return os.RemoveAll(path)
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
	commands := [][]string{{"reset", "--hard", "--quiet"}}
	if s.submodules.wanted {
		commands = append(commands, s.submodules.forEach("git", "reset", "--hard", "--quiet"), s.cleanSubmodules())
	}
	return errors.Join(s.clean(ctx), s.gitEach(ctx, commands...))
}

// tidy removes what one job must not pass on to the next, in the repository and
// its submodules: the locks of a killed git and, under clean_git_config, hooks and settings.
func (s *Sources) tidy() error {
	cleanConfig := s.cleansConfig()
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
			err = errors.Join(removeAll(path), os.Mkdir(path, 0o777))
		case name == "config" && cleanConfig:
			err = scrubConfig(path)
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
	_, err := os.Lstat(filepath.Join(dir, "HEAD"))
	return err == nil && isDir(filepath.Join(dir, "objects"))
}

func scrubConfig(path string) error {
	var config []byte
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() < 1<<20 {
		if config, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	// Replaced, not rewritten: it may be a link, or belong to the build's user.
	return errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(essentials(string(config))), 0o666))
}

// essentialKeys say how a repository is stored. Deleting them would break it.
var essentialKeys = map[string][]string{
	"[core]":            {"repositoryformatversion", "filemode", "bare", "symlinks", "ignorecase", "worktree"},
	"[extensions]":      {"objectformat", "refstorage", "partialclone"},
	`[remote "origin"]`: {"url", "fetch", "promisor", "partialclonefilter"},
}

// essentials keeps the essential lines of a config, in the form that git writes them.
func essentials(config string) string {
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
		if slices.Contains(keys, key) && !strings.HasSuffix(value, `\`) && (key != "url" || !strings.Contains(value, "@")) {
			kept.WriteString("\t" + line + "\n")
		}
	}
	return kept.String()
}
