package archive

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func names(files []*File) string {
	var list []string
	for _, f := range files {
		list = append(list, f.Name)
	}
	return strings.Join(list, " ")
}

func TestSelect(t *testing.T) {
	dir := makeFiles(t, "out/a.o", "out/.hidden", "out/sub/b.o", "out/sub/c", "top.o", "app/[id]/page", "link -> out", "loop/up -> ..", "broken -> nowhere", "run/", "away -> ..", "[open/a.x", "caf\xe9/\xff.x", "self -> self")
	require.NoError(t, unix.Mkfifo(dir+"/run/pipe", 0o600))
	const out = "out out/.hidden out/a.o out/sub out/sub/b.o out/sub/c"
	for _, c := range []struct{ paths, exclude, want, warning string }{
		{paths: "out", want: out},
		{paths: "./out/ out/sub out/**", want: out},
		{paths: dir + "/out/sub/c out/../top.o", want: "out/sub/c top.o"},
		{paths: "*.o", want: "top.o"},
		{paths: "**/*.o", want: "out/a.o out/sub/b.o top.o"},
		{paths: "out/* ", want: strings.TrimPrefix(out, "out ")},
		{paths: "{top,out/a}.?", want: "out/a.o top.o"},
		{paths: "app/[id]", want: "app/[id] app/[id]/page"},
		{paths: "link broken loop", want: "broken link loop loop/up"},
		{paths: "link/a.o link/sub/*.o", want: "link/a.o link/sub/b.o"},
		{paths: "out", exclude: "out/**/*.o", want: "out out/.hidden out/sub out/sub/c"},
		{paths: "out", exclude: "./out/sub/**", want: "out out/.hidden out/a.o"},
		{paths: "out/sub/c top.o", exclude: dir + "/out", want: "top.o"},
		{paths: "out", exclude: "out/sub/", want: "out out/.hidden out/a.o"},
		{paths: "out", exclude: "**/sub", want: "out out/.hidden out/a.o"},
		{paths: "out", exclude: "out/*/", want: "out out/.hidden out/a.o"},
		{paths: "app", exclude: "app/[id]", want: "app"},
		{paths: "link/", want: strings.ReplaceAll(out, "out", "link")},
		{paths: "link link/", exclude: "link/sub", want: "link link/.hidden link/a.o"},
		{paths: "link/ out/", exclude: "out/sub/", want: "link link/.hidden link/a.o out out/.hidden out/a.o"},
		{paths: "link/a.o", exclude: "out", want: "link/a.o"},
		{paths: "link/ top.o", exclude: "out", want: "top.o"},
		{paths: "link", exclude: "out", want: "link"},
		{paths: "broken/ loop/", want: "broken loop loop/up"},
		{paths: "away/", want: "away", warning: "leads outside the project folder"},
		{paths: "run", want: "run", warning: "run/pipe: left out"},
		{paths: "missing top.o", want: "top.o", warning: "missing: no matching files"},
		{paths: "../*", warning: "outside the project folder"},
		{paths: "/etc/passwd", warning: "outside the project folder"},
		{paths: "out/[", warning: "not a valid pattern"},
		{paths: "[open/*.x app/[id]/p*", want: "[open/a.x app/[id]/page"},
		{paths: "app", exclude: "app/[id]/*", want: "app app/[id]"},
		{paths: "**/*.x", want: "[open/a.x caf\xe9/\xff.x"},
		{paths: "caf\xe9/* self", want: "caf\xe9/\xff.x self"},
		{paths: "li*/a.o", want: "link/a.o"},
		{paths: "*/a.o", want: "out/a.o"},
		{paths: "top.o/*", warning: "no matching files"},
		{paths: "self/*", warning: "no matching files"},
	} {
		t.Run(c.paths+" without "+c.exclude, func(t *testing.T) {
			selection, err := Select(t.Context(), dir, Rules{Paths: strings.Fields(c.paths), Exclude: strings.Fields(c.exclude)})
			require.NoError(t, err)
			assert.Equal(t, c.want, names(selection.Files))
			if c.warning == "" {
				assert.Empty(t, selection.Warnings)
			} else if assert.Len(t, selection.Warnings, 1) {
				assert.Contains(t, selection.Warnings[0], c.warning)
			}
		})
	}
}

func TestAnExcludeThatCannotWorkFails(t *testing.T) {
	for exclude, want := range map[string]string{"keys/{": "not a valid pattern", "/keys": "outside the project folder"} {
		_, err := Select(t.Context(), makeFiles(t, "keys/a"), Rules{Paths: []string{"."}, Exclude: []string{exclude}})
		assert.ErrorContains(t, err, want)
	}
}

