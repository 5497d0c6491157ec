//go:build linux

package git

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// parkedModules keeps .git/modules for the next job that wants submodules.
// A script that gets them itself must not find an earlier job's refs.
const parkedModules = "podrunner-modules"

func (s *Sources) modules() string { return filepath.Join(s.gitDir(), "modules") }

func (s *Sources) parkSubmodules(ctx context.Context) error {
	if err := s.emptySubmodules(ctx, ".", nil); err != nil || !exists(s.modules()) {
		return err
	}
	parked := filepath.Join(s.gitDir(), parkedModules)
	return errors.Join(filemodes.RemoveAll(parked), os.Rename(s.modules(), parked))
}

// emptySubmodules empties the folders of a repository's submodules, which git clean does not enter.
func (s *Sources) emptySubmodules(ctx context.Context, parent string, spared []string) error {
	dirs, err := s.gitlinks(ctx, parent)
	for _, dir := range dirs {
		if path := filepath.Join(s.dir, dir); isDir(path) && (!slices.Contains(spared, dir) || s.gitDirOf(dir) == "") {
			err = errors.Join(err, empty(path))
		}
	}
	return err
}

// reuseSubmodules clones them anew if those of an earlier job fail, as they do when one has moved.
func (s *Sources) reuseSubmodules(ctx context.Context) ([]submodule, error) {
	if parked := filepath.Join(s.gitDir(), parkedModules); isDir(parked) && !exists(s.modules()) {
		if err := os.Rename(parked, s.modules()); err != nil {
			return nil, err
		}
	}
	if earlier := moduleDirs(s.gitDir()); len(earlier) > 0 {
		all, err := s.refreshSubmodules(ctx, earlier)
		if why := faultOf(err); err == nil || ctx.Err() != nil || why != unknown && why != refusal {
			return all, err
		}
		s.Log.Warnf("Cloning the submodules afresh, because those of an earlier job cannot be used (%v).", err)
	}
	if err := errors.Join(s.emptySubmodules(ctx, ".", nil), filemodes.RemoveAll(s.modules())); err != nil {
		return nil, err
	}
	return s.cloneSubmodules(ctx)
}

// refreshSubmodules makes them equal to fresh ones. earlier are the git folders that were there before.
func (s *Sources) refreshSubmodules(ctx context.Context, earlier []string) ([]submodule, error) {
	o := s.submodules
	wanted, err := s.gitlinks(ctx, ".", o.paths...)
	if err != nil {
		return nil, err
	}
	if err := s.emptySubmodules(ctx, ".", wanted); err != nil {
		return nil, err
	}
	attributes := map[string]string{}
	for _, gitDir := range earlier {
		if attributes[gitDir], err = s.earlierAttributes(ctx, gitDir); err != nil {
			return nil, err
		}
	}
	// sync passes over inactive submodules, and tidy has made all of them so.
	sync := append([]string{"-c", "submodule.active=."}, o.command("sync", "--quiet")...)
	commands := [][]string{sync, o.update()}
	// It also reads nested URLs from the old commit, and passes over what is not checked out.
	if len(earlier) > len(wanted) || slices.ContainsFunc(wanted, func(dir string) bool { return s.gitDirOf(dir) == "" }) {
		commands = append(commands, sync)
	}
	if err := s.gitEach(ctx, commands...); err != nil {
		return nil, err
	}
	all, err := s.listSubmodules(ctx)
	for _, sub := range all {
		if err == nil && slices.Contains(earlier, sub.gitDir) {
			err = s.refreshRefs(ctx, sub)
		}
	}
	if err == nil && slices.Contains(o.flags, "--remote") {
		all, err = s.cloneSubmodules(ctx) // only now are the branches current
	}
	for _, sub := range all {
		if before, used := attributes[sub.gitDir]; err == nil && used {
			err = s.finishUsedTree(ctx, sub.dir, before, !s.byHook)
		}
	}
	if err != nil {
		return nil, err
	}
	return all, s.dropLeftovers(ctx, all)
}

