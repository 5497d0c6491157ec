package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

// Rules say which files of a project to take.
type Rules struct {
	// Paths are globs. A folder that matches brings all that it holds.
	Paths []string
	// Exclude are globs too. A folder that matches is left out with all that it holds.
	Exclude []string
	// Untracked adds what Git does not track, ignored or not.
	Untracked bool
}

// Selection is what the rules found.
type Selection struct {
	// Files are sorted by name, each once.
	Files []File
	// Notes and Warnings are lines for the job's log.
	Notes, Warnings []string
}

// Select applies rules to the folder dir, which is an absolute path. It follows
// a symlink only where a pattern spells it out as a folder, or ends in a slash.
func Select(ctx context.Context, dir string, rules Rules) (Selection, error) {
	s := selector{dir: filepath.Clean(dir), seen: map[string]bool{}}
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
	for _, pattern := range rules.Exclude {
		if err := s.exclude(pattern); err != nil {
			return Selection{}, err
		}
	}
	slices.SortFunc(s.Files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return s.Selection, nil
}

// Fingerprint changes whenever one of the files does, or the list of them.
func Fingerprint(files []File) []byte {
	sum := sha256.New()
	for _, f := range files {
		fmt.Fprintf(sum, "%q", f.Name)
		// A passing temporary file is enough to touch a folder's times.
		if !f.Mode.IsDir() {
			fmt.Fprintln(sum, uint32(f.Mode), f.Size, f.Modified.UnixNano(), f.changed)
		}
	}
	return sum.Sum(nil)
}

// Stat describes the file at a path, to be packed under a name.
func Stat(name, path string) (File, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return File{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	f := File{
		Name: name, Path: path, Mode: fs.FileMode(stat.Mode).Perm(), UID: stat.Uid, GID: stat.Gid,
		Modified: time.Unix(stat.Mtim.Unix()), changed: stat.Ctim.Nano(),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		f.Size = stat.Size
	case unix.S_IFDIR:
		f.Mode |= fs.ModeDir
	case unix.S_IFLNK:
		f.Mode |= fs.ModeSymlink
	default:
		f.Mode |= fs.ModeIrregular
	}
	return f, nil
}

const emptyPattern = "An empty path matches nothing: is a variable unset?"

type selector struct {
	Selection
	dir  string
	seen map[string]bool
}

func (s *selector) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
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
		s.warnf(emptyPattern)
		return nil
	case !inside:
		s.warnf("%s: ignored, because it is outside the project folder %s: move the files into it", pattern, s.dir)
		return nil
	}
	matches, _ := doublestar.Glob(os.DirFS(s.dir), glob, doublestar.WithNoFollow()) // Its one error is a bad pattern.
	if len(matches) == 0 {
		// Names such as pages/[id] look like globs, and are meant as they stand.
		if _, err := os.Lstat(path.Join(s.dir, glob)); err == nil {
			matches = []string{glob}
		}
	}
	switch {
	case len(matches) == 0 && !doublestar.ValidatePattern(glob):
		s.warnf("%s: ignored, because it is not a valid pattern: close each [ and {, or escape it with \\", pattern)
		return nil
	case len(matches) == 0:
		s.warnf("%s: no matching files. Paths are relative to the project folder %s", pattern, s.dir)
		return nil
	}
	before := len(s.Files)
	for _, name := range matches {
		add := s.addTree
		if strings.HasSuffix(pattern, "/") {
			add = s.addThroughLink
		}
		if err := add(ctx, path.Clean(name)); err != nil {
			return err
		}
	}
	s.Notes = append(s.Notes, fmt.Sprintf("%s: found %d matching files and directories", pattern, len(s.Files)-before))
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
	target, targetErr := filepath.EvalSymlinks(whole)
	folder, folderErr := Stat(name, target)
	top, topErr := filepath.EvalSymlinks(s.dir)
	if name == "." || errors.Join(linkErr, targetErr, folderErr, topErr) != nil || link.Mode.IsDir() || !folder.Mode.IsDir() {
		return s.addTree(ctx, name)
	}
	if _, inside := relative(top, target); !inside {
		s.warnf("%s: packed as a link, because it leads outside the project folder %s: move the files into it", name, s.dir)
		return s.addTree(ctx, name)
	}
	if s.seen[name] {
		s.Files[slices.IndexFunc(s.Files, func(f File) bool { return f.Name == name })] = folder
	} else {
		s.seen[name], s.Files = true, append(s.Files, folder)
	}
	return s.addChildren(ctx, name)
}

func (s *selector) addChildren(ctx context.Context, name string) error {
	children, err := os.ReadDir(path.Join(s.dir, name))
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := s.addTree(ctx, path.Join(name, child.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *selector) add(name string) (newFolder bool, err error) {
	if s.seen[name] {
		return false, nil
	}
	s.seen[name] = true
	if name == "." {
		return true, nil
	}
	whole := s.dir + "/" + name
	f, err := Stat(whole[len(s.dir)+1:], whole) // Name and path share their memory.
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case f.Mode&fs.ModeIrregular != 0:
		s.warnf("%s: left out, because archives hold no sockets, pipes or devices", name)
		return false, nil
	}
	s.Files = append(s.Files, f)
	return f.Mode.IsDir(), nil
}

func (s *selector) addUntracked(ctx context.Context) error {
	git := exec.CommandContext(ctx, "git", "-c", "safe.directory=*", "ls-files", "--others", "-z")
	git.Dir = s.dir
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
		if strings.HasSuffix(name, "/") && !s.seen[path.Clean(name)] {
			s.warnf("untracked: the content of %s is left out, because it is a Git repository: name it under paths", name)
		}
		if _, err := s.add(path.Clean(name)); err != nil {
			return err
		}
	}
	s.Notes = append(s.Notes, fmt.Sprintf("untracked: found %d files", len(s.Files)-before))
	return nil
}

// exclude fails on a pattern that cannot work, since the files that it was meant for may be secret.
func (s *selector) exclude(pattern string) error {
	glob, inside := relative(s.dir, pattern)
	valid := doublestar.ValidatePattern(glob)
	switch _, missing := os.Lstat(path.Join(s.dir, glob)); {
	case pattern == "":
		s.warnf(emptyPattern)
		return nil
	case !inside:
		return fmt.Errorf("the exclude %s is outside the project folder %s: write it relative to that, with no slash at its start", pattern, s.dir)
	case !valid && missing != nil:
		return fmt.Errorf("the exclude %s is not a valid pattern: close each [ and {, or escape it with \\", pattern)
	}
	matches := func(name string) bool { return name == glob || valid && doublestar.MatchUnvalidated(glob, name) }
	folders := map[string]bool{".": glob == "."}
	var excludedFolder func(string) bool
	excludedFolder = func(name string) bool {
		excluded, known := folders[name]
		if !known {
			excluded = matches(name) || excludedFolder(path.Dir(name))
			folders[name] = excluded
		}
		return excluded
	}
	before, onlyFolders := len(s.Files), strings.HasSuffix(pattern, "/")
	s.Files = slices.DeleteFunc(s.Files, func(f File) bool {
		return excludedFolder(path.Dir(f.Name)) || matches(f.Name) && (!onlyFolders || !f.Mode.IsRegular() || f.Name == glob)
	})
	s.Notes = append(s.Notes, fmt.Sprintf("%s: excluded %d files", pattern, before-len(s.Files)))
	return nil
}
