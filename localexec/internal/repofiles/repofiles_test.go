package repofiles

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
)

func newClient(t *testing.T, serverURL, token string) *Client {
	dir := t.TempDir()
	return New(Options{ServerURL: serverURL, Token: token, Dir: func() (string, error) { return dir, nil }, Warn: func(string) {}})
}

func TestTheTokenGoesToTheProjectsServerAlone(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "token %q", r.Header.Get(tokenHeader))
	}))
	defer other.Close()
	gl := gitlab.Start(t, gitlab.Options{})
	c := newClient(t, gl.URL, gitlab.ReadToken)

	direct, err := c.Remote(t.Context(), other.URL)
	require.NoError(t, err)
	assert.Equal(t, `token ""`, string(direct))

	gl.Inject(gitlab.Fault{Route: gitlab.ReadFile, Status: http.StatusFound, Header: map[string]string{"Location": other.URL}})
	redirected, err := c.File(t.Context(), "group/any", "", "a.yml")
	require.NoError(t, err)
	assert.Equal(t, `token ""`, string(redirected))
}

func TestOddNamesAndLongLists(t *testing.T) {
	gl := gitlab.Start(t, gitlab.Options{})
	const odd = "ci/a b#c?d%.yml"
	gl.Commit("app", map[string]string{odd: "text"})
	gl.Git("app", "branch", "fix/a+b&c")
	gl.Git("app", "-c", `alias.many=!for i in $(seq 200); do touch ci/$i; done; git add ci`, "many")
	gl.Commit("app", nil)
	c := newClient(t, gl.URL, "")

	data, err := c.File(t.Context(), "group/app", "fix/a+b&c", odd)
	require.NoError(t, err)
	assert.Equal(t, "text", string(data))
	files, err := c.Files(t.Context(), "group/app", "")
	require.NoError(t, err)
	assert.Len(t, files, 201)
}

func TestAKeptCopyServesOnlyWhileTheServerIsAway(t *testing.T) {
	status := make(chan int, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(<-status)
		fmt.Fprint(w, "text")
	}))
	defer server.Close()
	c := newClient(t, "", "")
	get := func(answer int) (string, error) {
		status <- answer
		data, err := c.Remote(t.Context(), server.URL)
		return string(data), err
	}
	for _, step := range []struct {
		answer  int
		problem string
	}{
		{http.StatusServiceUnavailable, "no copy is kept"},
		{http.StatusOK, ""},
		{http.StatusTooManyRequests, ""},
		{http.StatusUnauthorized, "401 Unauthorized"},
		{http.StatusNotFound, "404 Not Found"},
		{http.StatusBadGateway, fs.ErrNotExist.Error()},
		{http.StatusOK, ""},
	} {
		if text, err := get(step.answer); step.problem == "" {
			require.NoError(t, err, step)
			assert.Equal(t, "text", text)
		} else {
			require.ErrorContains(t, err, step.problem)
		}
	}
	server.Close()
	text, err := get(0)
	require.NoError(t, err)
	assert.Equal(t, "text", text)
}
