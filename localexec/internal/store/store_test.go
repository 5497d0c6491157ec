package store

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func newFolder(t *testing.T) *Folder {
	folder, err := Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(folder.Close)
	return folder
}

func call(e *JobFiles, request *http.Request) *httptest.ResponseRecorder {
	mux, answer := http.NewServeMux(), httptest.NewRecorder()
	e.Register(mux)
	mux.ServeHTTP(answer, request)
	return answer
}

func upload(t *testing.T, e *JobFiles, id int, kind string, content []byte) *httptest.ResponseRecorder {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "name")
	require.NoError(t, err)
	_, _ = file.Write(content)
	require.NoError(t, form.Close())
	request := httptest.NewRequest(http.MethodPost, fmt.Sprintf("/api/v4/jobs/%d/artifacts?artifact_type=%s", id, kind), &body)
	request.Header.Set("Content-Type", form.FormDataContentType())
	return call(e, request)
}

type entry struct {
	name, content string
	mode          fs.FileMode
}

func zipOf(t *testing.T, entries ...entry) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name}
		header.SetMode(e.mode)
		w, err := archive.CreateHeader(header)
		require.NoError(t, err)
		_, _ = w.Write([]byte(e.content))
	}
	require.NoError(t, archive.Close())
	return data.Bytes()
}

func gzipOf(t *testing.T, files ...string) []byte {
	var data bytes.Buffer
	for _, file := range files {
		member := gzip.NewWriter(&data)
		_, _ = member.Write([]byte(file))
		require.NoError(t, member.Close())
	}
	return data.Bytes()
}

func TestAJobGetsWhatItsDependenciesLeftAndNoMore(t *testing.T) {
	folder := newFolder(t)
	first, other := folder.NewJobFiles(1, "first", nil, nil), folder.NewJobFiles(2, "other", nil, nil)
	defer first.Close()
	defer other.Close()
	archive := zipOf(t, entry{"a", "text", 0o644})
	assert.Equal(t, http.StatusCreated, upload(t, first, 1, "archive", archive).Code)
	assert.Equal(t, http.StatusCreated, upload(t, first, 1, "dotenv", gzipOf(t, "\ufeffA=1\r\nB = \"x=y\" ", "C=3")).Code)
	assert.Equal(t, http.StatusCreated, upload(t, other, 2, "archive", archive).Code)
	assert.Equal(t, http.StatusMethodNotAllowed, upload(t, other, 1, "archive", archive).Code)

	next := folder.NewJobFiles(3, "next", nil, []*JobFiles{first})
	dependencies, dotenv := next.Inherited("token")
	assert.Equal(t, []job.Dependency{{ID: 1, Name: "first", Token: "token", File: &job.ArtifactFile{Name: "artifacts.zip", Size: int64(len(archive))}}}, dependencies)
	assert.Equal(t, job.Variables{{Key: "A", Value: "1"}, {Key: "B", Value: `"x=y"`}, {Key: "C", Value: "3"}}, dotenv)
	assert.Equal(t, archive, call(next, httptest.NewRequest(http.MethodGet, "/api/v4/jobs/1/artifacts", nil)).Body.Bytes())
	assert.Equal(t, http.StatusNotFound, call(next, httptest.NewRequest(http.MethodGet, "/api/v4/jobs/2/artifacts", nil)).Code)

	left, err := filepath.Glob(folder.Path("blob*"))
	require.NoError(t, err)
	assert.Empty(t, left, "blobs have no names")
}

func TestABadDotenvReportIsRefusedWithItsLine(t *testing.T) {
	e := newFolder(t).NewJobFiles(1, "job", nil, nil)
	for content, want := range map[string]string{
		"A=1\nexport B=secret": "line 2 is not NAME=value", strings.Repeat("A=1\n", 1<<19): "larger than 1 MiB",
		"# secret\nA=1": "line 1 is empty or a comment", "A=1\n\nB=2": "line 2 is empty or a comment",
		"A=1\nB=secret\xe9": "line 2 is not text in UTF-8", "A=secret\x00": "line 1 is not text in UTF-8",
	} {
		answer := upload(t, e, 1, "dotenv", gzipOf(t, content))
		assert.Equal(t, http.StatusUnprocessableEntity, answer.Code)
		assert.Contains(t, answer.Body.String(), want)
		assert.NotContains(t, answer.Body.String(), "secret")
	}
}

func TestADotenvReportOverGitLabsDefaultsGetsAWarning(t *testing.T) {
	for count, warns := range map[int]bool{usualDotenvVariables: false, usualDotenvVariables + 1: true} {
		e, report := newFolder(t).NewJobFiles(1, "job", nil, nil), ""
		for i := range count {
			report += fmt.Sprintf("V%d=x\n", i)
		}
		require.Equal(t, http.StatusCreated, upload(t, e, 1, "dotenv", gzipOf(t, report)).Code)
		warning, _ := e.Remarks()
		assert.Equal(t, warns, warning != "", count)
	}
}

func FuzzParseDotenv(f *testing.F) {
	f.Add([]byte("A=1\r\nB = x=y"))
	f.Fuzz(func(t *testing.T, data []byte) {
		variables, _ := parseDotenv(data)
		for _, v := range variables {
			again, err := parseDotenv([]byte(v.Key + "=" + v.Value + "\n"))
			require.NoError(t, err)
			require.Equal(t, job.Variables{v}, again)
		}
	})
}

