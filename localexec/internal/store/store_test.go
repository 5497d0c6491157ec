package store

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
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
	folder := Folder(t.TempDir())
	first, other := folder.NewJobFiles(1, "first", nil, nil), folder.NewJobFiles(2, "other", nil, nil)
	defer first.Close()
	defer other.Close()
	archive := zipOf(t, entry{"a", "text", 0o644})
	assert.Equal(t, http.StatusCreated, upload(t, first, 1, "archive", archive).Code)
	assert.Equal(t, http.StatusCreated, upload(t, first, 1, "dotenv", gzipOf(t, "\ufeffA=1\r\n\r\n# note\r\nB = \"x=y\" ", "C=3")).Code)
	assert.Equal(t, http.StatusCreated, upload(t, other, 2, "archive", archive).Code)
	assert.Equal(t, http.StatusMethodNotAllowed, upload(t, other, 1, "archive", archive).Code)

	next := folder.NewJobFiles(3, "next", nil, []*JobFiles{first})
	dependencies, dotenv := next.Inherited("token")
	assert.Equal(t, []job.Dependency{{ID: 1, Name: "first", Token: "token", File: &job.ArtifactFile{Name: "artifacts.zip", Size: int64(len(archive))}}}, dependencies)
	assert.Equal(t, job.Variables{{Key: "A", Value: "1"}, {Key: "B", Value: `"x=y"`}, {Key: "C", Value: "3"}}, dotenv)
	assert.Equal(t, archive, call(next, httptest.NewRequest(http.MethodGet, "/api/v4/jobs/1/artifacts", nil)).Body.Bytes())
	assert.Equal(t, http.StatusNotFound, call(next, httptest.NewRequest(http.MethodGet, "/api/v4/jobs/2/artifacts", nil)).Code)

	left, err := os.ReadDir(string(folder))
	require.NoError(t, err)
	require.Len(t, left, 1, "blobs have no names")
	assert.Equal(t, ".gitignore", left[0].Name())
}

func TestABadDotenvReportIsRefusedWithItsLine(t *testing.T) {
	e := Folder(t.TempDir()).NewJobFiles(1, "job", nil, nil)
	for content, want := range map[string]string{
		"A=1\nexport B=secret": "line 2 is not NAME=value", strings.Repeat("A=1\n", 1<<19): "larger than 1 MiB",
		"A=1\nB=secret\xe9": "line 2 is not text in UTF-8", "A=secret\x00": "line 1 is not text in UTF-8",
	} {
		answer := upload(t, e, 1, "dotenv", gzipOf(t, content))
		assert.Equal(t, http.StatusBadRequest, answer.Code)
		assert.Contains(t, answer.Body.String(), want)
		assert.NotContains(t, answer.Body.String(), "secret")
	}
}

func FuzzParseDotenv(f *testing.F) {
	f.Add([]byte("A=1\r\n# note\nB = x=y"))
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
	dir := filepath.Join(outside, "artifacts")
	unpack := func(entries ...entry) error {
		e := Folder(t.TempDir()).NewJobFiles(1, "job", nil, nil)
		defer e.Close()
		upload(t, e, 1, "archive", zipOf(t, entries...))
		_, err := e.Unpack(dir)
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

func TestFileNames(t *testing.T) {
	assert.Equal(t,
		[]string{"build-linux-1.2", "test-1-2", "Test-1-2-2", "job", "etc", "größe"},
		FileNames([]string{"build: [linux, 1.2]", "test 1/2", "Test:1:2", "..", "../etc", "größe"}))
}
