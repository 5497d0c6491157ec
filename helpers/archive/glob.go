package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

// brackets also matches what a backslash escapes, so that this is left as it is.
var brackets = regexp.MustCompile(`(?s)\\.?|[][{}]`)

// plainBrackets escapes all that makes a pattern invalid, and leaves * and ? their meaning.
func plainBrackets(pattern string) string {
	return brackets.ReplaceAllStringFunc(pattern, func(found string) string {
		if len(found) > 1 {
			return found
		}
		return `\` + found
	})
}

// readings gives the valid patterns that a text may mean: names such as pages/[id] look like patterns.
func readings(text string) []string {
	plain := plainBrackets(text)
	if plain == text || !doublestar.ValidatePattern(text) {
		return []string{plain}
	}
	return []string{text, plain}
}

// glob visits the matches of the first reading that has any, some more than once. With none, the pattern is tried as a name.
func (s *selector) glob(ctx context.Context, pattern string, visit func(name string) error) (found bool, err error) {
	search := func(reading string, options ...doublestar.GlobOption) {
		if found || err != nil {
			return
		}
		base, _ := doublestar.SplitPattern(reading)
		err = doublestar.GlobWalk(globFS{ctx, s, base}, reading, func(name string, _ fs.DirEntry) error {
			found = true
			return visit(path.Clean(name))
		}, append(options, doublestar.WithFailOnIOErrors())...)
	}
	for _, reading := range readings(pattern) {
		search(reading, doublestar.WithNoFollow())
		// Links come second, or a file would be found under each of its names. Under ** they could form a loop.
		if !strings.Contains(reading, "**") {
			search(reading)
		}
	}
	if found || err != nil {
		return found, cmp.Or(context.Cause(ctx), err)
	}
	if _, err := os.Lstat(path.Join(s.dir, pattern)); err == nil {
		return true, visit(pattern)
	}
	return false, nil
}

// globFS is the project folder as a pattern sees it. Unlike os.DirFS it takes names that are not UTF-8, and ends with its context.
type globFS struct {
	ctx context.Context
	*selector
	// base is the folder that the pattern spells out.
	base string
}

func (globFS) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

func (g globFS) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(path.Join(g.dir, name))
	return info, g.judge(name, err)
}

func (g globFS) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path.Join(g.dir, name))
	return entries, g.judge(name, err)
}

// judge fails on a folder that was asked for and cannot be read, but not on one that a wildcard came across.
func (g globFS) judge(name string, err error) error {
	switch {
	case g.ctx.Err() != nil:
		return context.Cause(g.ctx)
	case err == nil:
		return nil
	case isMissing(err), errors.Is(err, unix.ENAMETOOLONG):
	case !errors.Is(err, fs.ErrPermission), name == g.base, g.isClosed(g.base):
		return unreadable(err)
	default:
		g.warnf("%s: not searched, because the helper's user may not read it", strings.TrimSuffix(name, "/"))
	}
	return fs.ErrNotExist
}

func (g globFS) isClosed(folder string) bool {
	_, err := os.Stat(g.dir + "/" + folder + "/.")
	return errors.Is(err, fs.ErrPermission)
}
