//go:build linux

package git

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestSourcesComeFromTheRunner(t *testing.T) {
	var packed bytes.Buffer
	squeezed := gzip.NewWriter(&packed)
	out := tar.NewWriter(squeezed)
	require.NoError(t, out.AddFS(os.DirFS(stagetest.New(t).Write("a/b", "text").Plan.ProjectDir)))
	require.NoError(t, out.Close())
	require.NoError(t, squeezed.Close())

	j := stagetest.New(t, "HTTP_PROXY=http://proxy.invalid")
	j.Plan.Sources.ArchiveURL = plan.RunnerURL + "/sources"
	j.Runner = roundTripper(func(r *http.Request) (*http.Response, error) {
		assert.Equal(t, "/sources", r.URL.Path)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&packed)}, nil
	})
	require.NoError(t, receiveArchive(t.Context(), j.Job))
	assert.Equal(t, map[string]string{"a/b": "text"}, j.Files())
}
