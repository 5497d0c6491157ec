package archive

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/test/programs"
)

func TestAnyTreeSurvivesARoundTrip(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
		require.NoError(t, flag.Set("rapid.checks", "40"))
	}
	segment := rapid.SampledFrom([]string{"a", "b", "a b", "é日本", "-x", "*[", `b\c`, "new\nline", "\xff\xfe", ".git", "..a", strings.Repeat("n", 200)})
	size := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(0, 5000), rapid.IntRange(0, 5000))
	text, random := prose(1, 5000), noise(1, 5000)
	rapid.Check(t, func(r *rapid.T) {
		source := t.TempDir()
		for i := range rapid.IntRange(0, 8).Draw(r, "count") {
			// Only the last segment has a suffix, so no file stands where a folder must.
			name := filepath.Join(rapid.SliceOfN(segment, 1, 3).Draw(r, "path")...) + string(rune('0'+i))
			n := node{Modified: rapid.Int64Range(1, 1<<32-1).Draw(r, "time"), Executable: rapid.Bool().Draw(r, "executable")}
			switch n.Kind = rapid.SampledFrom([]fs.FileMode{0, 0, fs.ModeDir, fs.ModeSymlink}).Draw(r, "kind"); n.Kind {
			case fs.ModeSymlink:
				n.Content = rapid.SampledFrom([]string{"a", "../..", "/etc/passwd", "é\n"}).Draw(r, "target")
			case 0:
				n.Content = string([][]byte{text, random}[rapid.IntRange(0, 1).Draw(r, "noise")][:size.Draw(r, "size")])
			}
			create(r, filepath.Join(source, name), n)
		}
		options := Options{
			Format:  rapid.SampledFrom([]Format{Zip, Zip, ZipZstd, TarZstd}).Draw(r, "format"),
			Level:   Level(rapid.IntRange(int(Fastest), int(Slow)).Draw(r, "level")),
			Workers: rapid.IntRange(0, 3).Draw(r, "workers"),
		}
		target := t.TempDir()
		_, err := unpack(t, target, pack(t, source, options))
		require.NoError(r, err)
		require.True(r, assert.ObjectsAreEqual(survey(r, source), survey(r, target)), "the trees differ")
	})
}

func TestFilesAtTheEdgesOfABatchSurviveARoundTrip(t *testing.T) {
	source := t.TempDir()
	content := string(prose(1, batchBytes/4)) + string(noise(1, 2*batchBytes))
	for i, size := range []int{batchBytes - 1, 1, batchBytes, 0, batchBytes + 1, 2 * batchBytes, 1} {
		create(t, filepath.Join(source, strconv.Itoa(i)), node{Content: content[:size], Modified: 1_600_000_000})
	}
	want := survey(t, source)
	for workers, format := range []Format{TarZstd, ZipZstd, Zip} {
		target := t.TempDir()
		_, err := unpack(t, target, pack(t, source, Options{Format: format, Level: Fast, Workers: workers}))
		require.NoError(t, err)
		assert.True(t, assert.ObjectsAreEqual(want, survey(t, target)), format)
	}
}

// sample has a file of every kind, and one that takes several batches.
func sample(t *testing.T) string {
	dir := makeFiles(t, "a/empty/", "a/text", "é b", "link -> a/text")
	create(t, dir+"/a/run", node{Content: "#!/bin/sh\n", Executable: true, Modified: 1_600_000_001})
	create(t, dir+"/nothing", node{})
	create(t, dir+"/large", node{Content: string(prose(2, batchBytes+500)) + string(noise(2, batchBytes))})
	return dir
}

// withoutLinkTimes allows for Info-ZIP's unzip, which does not set them, and so touches their folder.
func withoutLinkTimes(nodes map[string]node) map[string]node {
	for name, n := range nodes {
		if n.Kind == fs.ModeSymlink {
			n.Modified = 0
			nodes[name] = n
		}
	}
	return nodes
}

func run(t testing.TB, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C.UTF-8")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestUnzipReadsOurZip(t *testing.T) {
	source := sample(t)
	for _, level := range []Level{Fastest, Default, Slowest} {
		file, target := filepath.Join(t.TempDir(), "a.zip"), t.TempDir()
		require.NoError(t, os.WriteFile(file, pack(t, source, Options{Format: Zip, Level: level}), 0o600))
		run(t, target, programs.Unzip.Path(t), "-q", file)
		assert.True(t, assert.ObjectsAreEqual(withoutLinkTimes(survey(t, source)), withoutLinkTimes(survey(t, target))), "level %d", level)
	}
}

func TestTarReadsOurTar(t *testing.T) {
	source, file, target := sample(t), filepath.Join(t.TempDir(), "a.tar.zst"), t.TempDir()
	require.NoError(t, os.WriteFile(file, pack(t, source, Options{Format: TarZstd}), 0o600))
	run(t, target, "tar", "-I", programs.Zstd.Path(t), "-xf", file)
	assert.True(t, assert.ObjectsAreEqual(survey(t, source), survey(t, target)))
}

