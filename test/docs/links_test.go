// Package docs tests that the manual's links lead somewhere.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	pageName    = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func TestEveryLinkResolves(t *testing.T) {
	checked, broken := brokenLinks(t, os.DirFS("../.."))
	assert.Empty(t, broken)
	assert.Greater(t, checked, 100)
}

func TestBrokenLinksAreFound(t *testing.T) {
	_, broken := brokenLinks(t, fstest.MapFS{
		"README.md":   {Data: []byte("[a](docs/a.md#the-jobs-pod_spec) [b](docs/b.md) [c](docs/a.md#comment) `[d](code)` [e](https://example.com)")},
		"docs/a.md":   {Data: []byte("# The job's `pod_spec`\n```sh\n# comment\n```\n[up](../README.md) [here](#absent)")},
		"alerts.yaml": {Data: []byte("Read docs/a.md#the-jobs-pod_spec, or docs/c.md.")},
	})
	assert.Equal(t, []string{"README.md: docs/b.md", "README.md: docs/a.md#comment", "alerts.yaml: docs/c.md", "docs/a.md: docs/a.md#absent"}, broken)
}

// brokenLinks follows the links of each page, and each page's path that code, a chart or a rule names.
func brokenLinks(t *testing.T, root fs.FS) (checked int, broken []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".cache", ".git", ".podrunner", "bin", "dist", "embedded", "testdata"}, entry.Name()):
			return fs.SkipDir
		// Tests make up paths, and one that reads a page fails by itself.
		case !entry.Type().IsRegular() || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		for _, target := range targets(name, string(text)) {
			checked++
			if !resolves(root, target) {
				broken = append(broken, fmt.Sprintf("%s: %s", name, target))
			}
		}
		return err
	}))
	return checked, broken
}

// targets returns what a file refers to, as paths from the repository's root.
func targets(name, text string) (found []string) {
	if path.Ext(name) != ".md" {
		return pageName.FindAllString(text, -1)
	}
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			found = append(found, name+target)
		case !strings.Contains(target, "://"):
			found = append(found, path.Join(path.Dir(name), target))
		}
	}
	return found
}

func resolves(root fs.FS, target string) bool {
	name, anchor, hasAnchor := strings.Cut(target, "#")
	if !hasAnchor {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	text, err := fs.ReadFile(root, name)
	headings := heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1)
	return err == nil && slices.ContainsFunc(headings, func(match []string) bool {
		return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	})
}