// dropLeftovers cleans the job's submodules, and removes every other.
func (s *Sources) dropLeftovers(ctx context.Context, all []submodule) (err error) {
	var dirs, gitDirs []string
	for _, sub := range all {
		dirs, gitDirs = append(dirs, sub.dir), append(gitDirs, sub.gitDir)
	}
	for _, sub := range all {
		err = errors.Join(err, s.cleanSubmodule(ctx, sub), s.emptySubmodules(ctx, sub.dir, dirs))
	}
	for _, gitDir := range moduleDirs(s.gitDir()) {
		if !slices.Contains(gitDirs, gitDir) {
			err = errors.Join(err, filemodes.RemoveAll(gitDir))
		}
	}
	return err
}

// refreshRefs gives a submodule the branches, the tags and the history that a clone would have now.
func (s *Sources) refreshRefs(ctx context.Context, sub submodule) error {
	in := func(args ...string) []string { return append([]string{"-C", sub.dir}, args...) }
	head, err := s.ask(ctx, in("ls-remote", "--symref", "origin", "HEAD")...)
	if err != nil {
		return err
	}
	head, _, _ = strings.Cut(head, "\t")
	branch, hasDefault := strings.CutPrefix(head, "ref: refs/heads/")
	if !hasDefault {
		return errors.New(sub.dir + " has no default branch")
	}
	tracked := "refs/remotes/origin/" + branch

	depth, single := cloneShape(s.submodules.cloneFlags(), s.recommendsShallow(ctx, sub))
	refspec, flags := allBranches, append(depthFlag(depth), "--tags")
	var tips []string
	if single {
		refspec, flags, tips = "+refs/heads/"+branch+":"+tracked, depthFlag(depth), []string{tracked}
	}
	if depth == 0 && isShallow(sub.gitDir) {
		flags = append(flags, "--unshallow")
	}
	if err := s.setRefsAside(ctx, sub.dir); err != nil {
		return err
	}
	fetch := in("fetch", "--quiet", "--no-recurse-submodules")
	err = s.gitEach(ctx,
		in("config", "--replace-all", "remote.origin.fetch", refspec),
		slices.Concat(fetch, flags, []string{"origin"}),
		in("symbolic-ref", "refs/remotes/origin/HEAD", tracked),
		in("branch", "--quiet", "--track", "--", branch, tracked))
	if err != nil {
		return err
	}
	if err := s.dropEarlierRefs(ctx, sub.dir, tips); err != nil || depth == 0 {
		return err
	}
	// A commit that is older than the branches' history has its own, of the same depth.
	pinned, err := s.ask(ctx, in("rev-list", "--max-count=1", "HEAD", "--not", "--remotes")...)
	if pinned == "" {
		return err
	}
	return s.git(ctx, slices.Concat(fetch, depthFlag(depth), []string{"origin", strings.TrimSpace(pinned)})...)
}

// recommendsShallow reads `shallow = true` in .gitmodules, where that can matter.
func (s *Sources) recommendsShallow(ctx context.Context, sub submodule) bool {
	if s.submodules.depth > 0 {
		return false
	}
	name := strings.TrimPrefix(sub.gitDir, cmp.Or(s.gitDirOf(sub.parent), s.gitDir())+"/modules/")
	shallow, _ := s.ask(ctx, "-C", sub.parent, "config", "--file=.gitmodules", "--bool", "submodule."+name+".shallow") // it fails if unset
	return shallow == "true\n"
}

// cloneShape says what `git submodule update` clones with these flags: how deep, and whether only one branch.
func cloneShape(flags []string, recommendsShallow bool) (depth int, single bool) {
	if recommendsShallow && !slices.Contains(flags, "--no-recommend-shallow") {
		depth = 1
	}
	var branches string
	for i, flag := range flags {
		if number, found := strings.CutPrefix(flag, "--depth="); found {
			depth, _ = strconv.Atoi(number)
		} else if i > 0 && flags[i-1] == "--depth" {
			depth, _ = strconv.Atoi(flag)
		} else if strings.HasSuffix(flag, "-single-branch") {
			branches = flag
		}
	}
	return depth, branches == "--single-branch" || branches == "" && depth > 0
}

// moduleDirs lists the git folders of a repository's submodules, nested and parked ones too.
func moduleDirs(gitDir string) (dirs []string) {
	for _, name := range []string{"modules", parkedModules} {
		_ = filepath.WalkDir(filepath.Join(gitDir, name), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() || !isRepository(path) {
				return err
			}
			dirs = append(append(dirs, path), moduleDirs(path)...)
			return fs.SkipDir
		})
	}
	return dirs
}
