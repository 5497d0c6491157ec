package secrets

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

// These tests cover what a healthy Vault does not do. The end-to-end tests use a real one.

const vaultJSON = `{"server": {"url": "$URL", "namespace": "team", "auth": {"name": "jwt", "path": "jwt", "data": {"jwt": "$ID_TOKEN"}}},
	"engine": {"name": "kv-v1", "path": "kv"}, "path": "a b?", "field": "word"}`

func fromVault(t *testing.T, url, locator string, names ...string) (job.Variables, error) {
	t.Helper()
	secrets := map[string]job.Secret{}
	for _, name := range names {
		secrets[name] = job.Secret{"vault": json.RawMessage(locator), "azure_key_vault": json.RawMessage("null"), "token": json.RawMessage(`"$ID_TOKEN"`)}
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

func TestAJobCannotLogInByTheRunnersCertificate(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodPost, r.Method, "nothing is read")
		fmt.Fprint(w, `{"auth": {"client_token": "session", "metadata": {"cert_name": "runner"}}}`)
	}))
	defer server.Close()
	_, err := fromVault(t, server.URL, vaultJSON, "A")
	assert.ErrorContains(t, err, "the runner's certificate")
}

func TestOneLoginThroughAStandbyNode(t *testing.T) {
	var logins atomic.Int32
	active := httptest.NewServer(healthy(t, &logins))
	defer active.Close()
	standby := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, active.URL+r.RequestURI, http.StatusTemporaryRedirect)
	}))
	defer standby.Close()

	resolved, err := fromVault(t, standby.URL+"/", vaultJSON, "B", "A")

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

	_, err := fromVault(t, secure.URL, vaultJSON, "A")
	require.ErrorContains(t, err, "VAULT_CACERT")

	require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	_, err = fromVault(t, secure.URL, vaultJSON, "A")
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
		"the answer is not the store's": {200, "<html>internal page</html>", job.DependencyFailure},
		"the answer holds no token; ch": {200, "{}", job.ConfigurationError},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		_, err := fromVault(t, server.URL, vaultJSON, "A")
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
		_, err := fromVault(t, server.URL, strings.Replace(vaultJSON, change[0], change[1], 1), "A")
		require.ErrorContains(t, err, want)
		assert.Equal(t, job.ConfigurationError, job.AsFailure(err).Reason)
	}
}

// certificate makes a self-signed one for both ends of a connection, and writes NAME.crt and NAME.key as Windows would.
func certificate(t *testing.T, dir, name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	for suffix, block := range map[string]*pem.Block{".crt": {Type: "CERTIFICATE", Bytes: der}, ".key": {Type: "PRIVATE KEY", Bytes: keyDER}} {
		text := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+suffix), []byte(text), 0o600))
	}
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func TestVaultsTLSVariables(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.MkdirAll("mount/..2026", 0o700), os.Symlink("..2026", "mount/..data"), os.Symlink("mount", "link"), os.Mkdir("empty", 0o700)))
	own, clients := certificate(t, "mount/..2026", "vault.test"), x509.NewCertPool()
	clients.AddCert(certificate(t, ".", "runner").Leaf)
	server := httptest.NewUnstartedServer(healthy(t, new(atomic.Int32)))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	const file = "mount/..data/vault.test.crt"
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own.Leaf.Raw}))

	type variables = map[string]string
	for name, c := range map[string]struct {
		set     variables
		refusal string
	}{
		"a file":              {variables{"CACERT": file}, ""},
		"text":                {variables{"CACERT_BYTES": text}, ""},
		"a mounted folder":    {variables{"CAPATH": "link"}, ""},
		"no check":            {variables{"SKIP_VERIFY": "1", "TLS_SERVER_NAME": ""}, ""},
		"the file wins":       {variables{"CACERT": "runner.crt", "CACERT_BYTES": text, "CAPATH": "mount"}, "unknown authority; check the runner's VAULT_CACERT"},
		"another name":        {variables{"CACERT": file, "TLS_SERVER_NAME": "other.test"}, "not other.test"},
		"no certificate":      {variables{"CACERT": file, "CLIENT_CERT": "", "CLIENT_KEY": ""}, "logging in to Vault: Post"},
		"no key":              {variables{"CACERT": file, "CLIENT_KEY": ""}, "the runner's VAULT_CLIENT_CERT and VAULT_CLIENT_KEY must"},
		"bad text":            {variables{"CACERT_BYTES": "x"}, "the runner's VAULT_CACERT_BYTES"},
		"an empty folder":     {variables{"CAPATH": "empty"}, "the runner's VAULT_CAPATH, empty,"},
		"no folder":           {variables{"CAPATH": "none"}, "the runner's VAULT_CAPATH, none,"},
		"neither true or not": {variables{"SKIP_VERIFY": "maybe"}, `the runner's VAULT_SKIP_VERIFY is "maybe"`},
	} {
		t.Run(name, func(t *testing.T) {
			all := variables{"TLS_SERVER_NAME": "vault.test", "CLIENT_CERT": "runner.crt", "CLIENT_KEY": "runner.key", "CACERT": "", "CACERT_BYTES": "", "CAPATH": "", "SKIP_VERIFY": ""}
			maps.Copy(all, c.set)
			for key, value := range all {
				t.Setenv("VAULT_"+key, value)
			}
			if _, err := fromVault(t, server.URL, vaultJSON, "A"); c.refusal == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.refusal)
			}
		})
	}
}
