//go:build linux

package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

func (s *Sources) index() string { return filepath.Join(s.gitDir(), "index") }

// listIndex gives the paths of the commit, and a hash of its .gitattributes files. gitFlags can choose a submodule.
func (s *Sources) listIndex(ctx context.Context, gitFlags ...string) (names map[string]bool, attributes string, err error) {
	listing, err := s.ask(ctx, append(gitFlags, "ls-files", "--stage", "-z")...)
	names = make(map[string]bool, strings.Count(listing, "\x00"))
	var found strings.Builder
	for entry := range strings.SplitSeq(listing, "\x00") {
		_, path, _ := strings.Cut(entry, "\t")
		if names[path] = true; filepath.Base(path) == ".gitattributes" {
			found.WriteString(entry + "\x00")
		}
	}
	return names, hash(found.String()), err
}

func (s *Sources) emptyWorkTree() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			err = errors.Join(err, filemodes.RemoveAll(filepath.Join(s.dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(s.index()))
}