func TestAnEmptyPathIsNotTheWholeProject(t *testing.T) {
	selection, err := Select(t.Context(), makeFiles(t, "file"), Rules{Paths: []string{""}})
	require.NoError(t, err)
	assert.Equal(t, Selection{Warnings: []string{"An empty path matches nothing: is a variable unset?"}}, selection)
}

func TestSelectUntracked(t *testing.T) {
	dir := makeFiles(t, "tracked", "new/é file", "ignored", "skip.o", "nested/file")
	require.NoError(t, os.WriteFile(dir+"/.gitignore", []byte("ignored\n"), 0o600))
	rules := Rules{Untracked: true, Exclude: []string{"*.o"}}
	t.Setenv("GIT_CEILING_DIRECTORIES", dir+"/..")

	selection, err := Select(t.Context(), dir, rules)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(selection.Warnings, "\n"), "no Git repository")

	run(t, dir, "git", "init", "-q")
	run(t, dir, "git", "init", "-q", "nested")
	run(t, dir, "git", "add", "tracked", ".gitignore")
	selection, err = Select(t.Context(), dir, rules)
	require.NoError(t, err)
	assert.Equal(t, "ignored nested new/é file", names(selection.Files))
	assert.Contains(t, strings.Join(selection.Warnings, "\n"), "the content of nested/ is left out")

	require.NoError(t, os.WriteFile(dir+"/.git/index", []byte("damaged"), 0o600))
	_, err = Select(t.Context(), dir, rules)
	assert.ErrorContains(t, err, "git cannot list the untracked files")
}

func TestFingerprint(t *testing.T) {
	dir := makeFiles(t, "a/file", "a/other")
	fingerprint := func() []byte { return Fingerprint(everything(t, dir)) }
	first := fingerprint()

	create(t, dir+"/a/lock", node{})
	assert.NotEqual(t, first, fingerprint())
	require.NoError(t, os.Remove(dir+"/a/lock"))
	assert.Equal(t, first, fingerprint())

	files := everything(t, dir)
	files[1].changed++
	assert.NotEqual(t, first, Fingerprint(files), "a tool may rewrite a file and set its time back")
	require.NoError(t, os.Remove(dir+"/a/other"))
	assert.NotEqual(t, first, fingerprint())
}

func TestNothingPrivateIsPackedThroughALink(t *testing.T) {
	top := makeFiles(t, "own/plan", "shared/app", "project/own -> ../own", "project/up -> ..", "project/report -> ../own/plan", "project/swapped/plan")
	choose := func(paths ...string) Selection {
		selection, err := Select(t.Context(), top+"/project", Rules{Paths: paths, Private: []string{top + "/own"}})
		require.NoError(t, err)
		return selection
	}
	selection := choose("own/plan", "own/*", "own/**", "up/own", "up/*/plan", "up/shared/app")
	assert.Equal(t, "own up/shared/app", names(selection.Files))
	assert.Contains(t, selection.Warnings[0], "own/plan: left out, because a link leads to the helper's own files")

	if runtime.GOOS != "linux" {
		t.Skip("only Linux says which file was opened")
	}
	for _, format := range []Format{Gzip, Raw} {
		assert.ErrorContains(t, Write(t.Context(), io.Discard, choose("report").Files, Options{Format: format}), "helper's own files", format)
	}
	chosen := choose("swapped/plan").Files
	require.NoError(t, errors.Join(os.RemoveAll(top+"/project/swapped"), os.Symlink("../own", top+"/project/swapped")))
	for _, format := range []Format{Zip, TarZstd} {
		assert.ErrorContains(t, Write(t.Context(), io.Discard, chosen, Options{Format: format}), "helper's own files", format)
	}
}

// countdown is a context that ends once it has been asked that many times.
type countdown struct {
	context.Context
	cancel context.CancelCauseFunc
	left   *int
}

func (c countdown) Err() error {
	if *c.left--; *c.left == 0 {
		c.cancel(os.ErrDeadlineExceeded)
	}
	return c.Context.Err()
}

func TestASlowPatternEndsWithItsContext(t *testing.T) {
	dir := makeFiles(t, strings.Repeat("d/", 40))
	for _, pattern := range []string{strings.Repeat("**/*/", 12) + "*.xml", strings.Repeat("{a,b}", 50)} {
		ctx, cancel := context.WithCancelCause(t.Context())
		_, err := Select(countdown{ctx, cancel, new(100)}, dir, Rules{Paths: []string{pattern}})
		assert.ErrorIs(t, err, os.ErrDeadlineExceeded, pattern)
	}
}

func FuzzPlainBrackets(f *testing.F) {
	f.Add(`a/[b{\[*\`)
	f.Fuzz(func(t *testing.T, pattern string) { assert.True(t, doublestar.ValidatePattern(plainBrackets(pattern))) })
}
