package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// crafters write archives that our own writer never would, from specs like those of makeFiles.
var crafters = map[string]func(testing.TB, ...string) []byte{"zip": craftZip, "tar": craftTar}

func craftZip(t testing.TB, specs ...string) []byte {
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	for _, spec := range specs {
		name, content, isLink := strings.Cut(spec, " -> ")
		h := &zip.FileHeader{Name: name}
		h.SetMode(0o400)
		if isLink {
			h.SetMode(fs.ModeSymlink | 0o777)
		} else if !strings.HasSuffix(name, "/") {
			content = "new"
		}
		w, err := out.CreateHeader(h)
		require.NoError(t, err)
		_, err = w.Write([]byte(content))
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	return packed.Bytes()
}

// craftTar also knows "name => target" for a hard link.
func craftTar(t testing.TB, specs ...string) []byte {
	var packed bytes.Buffer
	squeezed, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<16))
	require.NoError(t, err)
	out := tar.NewWriter(squeezed)
	for _, spec := range specs {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: spec, Size: 3, Mode: 0o400}
		if name, target, ok := strings.Cut(spec, " -> "); ok {
			h = &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
		} else if name, target, ok := strings.Cut(spec, " => "); ok {
			h = &tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}
		} else if strings.HasSuffix(spec, "/") {
			h = &tar.Header{Typeflag: tar.TypeDir, Name: spec}
		}
		require.NoError(t, out.WriteHeader(h))
		_, err := out.Write([]byte("new")[:h.Size])
		require.NoError(t, err)
	}
	require.NoError(t, out.Close())
	require.NoError(t, squeezed.Close())
	return packed.Bytes()
}

// yard gives a project folder that has links to a folder beside it, and a check that nothing but the project changed.
func yard(t testing.TB) (project string, untouched func()) {
	top := makeFiles(t, "outside/file", "project/dir -> ../outside", "project/file -> ../outside/file")
	require.NoError(t, os.Symlink(top+"/outside", top+"/project/absolute"))
	for _, name := range []string{"/outside/file", "/outside"} {
		require.NoError(t, os.Chtimes(top+name, dosEpoch, dosEpoch))
	}
	around := func() map[string]node {
		nodes := survey(t, top)
		for name := range nodes {
			if name == "project" || strings.HasPrefix(name, "project/") {
				delete(nodes, name)
			}
		}
		return nodes
	}
	before := around()
	return top + "/project", func() { assert.Equal(t, before, around()) }
}

func TestNoEntryLeavesTheProject(t *testing.T) {
	for _, c := range []struct {
		name    string
		specs   []string
		refusal string
	}{
		{"parent", []string{"../outside/new"}, "points outside"},
		{"hidden parent", []string{"a/../../outside/file"}, "points outside"},
		{"absolute name", []string{"/proc/self/new"}, "points outside"},
		{"link by parent", []string{"../outside/new -> x"}, "points outside"},
		{"through the checkout's link", []string{"dir/new"}, "escapes"},
		{"through an absolute link", []string{"absolute/file"}, "escapes"},
		{"folder through a link", []string{"dir/new/"}, "escapes"},
		{"link through its own link", []string{"out -> ../outside", "out/new -> x"}, "escapes"},
		{"file through its own link", []string{"out -> ../outside", "out/new"}, ""},
		{"file over a link", []string{"file"}, ""},
		{"folder over a link", []string{"dir/", "dir/file"}, ""},
		{"folder that becomes a link", []string{"out/", "out -> ../outside"}, ""},
	} {
		for format, craft := range crafters {
			t.Run(format+"/"+c.name, func(t *testing.T) {
				project, untouched := yard(t)
				_, err := unpack(t, project, craft(t, c.specs...))
				if c.refusal == "" {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, c.refusal)
				}
				untouched()
			})
		}
	}
	t.Run("hard link", func(t *testing.T) {
		project, untouched := yard(t)
		_, err := unpack(t, project, craftTar(t, "hard => dir/file", "hard"))
		assert.ErrorContains(t, err, "escapes")
		untouched()
	})
}

func TestEntriesReplaceWhatIsThere(t *testing.T) {
	for format, craft := range crafters {
		dir := makeFiles(t, "old", "was-file", "was-folder/", "was-link -> old", "real/kept", "inner -> real", "full/kept")
		extraction, err := unpack(t, dir, craft(t, "was-file/", "was-folder", "was-link", "inner/added", "old -> x", "twice", "./twice", "full -> x"))
		require.NoError(t, err, format)
		assert.Equal(t, []string{"full: the symlink is not unpacked, because a folder with files has its name"}, extraction.Warnings)
		assert.Equal(t, map[string]string{
			"old": "Lx", "was-file": "d", "was-folder": "-new", "was-link": "-new", "twice": "-new", "inner": "Lreal",
			"real": "d", "real/kept": "-real/kept", "real/added": "-new", "full": "d", "full/kept": "-full/kept",
		}, describe(t, dir), format)
	}
}

