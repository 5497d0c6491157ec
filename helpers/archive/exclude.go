package archive

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// exclusion is one of Rules.Exclude.
type exclusion struct {
	pattern string
	// glob is relative to the project, and readings are the valid patterns that it may mean.
	glob     string
	readings []string
	// folders remembers which are excluded.
	folders map[string]bool
	count   int
}

// newExclusion fails on a pattern that cannot work, since the files that it was meant for may be secret.
func newExclusion(dir, pattern string) (*exclusion, error) {
	glob, inside := relative(dir, pattern)
	if !inside {
		return nil, fmt.Errorf("the exclude %s is outside the project folder %s: write it relative to that, with no slash at its start", pattern, dir)
	}
	if _, missing := os.Lstat(path.Join(dir, glob)); missing != nil && !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("the exclude %s is not a valid pattern: close each [ and {, or escape it with \\", pattern)
	}
	return &exclusion{pattern: pattern, glob: glob, readings: readings(glob), folders: map[string]bool{".": glob == "."}}, nil
}

func (e *exclusion) covers(name string, mode fs.FileMode) bool {
	onlyFolders := strings.HasSuffix(e.pattern, "/")
	return e.coversFolder(path.Dir(name)) || e.matches(name) && (!onlyFolders || !mode.IsRegular() || name == e.glob)
}

func (e *exclusion) coversFolder(name string) bool {
	excluded, known := e.folders[name]
	if !known {
		excluded = e.matches(name) || e.coversFolder(path.Dir(name))
		e.folders[name] = excluded
	}
	return excluded
}

func (e *exclusion) matches(name string) bool {
	return name == e.glob || slices.ContainsFunc(e.readings, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}
