package rules

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds the patterns that braces stand for, each of which is tried on each file.
const maxAlternatives = 1000

const globSyntax = `*?[]{}\`

// Glob finds the paths of a sorted list that match a pattern. It looks only
// at those that start as the pattern does.
func Glob(pattern string, sorted []string) (iter.Seq[string], error) {
	if alternatives(pattern) > maxAlternatives {
		return nil, fmt.Errorf("the braces of %.100q stand for more than %d patterns: write fewer", pattern, maxAlternatives)
	}
	prefix, suffix := pattern, pattern
	if first := strings.IndexAny(pattern, globSyntax); first >= 0 {
		// A slash beside ** may match nothing.
		prefix, suffix = pattern[:first], strings.TrimPrefix(pattern[strings.LastIndexAny(pattern, globSyntax)+1:], "/")
	}
	start, _ := slices.BinarySearch(sorted, prefix)
	valid := doublestar.ValidatePattern(pattern)
	return func(yield func(string) bool) {
		for _, path := range sorted[start:] {
			if !strings.HasPrefix(path, prefix) {
				return
			}
			if matches := path == pattern || valid && strings.HasSuffix(path, suffix) && doublestar.MatchUnvalidated(pattern, path); matches && !yield(path) {
				return
			}
		}
	}, nil
}

// alternatives counts the patterns that braces stand for, up to just over the limit.
func alternatives(pattern string) int {
	type group struct{ closed, open int }
	groups := []group{{0, 1}}
	for _, r := range pattern {
		switch last := len(groups) - 1; {
		case r == '{':
			groups = append(groups, group{0, 1})
		case r == ',' && last > 0:
			groups[last] = group{groups[last].closed + groups[last].open, 1}
		case r == '}' && last > 0:
			groups[last-1].open = min(groups[last-1].open*(groups[last].closed+groups[last].open), maxAlternatives+1)
			groups = groups[:last]
		}
	}
	return groups[0].open
}

// In GitLab's globs, ** crosses folders only when a slash follows it.
var starsWithoutSlash = regexp.MustCompile(`\*{2,}([^/*]|$)`)

func anyMatches(pattern string, foldersMatch bool, sorted []string) (bool, error) {
	pattern = starsWithoutSlash.ReplaceAllString(pattern, "*$1")
	if foldersMatch && strings.HasSuffix(pattern, "/") {
		pattern += "**/*"
	}
	matches, err := Glob(pattern, sorted)
	if err != nil {
		return false, err
	}
	for range matches {
		return true, nil
	}
	return false, nil
}