func TestModesAreRestored(t *testing.T) {
	source := makeFiles(t, "locked/private", "locked/tool", "open/file", "implied/file", "read-only/")
	for name, mode := range map[string]fs.FileMode{
		"locked/private": 0o400, "locked/tool": fs.ModeSetuid | 0o750, "locked": 0o700, "open/file": 0o664, "open": 0o777, "read-only": 0o555,
	} {
		require.NoError(t, os.Chmod(filepath.Join(source, name), mode))
	}
	for _, format := range []Format{Zip, TarZstd} {
		selection, err := Select(t.Context(), source, Rules{Paths: []string{"locked", "open", "read-only", "implied/file"}})
		require.NoError(t, err)
		var packed bytes.Buffer
		require.NoError(t, Write(t.Context(), &packed, selection.Files, Options{Format: format}))
		target := t.TempDir()
		_, err = unpack(t, target, packed.Bytes())
		require.NoError(t, err)

		for name, mode := range map[string]fs.FileMode{
			"locked": fs.ModeDir | 0o700, "locked/private": 0o400, "locked/tool": 0o750, "open": fs.ModeDir | 0o777, "open/file": 0o664,
			"implied": fs.ModeDir | 0o755, "read-only": fs.ModeDir | 0o755,
		} {
			info, err := os.Stat(filepath.Join(target, name))
			require.NoError(t, err)
			assert.Equal(t, mode, info.Mode(), "%s in %s", name, format)
		}
	}
}

func TestAZipWithoutModesIsNotWritableByAll(t *testing.T) {
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	_, err := out.Create("file")
	require.NoError(t, errors.Join(err, out.Close()))
	dir := t.TempDir()
	_, err = unpack(t, dir, packed.Bytes())
	require.NoError(t, err)
	info, err := os.Stat(dir + "/file")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o644), info.Mode())
}

func describe(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	for name, n := range survey(t, dir) {
		found[name] = n.Kind.String()[:1] + n.Content
	}
	return found
}

func TestAFailedExtractionIsUndone(t *testing.T) {
	for format, craft := range crafters {
		dir := makeFiles(t, "old", "was-file", "was-folder/", "was-link -> old", "full/kept", "out -> ..")
		before := describe(t, dir)
		_, err := unpack(t, dir, craft(t, "was-file/", "was-file/a", "was-folder", "was-link", "old", "./old", "full/a/b/c", "empty/", "l -> x", "out/l -> x"))
		require.ErrorContains(t, err, "escapes", format)
		assert.NotErrorIs(t, err, ErrNotUndone)
		assert.Equal(t, before, describe(t, dir), format)
	}
}

func TestProtectedFilesAreNotReplaced(t *testing.T) {
	for format, craft := range crafters {
		dir := makeFiles(t, "file", "as-folder", "as-link", "other")
		packed := craft(t, "file", "as-folder/", "as-folder/a/b", "as-link -> x", "other", "added")
		extraction, err := Extract(t.Context(), dir, io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))),
			ExtractOptions{Protect: func(name string, exists bool) bool { return exists && name != "other" }})
		require.NoError(t, err, format)
		assert.Equal(t, Extraction{Files: 2, Skipped: []string{"as-folder", "as-folder/a/b", "as-link", "file"}}, extraction)
		assert.Equal(t, map[string]string{"file": "-file", "as-folder": "-as-folder", "as-link": "-as-link", "other": "-new", "added": "-new"}, describe(t, dir))
	}
}

func TestDamageIsNoticed(t *testing.T) {
	source := t.TempDir()
	create(t, source+"/file", node{Content: string(noise(4, 10_000))})
	for _, format := range []Format{Zip, TarZstd} {
		packed := pack(t, source, Options{Format: format})
		flipped := bytes.Clone(packed)
		flipped[5000] ^= 1
		for name, damaged := range map[string][]byte{"cut": packed[:5000], "flipped": flipped, "empty": nil, "a web page": []byte("<html>")} {
			target := t.TempDir()
			_, err := unpack(t, target, damaged)
			assert.Error(t, err, "%s %s", format, name)
			assert.Empty(t, survey(t, target), "%s %s", format, name)
		}
	}
}

func FuzzExtract(f *testing.F) {
	for _, craft := range crafters {
		f.Add(craft(f, "a/", "a/b", "l -> ../outside", "l/file", "dir/file"))
		f.Add(craft(f, "h => file", "../x"))
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		project, untouched := yard(t)
		_, _ = unpack(t, project, packed)
		if staged, err := Stage(t.Context(), project+"/area", section(packed), ExtractOptions{}); err == nil {
			_, _ = Place(project+"/area", staged, project, nil)
		}
		untouched()
	})
}

func TestALinkThatStaysInTheProjectIsFollowed(t *testing.T) {
	for format, craft := range crafters {
		dir := makeFiles(t, "v1/old", "v1/kept")
		require.NoError(t, errors.Join(os.Symlink(dir+"/v1", dir+"/latest"), os.Symlink("../"+filepath.Base(dir), dir+"/round")))
		before := describe(t, dir)
		specs := []string{"latest/", "latest/old", "latest/sub/", "latest/sub/a", "round/latest/deep/b", "latest/l -> old"}
		_, err := unpack(t, dir, craft(t, append(specs, "../fails -> x")...))
		require.Error(t, err)
		assert.Equal(t, before, describe(t, dir), format)

		_, err = unpack(t, dir, craft(t, specs...))
		require.NoError(t, err, format)
		maps.Copy(before, map[string]string{"v1/old": "-new", "v1/sub": "d", "v1/sub/a": "-new", "v1/deep": "d", "v1/deep/b": "-new", "v1/l": "Lold"})
		assert.Equal(t, before, describe(t, dir), format)
	}
}

func TestATarWhoseChecksumIsWrittenTwice(t *testing.T) {
	packed := craftTar(t, "file", "link -> file")
	packed = append(packed, packed[len(packed)-4:]...)
	dir := t.TempDir()
	_, err := unpack(t, dir, packed)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"file": "-new", "link": "Lfile"}, describe(t, dir))

	packed[len(packed)-5] ^= 1
	_, err = unpack(t, t.TempDir(), packed)
	assert.ErrorIs(t, err, zstd.ErrCRCMismatch)
}
