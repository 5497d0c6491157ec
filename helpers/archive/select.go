package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/helpers/internal/gitindex"
)

// Rules say which files of a project to take.
type Rules struct {
	// Paths are globs. A folder that matches brings all that it holds.
	Paths []string
	// Exclude are globs too. A folder that matches is left out with all that it holds.
	Exclude []string
	// Untracked adds what Git does not track, ignored or not.
	Untracked bool
	// Private are folders outside the project of which nothing is taken, whatever link leads there.
	Private []string
}

// Selection is what the rules found.
type Selection struct {
	// Files are sorted by name, each once.
	Files []*File
	// Notes and Warnings are lines for the job's log.
	Notes, Warnings []string
}

// Select applies rules to the folder dir, which is an absolute path. It follows
// a symlink only where a pattern goes through it, or ends in a slash.
func Select(ctx context.Context, dir string, rules Rules) (Selection, error) {
	s := selector{dir: filepath.Clean(dir), seen: map[string]*File{}, warned: map[string]bool{}}
	s.private = &privateFolders{project: resolved(s.dir)}
	for _, folder := range rules.Private {
		s.private.folders = append(s.private.folders, resolved(folder))
	}
	for _, pattern := range rules.Exclude {
		if pattern == "" {
			continue
		}
		e, err := newExclusion(s.dir, pattern)
		if err != nil {
			return Selection{}, err
		}
		s.exclusions = append(s.exclusions, e)
	}
	for _, pattern := range rules.Paths {
		if err := s.addPattern(ctx, pattern); err != nil {
			return Selection{}, err
		}
	}
	if rules.Untracked {
		if err := s.addUntracked(ctx); err != nil {
			return Selection{}, err
		}
	}
	for _, e := range s.exclusions {
		s.Notes = append(s.Notes, fmt.Sprintf("%s: excluded %d files and directories", e.pattern, e.count))
	}
	slices.SortFunc(s.Files, func(a, b *File) int { return strings.Compare(a.Name, b.Name) })
	return s.Selection, nil
}

type selector struct {
	Selection
	dir        string
	private    *privateFolders
	exclusions []*exclusion
	// seen holds nil for what is left out.
	seen   map[string]*File
	warned map[string]bool
	// lastFolder is that of the last file added, and lastResolved the same without links.
	lastFolder, lastResolved string
	// followsSlash means that the files being added are behind a link that a slash has followed.
	followsSlash bool
}

func (s *selector) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !s.warned[warning] {
		s.warned[warning], s.Warnings = true, append(s.Warnings, warning)
	}
}

// resolved gives a path without its links, or as it is if it leads nowhere.
func resolved(path string) string {
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path)
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: make it readable for the helper's user, or narrow the paths", err)
	}
	return err
}

// relative gives a path relative to dir, and reports whether it lies inside.
func relative(dir, pattern string) (string, bool) {
	if !path.IsAbs(pattern) {
		pattern = path.Join(dir, pattern)
	}
	name, err := filepath.Rel(dir, pattern)
	return name, err == nil && filepath.IsLocal(name)
}

func (s *selector) addPattern(ctx context.Context, pattern string) error {
	glob, inside := relative(s.dir, pattern)
	switch {
	case pattern == "":
		s.warnf("An empty path matches nothing: is a variable unset?")
		return nil
	case !inside:
		s.warnf("%s: ignored, because it is outside the project folder %s: move the files into it", pattern, s.dir)
		return nil
	}
	add, before := s.addTree, len(s.Files)
	if strings.HasSuffix(pattern, "/") {
		add = s.addThroughLink
	}
	switch found, err := s.glob(ctx, glob, func(name string) error { return add(ctx, name) }); {
	case err != nil:
		return err
	case found:
		s.Notes = append(s.Notes, fmt.Sprintf("%s: found %d matching files and directories", pattern, len(s.Files)-before))
	case !doublestar.ValidatePattern(glob):
		s.warnf("%s: no matching files. It is not a valid pattern, so its brackets stand for themselves: close each [ and {", pattern)
	default:
		s.warnf("%s: no matching files. Paths are relative to the project folder %s", pattern, s.dir)
	}
	return nil
}

func (s *selector) addTree(ctx context.Context, name string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if newFolder, err := s.add(name); err != nil || !newFolder {
		return err
	}
	return s.addChildren(ctx, name)
}

