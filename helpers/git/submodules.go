//go:build linux

package git

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

func (s *Sources) updateSubmodules(ctx context.Context, used bool) error {
	o := s.submodules
	if !o.wanted {
		s.Log.Noticef("Skipping Git submodules setup")
		if used && len(s.cleanFlags) > 0 && isDir(filepath.Join(s.gitDir(), "modules")) {
			// An earlier job's would stay at that job's commits.
			return s.git(ctx, "submodule", "--quiet", "deinit", "--all", "--force")
		}
		return nil
	}
	s.Log.Noticef("Updating submodules...")
	paths := append([]string{"--"}, o.paths...)
	update := slices.Concat(o.command("update"), []string{"--init", "--force"}, depthFlag(o.depth))
	if o.depth > 0 && slices.Contains(o.flags, "--remote") {
		// A shallow clone would have only the default branch, which need not be the one tracked.
		update = append(update, "--no-single-branch")
	}
	commands := [][]string{slices.Concat(update, o.flags, paths)}
	if used {
		// sync passes over inactive submodules, and tidy has made all of them so.
		sync := slices.Concat([]string{"-c", "submodule.active=."}, o.command("sync"), paths)
		commands = [][]string{sync, commands[0], s.cleanSubmodules()}
	}
	if o.forceHTTPS {
		// Scripts do not get the rewrite, so store its result for them.
		commands = append(commands, o.forEach(`git config remote.origin.url "$(git remote get-url origin)"`))
	}
	if err := s.gitEach(ctx, commands...); err != nil {
		return err
	}

	dirs, err := s.ask(ctx, o.forEach(`printf '%s\0' "$displaypath"`)...)
	if err != nil {
		return err
	}
	for dir := range strings.FieldsFuncSeq(dirs, func(r rune) bool { return r == 0 }) {
		if err := s.pullLFS(ctx, dir); err != nil {
			return err
		}
	}
	return nil
}

// cleanSubmodules cleans even under GIT_CLEAN_FLAGS=none, as GitLab Runner does.
func (s *Sources) cleanSubmodules() []string {
	if len(s.cleanFlags) == 0 {
		return s.submodules.forEach("git", "clean", "-ffdx")
	}
	return s.submodules.forEach(append([]string{"git", "clean"}, s.cleanFlags...)...)
}

// forEach takes a line for the shell, or the words of a command.
func (o submoduleOptions) forEach(command ...string) []string {
	return slices.Concat(o.command("foreach"), []string{"--quiet"}, command)
}

func (o submoduleOptions) command(name string) []string {
	if o.recursive {
		return []string{"submodule", name, "--recursive"}
	}
	return []string{"submodule", name}
}