func TestUnpack(t *testing.T) {
	outside := t.TempDir()
	folder := newFolder(t)
	dir := folder.Path(Artifacts, "job")
	unpack := func(entries ...entry) error {
		e := folder.NewJobFiles(1, "job", nil, nil)
		defer e.Close()
		upload(t, e, 1, "archive", zipOf(t, entries...))
		_, _, err := e.Keep("job", true)
		return err
	}
	require.NoError(t, unpack(entry{"stale", "", 0o644}))
	require.NoError(t, unpack(entry{"bin/tool", "text", fs.ModeSetuid | 0o700}, entry{"link", "bin/tool", fs.ModeSymlink}, entry{"empty/", "", fs.ModeDir}))
	assert.NoFileExists(t, filepath.Join(dir, "stale"))
	assert.DirExists(t, filepath.Join(dir, "empty"))
	info, err := os.Stat(filepath.Join(dir, "link"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode())

	require.Error(t, unpack(entry{"../escaped", "", 0o644}))
	require.Error(t, unpack(entry{"up", outside, fs.ModeSymlink}, entry{"up/escaped", "", 0o644}))
	assert.NoFileExists(t, filepath.Join(outside, "escaped"))
}

func TestALaterRunGetsWhatAJobThatPassedLeft(t *testing.T) {
	folder := newFolder(t)
	e := folder.NewJobFiles(1, "job", nil, nil)
	upload(t, e, 1, "archive", zipOf(t, entry{"bin/tool", "text", 0o755}, entry{"link", "/etc/hosts", fs.ModeSymlink}))
	upload(t, e, 1, "junit", zipOf(t, entry{"out/junit.xml", "report", 0o644}))
	upload(t, e, 1, "dotenv", gzipOf(t, "A=1"))
	_, _, err := e.Keep("job", true)
	require.NoError(t, err)
	assert.FileExists(t, folder.Path(Reports, "job", "out/junit.xml"))

	kept, err := folder.Kept(2, "job", "job")
	require.NoError(t, err)
	blob, dotenv := kept.outputs()
	assert.Equal(t, job.Variables{{Key: "A", Value: "1"}}, dotenv)
	archive, err := zip.NewReader(blob.reader(), blob.size)
	require.NoError(t, err)
	sizes := map[string]uint64{}
	for _, file := range archive.File {
		sizes[file.Name] = file.UncompressedSize64
	}
	assert.Equal(t, map[string]uint64{"bin/": 0, "bin/tool": 4, "link": uint64(len("/etc/hosts"))}, sizes)

	_, _, err = e.Keep("job", false)
	require.NoError(t, err)
	_, err = folder.Kept(3, "job", "job")
	require.ErrorIs(t, err, fs.ErrNotExist, "what a failed run left is only to look at")
}

func TestAJobKeepsItsFileName(t *testing.T) {
	folder := newFolder(t)
	for _, test := range [][2]string{
		{"build: [linux, 1.2]", "build-linux-1.2"}, {"test 1/2", "test-1-2"}, {"Test:1:2", "Test-1-2-2"}, {"..", "job"}, {"../etc", "etc"},
		{"größe", "größe"}, {"build c++", "build-c"}, {"build c", "build-c-2"}, {"build c++", "build-c"},
	} {
		name, err := folder.FileName(test[0])
		require.NoError(t, err)
		assert.Equal(t, test[1], name)
	}
}

func TestNoLinkInTheFolderIsFollowed(t *testing.T) {
	for _, link := range []string{".", ".gitignore", "logs", "logs/notes.log", "artifacts", "artifacts/notes", "cache/key", "includes/key", "results/notes.json"} {
		home, dir := t.TempDir(), filepath.Join(t.TempDir(), ".podrunner")
		letter := filepath.Join(home, "notes")
		require.NoError(t, os.WriteFile(letter, []byte("mine"), 0o600))
		target := letter
		if !strings.ContainsAny(link[1:], "/") && link != ".gitignore" {
			target = home
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, link)), 0o755))
		require.NoError(t, os.Symlink(target, filepath.Join(dir, link)))

		folder, err := Open(dir)
		require.NoError(t, err, link)
		log, err := folder.CreateLog("notes")
		require.NoError(t, err, link)
		_, _, err = folder.NewJobFiles(1, "notes", nil, nil).Keep("notes", true)
		require.NoError(t, errors.Join(err, log.Close()), link)
		folder.Close()

		_, err = os.Readlink(filepath.Join(dir, link))
		require.Error(t, err, "%s is still a link", link)
		text, _ := os.ReadFile(letter)
		entries, _ := os.ReadDir(home)
		assert.Equal(t, "mine 1", fmt.Sprint(string(text), " ", len(entries)), link)
	}
}

func TestOnlyARunThatHasLostItsProcessCountsAsKilled(t *testing.T) {
	folder := newFolder(t)
	run, err := folder.BeginRun("abc", "here")
	require.NoError(t, err)
	assert.Empty(t, folder.KilledRuns())
	run.Leave()
	killed := folder.KilledRuns()
	require.Len(t, killed, 1)
	assert.Equal(t, "abc here", killed[0].Holder+" "+killed[0].Place)
	killed[0].End()
	assert.Empty(t, folder.KilledRuns())
}
