package gitlab

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/common/config"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line may still name another.
	goleak.VerifyTestMain(m)
}

const systemID = "s_0123456789ab"

func newClient(t testing.TB, runner config.Runner, options Options) *Client {
	t.Helper()
	options.SystemID, runner.Executor = systemID, "kubernetes"
	client, err := New(&runner, options)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// inMemory is a GitLab and its client, fit for a synctest bubble.
func inMemory(t testing.TB, options standin.Options) (*standin.Server, *Client) {
	t.Helper()
	options.InMemory = true
	server := standin.Start(t, options)
	return server, newClient(t, config.Runner{URL: server.URL}, Options{Dial: server.Dial})
}

// answering is a client of a server that is not quite GitLab.
func answering(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newClient(t, config.Runner{URL: server.URL}, Options{})
}

func TestRunnerLifeCycle(t *testing.T) {
	server, client := inMemory(t, standin.Options{TokenLifetime: time.Hour})
	ctx := t.Context()

	made, err := client.Register(ctx, Registration{Token: standin.RegistrationToken, Description: "a \"b\"", Tags: []string{"x", "y"}, Locked: true, MaximumTimeout: 600})
	require.NoError(t, err)
	assert.Equal(t, standin.Registration{Token: standin.RegistrationToken, Description: "a \"b\"", Tags: []string{"x", "y"}, Locked: true, MaximumTimeout: 600},
		server.Runners()[1].Registration)

	verified, err := client.Verify(ctx, made.Token)
	require.NoError(t, err)
	assert.Equal(t, Credentials{ID: 2, Token: made.Token, ExpiresAt: server.Runners()[1].ExpiresAt}, verified)
	assert.Equal(t, []string{systemID}, server.Runners()[1].Managers)

	reset, err := client.ResetToken(ctx, made.Token)
	require.NoError(t, err)
	_, err = client.Verify(ctx, made.Token)
	require.ErrorIs(t, err, ErrRejected)
	assert.False(t, Transient(err))
	assert.NotContains(t, err.Error(), made.Token)

	again, err := client.ResetTokenAs(ctx, 2, standin.PersonalToken)
	require.NoError(t, err)
	assert.NotEqual(t, reset.Token, again.Token)

	require.NoError(t, client.UnregisterManager(ctx, again.Token))
	assert.Empty(t, server.Runners()[1].Managers)
	require.NoError(t, client.UnregisterManager(ctx, again.Token), "a manager that is gone is no fault")
	require.NoError(t, client.Unregister(ctx, again.Token))
	assert.Len(t, server.Runners(), 1)
}

func TestVerifyAnswers(t *testing.T) {
	for name, test := range map[string]struct {
		status              int
		body, want          string
		rejected, transient bool
	}{
		"GitLab 15":      {status: 200, body: `"200"`},
		"no expiry":      {status: 200, body: `{"token_expires_at":null}`},
		"login page":     {status: 200, body: "<html>", want: "the answer is not GitLab's: check url"},
		"orphaned":       {status: 422, body: `{"message":"Runner is orphaned"}`, want: "(422 Unprocessable Entity: Runner is orphaned)", rejected: true},
		"forbidden":      {status: 403, body: `{"message":"403 Forbidden"}`, want: "(403 Forbidden): check url and token", rejected: true},
		"firewall":       {status: 403, body: "<html>403 Forbidden</html>", want: "which seems to come from a proxy"},
		"gateway":        {status: 403, body: `{"message":"Forbidden"}`, want: "which seems to come from a proxy"},
		"bare 422":       {status: 422, want: "which seems to come from a proxy"},
		"object message": {status: 400, body: "{\"message\":{\"token\":\n[\"is odd\"]}}", want: `400 Bad Request: {"token": ["is odd"]}`},
		"proxy":          {status: 502, body: "<html>\nno</html>", want: "GitLab answers 502 Bad Gateway", transient: true},
		"rate limit":     {status: 429, want: "429", transient: true},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := answering(t, func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(test.status)
				_, _ = w.Write([]byte(test.body))
			}).Verify(t.Context(), "glrt-x")
			if test.want == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, err.Error(), "\n")
			assert.Equal(t, test.transient, Transient(err))
			if test.rejected {
				assert.ErrorIs(t, err, ErrRejected)
			} else {
				assert.NotErrorIs(t, err, ErrRejected)
			}
		})
	}
}

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com":            "https://example.com",
		"https://example.com/ci/\n":      "https://example.com",
		"HTTP://example.com:81/gitlab//": "http://example.com:81/gitlab",
		"example.com":                    "",
		"ssh://example.com":              "",
		"":                               "",
	} {
		parsed, err := parseURL(text)
		if want == "" {
			assert.ErrorContains(t, err, "https://gitlab.example.com", text)
		} else if assert.NoError(t, err) {
			assert.Equal(t, want, parsed.String())
		}
	}
}

func TestRedirectsTakeNoTokenToAnotherHost(t *testing.T) {
	var elsewhere atomic.Int32
	client := answering(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v4/runners/verify":
			http.Redirect(w, r, "/moved", http.StatusPermanentRedirect)
		case "/moved":
			_, _ = w.Write([]byte(`{"id":7}`))
		case "/api/v4/runners":
			http.Redirect(w, r, "http://localhost"+r.Host[len("127.0.0.1"):]+"/elsewhere?secret=1", http.StatusTemporaryRedirect)
		default:
			elsewhere.Add(1)
		}
	})
	verified, err := client.Verify(t.Context(), "glrt-x")
	require.NoError(t, err)
	assert.EqualValues(t, 7, verified.ID)

	require.ErrorContains(t, client.Unregister(t.Context(), "glrt-x"), "/elsewhere: set url to GitLab's own address")
	assert.Zero(t, elsewhere.Load())
}

func TestRetryAfterIsBounded(t *testing.T) {
	for asked, want := range map[string]time.Duration{"60": time.Minute, "86400": longestRetryAfter} {
		assert.Equal(t, want, RetryAfter(answer{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {asked}}}.err()))
	}
}

func TestSystemID(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	file := filepath.Join(dir, ".runner_system_id")
	id, warning := SystemID(dir)
	require.NoError(t, warning)
	assert.Regexp(t, `^[sr]_\w{12}$`, id)
	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, id, string(saved))

	require.NoError(t, os.WriteFile(file, []byte("r_AbCdEf123456\r\n"), 0o600))
	id, _ = SystemID(dir)
	assert.Equal(t, "r_AbCdEf123456", id)

	id, warning = SystemID(filepath.Join(file, "not-a-folder"))
	require.ErrorContains(t, warning, "is not saved")
	assert.Regexp(t, `^[sr]_\w{12}$`, id)
}

func TestARejectedTokenIsTold(t *testing.T) {
	server := standin.Start(t, standin.Options{InMemory: true})
	var rejected []string
	client := newClient(t, config.Runner{URL: server.URL}, Options{Dial: server.Dial, OnRejected: func(token string) { rejected = append(rejected, token) }})
	for _, token := range []string{standin.RunnerToken, "glrt-old"} {
		_, _ = client.Verify(t.Context(), token)
		_, _ = client.RequestJob(t.Context(), JobRequest{Token: token})
	}
	assert.Equal(t, []string{"glrt-old", "glrt-old"}, rejected)

	_, err := client.Verify(t.Context(), "glrt-two\nlines")
	assert.ErrorIs(t, err, ErrRejected, "a token that no header can hold is no fault of the network")
}
