package secrets

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

// These tests cover what a healthy Vault does not do. The end-to-end tests use a real one.

const locator = `{"server": {"url": "$URL", "namespace": "team", "auth": {"name": "jwt", "path": "jwt", "data": {"jwt": "$ID_TOKEN"}}},
	"engine": {"name": "kv-v1", "path": "kv"}, "path": "a b?", "field": "word"}`

func resolve(t *testing.T, url, locator string, names ...string) (job.Variables, error) {
	t.Helper()
	secrets := map[string]job.Secret{}
	for _, name := range names {
		secrets[name] = job.Secret{"vault": json.RawMessage(locator), "azure_key_vault": json.RawMessage("null")}
	}
	variables := job.Variables{{Key: "URL", Value: url}, {Key: "ID_TOKEN", Value: "id-token"}}
	resolved, _, err := Resolve(t.Context(), secrets, job.SecretOptions{Expand: variables.Expand})
	return resolved, err
}

func healthy(t *testing.T, logins *atomic.Int32) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/auth/jwt/login", func(w http.ResponseWriter, r *http.Request) {
		var login map[string]string
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&login))
		assert.Equal(t, map[string]string{"jwt": "id-token"}, login)
		logins.Add(1)
		fmt.Fprint(w, `{"auth": {"client_token": "session"}}`)
	})
	mux.HandleFunc("GET /v1/kv/a%20b%3F", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "session", r.Header.Get("X-Vault-Token"))
		assert.Equal(t, "team", r.Header.Get("X-Vault-Namespace"))
		fmt.Fprint(w, `{"data": {"word": "pa$word"}}`)
	})
	return mux
}

func TestOneLoginThroughAStandbyNode(t *testing.T) {
	var logins atomic.Int32
	active := httptest.NewServer(healthy(t, &logins))
	defer active.Close()
	standby := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, active.URL+r.RequestURI, http.StatusTemporaryRedirect)
	}))
	defer standby.Close()

	resolved, err := resolve(t, standby.URL+"/", locator, "B", "A")

	require.NoError(t, err)
	assert.Equal(t, job.Variables{
		{Key: "A", Value: "pa$word", Masked: true, Raw: true, File: true},
		{Key: "B", Value: "pa$word", Masked: true, Raw: true, File: true},
	}, resolved)
	assert.EqualValues(t, 1, logins.Load())
}

func TestPrivateCAAndNoWayBackToHTTP(t *testing.T) {
	var logins atomic.Int32
	plain := httptest.NewServer(healthy(t, &logins))
	defer plain.Close()
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL+"/v1/auth/jwt/login", http.StatusTemporaryRedirect))
	defer secure.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	t.Setenv("VAULT_CACERT", file)

	_, err := resolve(t, secure.URL, locator, "A")
	require.ErrorContains(t, err, "VAULT_CACERT")

	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	_, err = resolve(t, secure.URL, locator, "A")
	require.ErrorContains(t, err, "from https to http")
	assert.Zero(t, logins.Load())
}

func TestBadAnswers(t *testing.T) {
	for want, c := range map[string]struct {
		status int
		body   string
		reason job.Reason
	}{
		"status 503: Vault is sealed":   {503, `{"errors": ["Vault is\nsealed"]}`, job.DependencyFailure},
		"status 429":                    {429, "", job.DependencyFailure},
		"status 403; check the role":    {403, "<html>internal page</html>", job.ConfigurationError},
		"the answer is not Vault's":     {200, "<html>internal page</html>", job.DependencyFailure},
		"the answer holds no token; ch": {200, "{}", job.ConfigurationError},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		_, err := resolve(t, server.URL, locator, "A")
		server.Close()

		require.ErrorContains(t, err, "secret A: logging in to Vault: "+want)
		assert.Equal(t, c.reason, job.AsFailure(err).Reason, want)
		assert.NotRegexp(t, "id-token|internal page", err.Error())
	}
}

func TestBadLocators(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was asked") }))
	defer server.Close()
	for want, change := range map[string][2]string{
		"VAULT_SERVER_URL":         {"$URL", "$UNSET"},
		"add id_tokens":            {"$ID_TOKEN", ""},
		`login method "approle"`:   {`"name": "jwt"`, `"name": "approle"`},
		`the Vault engine "kv-v3"`: {"kv-v1", "kv-v3"},
		"reading secrets:vault":    {`"word"`, "5"},
	} {
		_, err := resolve(t, server.URL, strings.Replace(locator, change[0], change[1], 1), "A")
		require.ErrorContains(t, err, want)
		assert.Equal(t, job.ConfigurationError, job.AsFailure(err).Reason)
	}
}

func TestOnlyAFailingServerIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := func(ctx context.Context, attempts int, reason job.Reason) (n int) {
			_, err := retry(ctx, attempts, func() (string, error) {
				n++
				return "", job.Failf(reason, "no")
			})
			require.Error(t, err)
			return n
		}
		assert.Equal(t, 1, tries(t.Context(), 0, job.DependencyFailure))
		assert.Equal(t, 3, tries(t.Context(), 3, job.DependencyFailure))
		assert.Equal(t, 1, tries(t.Context(), 3, job.ConfigurationError))
		ctx, cancel := context.WithTimeout(t.Context(), retryPause+time.Millisecond)
		defer cancel()
		assert.Equal(t, 2, tries(ctx, 10, job.DependencyFailure))
	})
}