func TestWeReadWhatZipAndTarWrite(t *testing.T) {
	source, out := sample(t), t.TempDir()
	require.NoError(t, os.Link(source+"/a/text", source+"/hard"))
	run(t, source, programs.Zip.Path(t), "-qry", out+"/a.zip", ".")
	run(t, source, "tar", "-czf", out+"/a.tgz", ".")

	zipped, err := os.ReadFile(out + "/a.zip")
	require.NoError(t, err)
	extraction, err := unpack(t, out+"/zip", zipped)
	require.NoError(t, err)
	assert.Equal(t, Extraction{Files: 7}, extraction)
	assert.True(t, assert.ObjectsAreEqual(survey(t, source), survey(t, out+"/zip")))

	tarred, err := os.ReadFile(out + "/a.tgz")
	require.NoError(t, err)
	extraction, err = ExtractTarGzip(t.Context(), out+"/tar", bytes.NewReader(tarred))
	require.NoError(t, err)
	assert.Equal(t, Extraction{Files: 7}, extraction)
	assert.True(t, assert.ObjectsAreEqual(survey(t, source), survey(t, out+"/tar")))
}

func TestZipDoesNotDependOnTheWorkers(t *testing.T) {
	source := sample(t)
	assert.True(t, bytes.Equal(pack(t, source, Options{Format: Zip, Workers: 1}), pack(t, source, Options{Format: Zip, Workers: 5})))
}

func TestLevelsAndFormatsCompress(t *testing.T) {
	dir := t.TempDir()
	create(t, dir+"/text", node{Content: string(prose(3, 200_000))})
	size := func(format Format, level Level) int { return len(pack(t, dir, Options{Format: format, Level: level})) }
	assert.Greater(t, size(Zip, Fastest), 200_000)
	assert.Less(t, size(Zip, Slowest), size(Zip, Fast))
	for _, format := range []Format{Zip, ZipZstd, TarZstd, Gzip} {
		assert.Less(t, size(format, Default), 100_000, format)
	}
}

func TestGzipHasOneMemberForEachFile(t *testing.T) {
	packed := bytes.NewReader(pack(t, makeFiles(t, "r/a.xml", "r/é.xml", "r/link -> a.xml", "r/empty/"), Options{Format: Gzip}))
	var members []string
	for packed.Len() > 0 {
		member, err := gzip.NewReader(packed)
		require.NoError(t, err)
		member.Multistream(false)
		content, err := io.ReadAll(member)
		require.NoError(t, err)
		members = append(members, member.Name+": "+string(content))
	}
	assert.Equal(t, []string{"a.xml: r/a.xml", "link: r/a.xml", "_.xml: r/é.xml"}, members)
}

func TestRawIsExactlyOneFile(t *testing.T) {
	raw := Options{Format: Raw}
	assert.Equal(t, "r/a.json", string(pack(t, makeFiles(t, "r/a.json"), raw)))
	assert.ErrorContains(t, Write(t.Context(), io.Discard, everything(t, makeFiles(t, "a", "b")), raw), "2 match, among them a and b")
	assert.ErrorIs(t, Write(t.Context(), io.Discard, everything(t, makeFiles(t, "r/")), raw), ErrNoContent)
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errDiskFull }

var errDiskFull = errors.New("disk full")

func TestWriteReportsWhatStopsIt(t *testing.T) {
	dir := sample(t)
	files := everything(t, dir)
	stopped, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("aborted")
	cancel(cause)
	for _, format := range []Format{Zip, TarZstd, Gzip} {
		assert.ErrorIs(t, Write(t.Context(), fullDisk{}, files, Options{Format: format}), errDiskFull, format)
		assert.ErrorIs(t, Write(stopped, io.Discard, files, Options{Format: format}), cause, format)
	}
	assert.ErrorContains(t, Write(t.Context(), io.Discard, files, Options{Format: "rar"}), `"rar" is not supported`)

	require.NoError(t, os.Truncate(dir+"/large", 10))
	var packed bytes.Buffer
	require.NoError(t, Write(t.Context(), &packed, files, Options{Format: Zip}))
	target := t.TempDir()
	_, err := unpack(t, target, packed.Bytes())
	require.NoError(t, err)
	assert.Len(t, survey(t, target)["large"].Content, 10, "a file that shrank is packed as it is now")
	assert.ErrorContains(t, Write(t.Context(), io.Discard, files, Options{Format: TarZstd}), "large shrank")

	require.NoError(t, os.Remove(dir+"/large"))
	assert.ErrorIs(t, Write(t.Context(), io.Discard, files, Options{Format: Zip}), fs.ErrNotExist)
}
