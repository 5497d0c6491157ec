package cluster

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

// useKubeconfig makes the text the only way to a cluster that the process has.
func useKubeconfig(t *testing.T, text string) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
}

func TestAClientSendsOnlyItsOwnCredentials(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		execs := serve(echoing(0))
		server := startTLSServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/version" {
				execs.Config.Handler.ServeHTTP(w, r)
			}
		})
		// sentBy makes a plain call and opens a stream, and lists the different credentials that came.
		sentBy := func(client *Client) (sent []string) {
			before := len(server.seen())
			require.NoError(t, client.Ping(t.Context()))
			stream, err := client.Open(t.Context(), helperContainer, []string{"true"})
			require.NoError(t, err)
			defer stream.Close()
			_, err = io.ReadAll(stream)
			require.NoError(t, err)
			for _, r := range server.seen()[before:] {
				sent = append(sent, fmt.Sprintf("%d certificates, %q", len(r.TLS.PeerCertificates), r.Header.Get("Authorization")))
			}
			return slices.Compact(sent)
		}
		key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
		require.NoError(t, err)
		server.settings.CertFile, server.settings.KeyFile = server.settings.CAFile, writePEM(t, "PRIVATE KEY", key)
		assert.Equal(t, []string{`0 certificates, "Bearer runner-token"`}, sentBy(server.connect(t)))

		server.settings.BearerToken = ""
		runner := server.connect(t)
		job, err := runner.As("job-token")
		require.NoError(t, err)
		assert.Equal(t, []string{`1 certificates, ""`}, sentBy(runner))
		assert.Equal(t, []string{`0 certificates, "Bearer job-token"`}, sentBy(job))
		assert.Equal(t, runner.Host(), job.Host())
	})
}

func TestTheKubeconfigsContextPicksServerUserAndNamespace(t *testing.T) {
	server := startTLSServer(t, func(http.ResponseWriter, *http.Request) {})
	useKubeconfig(t, fmt.Sprintf(`
current-context: first
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: first, user: {token: first-token}}, {name: second, user: {token: second-token, as: admin}}]
contexts: [{name: first, context: {cluster: c, user: first}}, {name: second, context: {cluster: c, user: second, namespace: ci}}]
`, server.URL, server.settings.CAFile))
	for i, c := range []struct {
		settings                           config.Kubernetes
		name, namespace, token, actsAsUser string
	}{
		{config.Kubernetes{}, "first", "default", "first-token", ""},
		{config.Kubernetes{Context: "second"}, "second", "ci", "second-token", "admin"},
		{config.Kubernetes{Context: "second", BearerToken: "own"}, "second", "ci", "own", ""},
		{*server.settings, server.URL, "default", "runner-token", ""},
	} {
		name, namespace, err := Target(&c.settings)
		require.NoError(t, err)
		client, err := Connect(&c.settings)
		require.NoError(t, err)
		require.Len(t, server.seen(), i, "connecting makes no call")
		require.NoError(t, client.Ping(t.Context()))
		header := server.seen()[i].Header
		assert.Equal(t, []string{c.name, c.namespace, "Bearer " + c.token, c.actsAsUser},
			[]string{name, namespace, header.Get("Authorization"), header.Get("Impersonate-User")})
	}
}

func TestAnOIDCLoginIsRenewedAndSaved(t *testing.T) {
	idToken := func(expiry time.Time) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expiry.Unix())) + ".signature"
	}
	renewed := idToken(time.Now().Add(time.Hour))
	issuer := startTLSServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"token_endpoint":"https://%s/token","access_token":"unused","id_token":%q,"refresh_token":"second"}`, r.Host, renewed)
	})
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		server := serve(echoing(0))
		useKubeconfig(t, fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: u, user: {auth-provider: {name: oidc, config: {
  client-id: %q, idp-issuer-url: %q, idp-certificate-authority: %q, id-token: %q, refresh-token: first}}}}]
`, server.URL, server.settings.CAFile, t.Name(), issuer.URL, issuer.settings.CAFile, idToken(time.Now().Add(-time.Hour))))
		client, err := Connect(&config.Kubernetes{})
		require.NoError(t, err)
		stream, err := client.Open(t.Context(), helperContainer, []string{"true"})
		require.NoError(t, err)
		defer stream.Close()
		assert.Equal(t, "Bearer "+renewed, server.seen()[0].Header.Get("Authorization"))
		saved, err := os.ReadFile(os.Getenv("KUBECONFIG"))
		require.NoError(t, err)
		assert.Contains(t, string(saved), "refresh-token: second")
	})
}

func TestConnectNamesWhatIsMissing(t *testing.T) {
	useKubeconfig(t, "")
	for want, settings := range map[string]*config.Kubernetes{
		"there is no kubeconfig; run in a pod, set KUBECONFIG": {},
		`"absent"`:                               {Context: "absent"},
		"the cluster's credentials are unusable": {Host: "https://127.0.0.1:1", CAFile: filepath.Join(t.TempDir(), "absent")},
	} {
		_, err := Connect(settings)
		assert.ErrorContains(t, err, want)
	}
	_, _, err := Target(&config.Kubernetes{})
	assert.ErrorContains(t, err, "there is no kubeconfig; set KUBECONFIG")
}

func TestAThrottledCallIsNotRepeatedInSilence(t *testing.T) {
	server := startTLSServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	runner := server.connect(t)
	job, err := runner.As("job-token")
	require.NoError(t, err)
	for _, client := range []*Client{runner, job} {
		_, err := client.Pods("ci").Get(t.Context(), "job", metav1.GetOptions{})
		assert.True(t, apierrors.IsTooManyRequests(err), err)
		_, err = client.Coordination.Leases("ci").Get(t.Context(), "runner", metav1.GetOptions{})
		assert.True(t, apierrors.IsTooManyRequests(err), err)
	}
	assert.Len(t, server.seen(), 4)
}