// addThroughLink is addTree, but takes a link to a folder of the project for that folder.
func (s *selector) addThroughLink(ctx context.Context, name string) error {
	whole := path.Join(s.dir, name)
	link, linkErr := Stat(name, whole)
	target := resolved(whole)
	folder, folderErr := Stat(name, target)
	if name == "." || linkErr != nil || folderErr != nil || link.Mode.IsDir() || !folder.Mode.IsDir() {
		return s.addTree(ctx, name)
	}
	if _, inside := relative(s.private.project, target); !inside {
		s.warnf("%s: packed as a link, because it leads outside the project folder %s: move the files into it", name, s.dir)
		return s.addTree(ctx, name)
	}
	s.followsSlash = true
	defer func() { s.followsSlash = false }()
	if s.isExcluded(folder, target) {
		return nil
	}
	if taken := s.seen[name]; taken != nil {
		*taken = *folder
	} else {
		s.seen[name], s.Files = folder, append(s.Files, folder)
	}
	return s.addChildren(ctx, name)
}

func (s *selector) addChildren(ctx context.Context, name string) error {
	children, err := os.ReadDir(path.Join(s.dir, name))
	if err != nil && !isMissing(err) {
		return unreadable(err)
	}
	for _, child := range children {
		if err := s.addTree(ctx, path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) add(name string) (newFolder bool, err error) {
	if _, seen := s.seen[name]; seen {
		return false, nil
	}
	whole := s.dir + "/" + name
	name = whole[len(s.dir)+1:] // Name and path share their memory.
	s.seen[name] = nil
	if name == "." {
		return true, nil
	}
	f, err := Stat(name, whole)
	switch direct := s.withoutLinks(whole); {
	case isMissing(err):
		return false, nil
	case err != nil:
		return false, unreadable(err)
	case s.isExcluded(f, direct):
		return false, nil
	case s.private.hold(direct):
		s.warnf("%s: left out, because %s", name, leadsToPrivate)
		return false, nil
	case f.Mode&fs.ModeIrregular != 0:
		s.warnf("%s: left out, because archives hold no sockets, pipes or devices", name)
		return false, nil
	}
	f.private = s.private
	s.seen[name], s.Files = f, append(s.Files, f)
	return f.Mode.IsDir(), nil
}

// withoutLinks resolves the folders of a path, and not its last part.
func (s *selector) withoutLinks(whole string) string {
	folder, base := path.Split(whole)
	if folder != s.lastFolder {
		s.lastFolder, s.lastResolved = folder, resolved(folder)
	}
	return path.Join(s.lastResolved, base)
}

func (s *selector) addUntracked(ctx context.Context) error {
	git := gitindex.List(ctx, s.dir, "--others")
	var complaint strings.Builder
	git.Stderr = &complaint
	listing, err := git.Output()
	if err != nil {
		if _, missing := os.Lstat(path.Join(s.dir, ".git")); missing != nil {
			s.warnf("untracked: ignored, because the project folder is no Git repository")
			return context.Cause(ctx)
		}
		return cmp.Or(context.Cause(ctx), fmt.Errorf("git cannot list the untracked files (%w): %s; mend the repository, or name the files under paths",
			err, strings.TrimSpace(complaint.String())))
	}
	before := len(s.Files)
	for name := range strings.FieldsFuncSeq(string(listing), func(r rune) bool { return r == 0 }) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if strings.HasSuffix(name, "/") && s.seen[path.Clean(name)] == nil {
			s.warnf("untracked: the content of %s is left out, because it is a Git repository: name it under paths", name)
		}
		if _, err := s.add(path.Clean(name)); err != nil {
			return err
		}
	}
	s.Notes = append(s.Notes, fmt.Sprintf("untracked: found %d files", len(s.Files)-before))
	return nil
}

// isExcluded counts the file under the first exclusion that covers its name. A slash takes files that
// the job has not named, so for those the path without links counts too.
func (s *selector) isExcluded(f *File, direct string) bool {
	other, inside := strings.CutPrefix(direct, s.private.project+"/")
	i := slices.IndexFunc(s.exclusions, func(e *exclusion) bool {
		return e.covers(f.Name, f.Mode) || s.followsSlash && inside && e.covers(other, f.Mode)
	})
	if i >= 0 {
		s.exclusions[i].count++
	}
	return i >= 0
}
