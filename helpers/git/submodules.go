//go:build linux

package git

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// submodule is one that is checked out.
type submodule struct {
	// dir and parent are relative to the project folder.
	dir, parent string
	gitDir      string
}

func (s *Sources) updateSubmodules(ctx context.Context, used bool) error {
	o := s.submodules
	if !o.wanted {
		s.Log.Noticef("Skipping Git submodules setup")
		if used && !s.byHook && len(s.cleanFlags) > 0 {
			return s.parkSubmodules(ctx)
		}
		return nil
	}
	s.Log.Noticef("%s", o.heading())
	update := s.cloneSubmodules
	if used {
		update = s.reuseSubmodules
	}
	all, err := update(ctx)
	for _, sub := range all {
		if err == nil {
			err = s.finishSubmodule(ctx, sub)
		}
	}
	return err
}

func (s *Sources) cloneSubmodules(ctx context.Context) ([]submodule, error) {
	if err := s.git(ctx, s.submodules.update()...); err != nil {
		return nil, err
	}
	return s.listSubmodules(ctx)
}

func (s *Sources) finishSubmodule(ctx context.Context, sub submodule) error {
	if err := addConfig(sub.gitDir, s.files.include()); err != nil {
		return err
	}
	if s.forceHTTPS {
		// The rewritten URL is stored, for a script that pushes to origin. A hook's own rewrite may hold a login.
		address, err := s.ask(ctx, "-C", sub.dir, "remote", "get-url", "origin")
		if err == nil && origin(strings.TrimSpace(address)) != "" && !strings.Contains(address, "@") {
			err = s.git(ctx, "-C", sub.dir, "config", "remote.origin.url", strings.TrimSpace(address))
		}
		if err != nil {
			return err
		}
	}
	return s.pullLFS(ctx, sub.dir)
}

// listSubmodules goes as deep as the job's strategy.
func (s *Sources) listSubmodules(ctx context.Context) (all []submodule, err error) {
	for parents := []string{"."}; len(parents) > 0; parents = parents[1:] {
		dirs, err := s.gitlinks(ctx, parents[0])
		if err != nil {
			return nil, err
		}
		for _, dir := range dirs {
			if gitDir := s.gitDirOf(dir); gitDir != "" {
				all = append(all, submodule{dir: dir, parent: parents[0], gitDir: gitDir})
				if s.submodules.recursive || slices.Contains(s.submodules.flags, "--recursive") {
					parents = append(parents, dir)
				}
			}
		}
	}
	return all, nil
}

// gitlinks gives the folders that the commit of the repository at parent has for submodules.
func (s *Sources) gitlinks(ctx context.Context, parent string, pathspecs ...string) (dirs []string, err error) {
	// A sparse checkout can have submodules without that file.
	if !exists(filepath.Join(s.dir, parent, ".gitmodules")) && (parent != "." || !exists(s.modules())) {
		return nil, nil
	}
	listing, err := s.ask(ctx, append([]string{"-C", parent, "ls-files", "--stage", "-z", "--"}, pathspecs...)...)
	for entry := range strings.SplitSeq(listing, "\x00") {
		if _, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") {
			dirs = append(dirs, filepath.Join(parent, path))
		}
	}
	return dirs, err
}

// gitDirOf is empty unless dir is checked out from a repository below .git/modules.
func (s *Sources) gitDirOf(dir string) string {
	link, _ := readFile(filepath.Join(s.dir, dir, ".git"))
	gitDir := filepath.Join(s.dir, dir, strings.TrimSpace(strings.TrimPrefix(link, "gitdir: ")))
	if !strings.HasPrefix(gitDir, filepath.Join(s.gitDir(), "modules")+"/") || !isRepository(gitDir) {
		return ""
	}
	return gitDir
}

// cleanSubmodule cleans even under GIT_CLEAN_FLAGS=none, as GitLab Runner does.
func (s *Sources) cleanSubmodule(ctx context.Context, sub submodule) error {
	flags := s.cleanFlags
	if len(flags) == 0 {
		flags = []string{"-ffdx"}
	}
	return s.git(ctx, append([]string{"-C", sub.dir, "clean"}, flags...)...)
}

func (o submoduleOptions) heading() string {
	heading := "Updating/initializing submodules"
	if o.recursive {
		heading += " recursively"
	}
	if o.depth > 0 {
		heading += fmt.Sprintf(" with git depth set to %d", o.depth)
	}
	return heading + "..."
}

func (o submoduleOptions) update() []string {
	return o.command("update", slices.Concat([]string{"--init", "--force"}, o.cloneFlags())...)
}

// cloneFlags end with the job's own, so that those win.
func (o submoduleOptions) cloneFlags() []string {
	flags := depthFlag(o.depth)
	if o.depth > 0 && slices.Contains(o.flags, "--remote") {
		// A shallow clone would have only the default branch, which need not be the one tracked.
		flags = append(flags, "--no-single-branch")
	}
	return append(flags, o.flags...)
}

func (o submoduleOptions) command(name string, flags ...string) []string {
	command := []string{"submodule", name}
	if o.recursive {
		command = append(command, "--recursive")
	}
	return slices.Concat(command, flags, []string{"--"}, o.paths)
}
