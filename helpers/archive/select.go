package archive

import (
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
	// Exclude are globs too, but leave out only what they match themselves.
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
// a symlink only where a pattern spells it out as a folder.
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
		s.exclude(pattern)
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

type selector struct {
	Selection
	dir  string
	seen map[string]bool
}

func (s *selector) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// relative gives a pattern relative to the project, and warns of one that points outside it.
func (s *selector) relative(pattern string) (string, bool) {
	if pattern == "" {
		s.warnf("An empty path matches nothing: is a variable unset?")
		return "", false
	}
	whole := pattern
	if !path.IsAbs(whole) {
		whole = path.Join(s.dir, whole)
	}
	name, err := filepath.Rel(s.dir, whole)
	if err != nil || !filepath.IsLocal(name) {
		s.warnf("%s: ignored, because it is outside the project folder %s: move the files into it", pattern, s.dir)
		return "", false
	}
	return name, true
}

func (s *selector) addPattern(ctx context.Context, pattern string) error {
	glob, ok := s.relative(pattern)
	if !ok {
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
		if err := s.addTree(ctx, path.Clean(name)); err != nil {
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
		s.warnf("untracked: ignored, because Git cannot list the files (%v): %s", err, strings.TrimSpace(complaint.String()))
		return context.Cause(ctx)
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

func (s *selector) exclude(pattern string) {
	glob, ok := s.relative(pattern)
	if !ok {
		return
	}
	if !doublestar.ValidatePattern(glob) {
		s.warnf("%s: excludes nothing, because it is not a valid pattern: close each [ and {, or escape it with \\", pattern)
		return
	}
	before := len(s.Files)
	s.Files = slices.DeleteFunc(s.Files, func(f File) bool { return f.Name == glob || doublestar.MatchUnvalidated(glob, f.Name) })
	s.Notes = append(s.Notes, fmt.Sprintf("%s: excluded %d files", pattern, before-len(s.Files)))
}
