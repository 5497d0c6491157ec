//go:build e2e && linux

package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// vaultServer is a real Vault that trusts ID tokens signed with key.
type vaultServer struct {
	t   *testing.T
	url string
	key ed25519.PrivateKey
}

func startVault(t *testing.T) vaultServer {
	// Vault cannot pick a port itself, so it gets a loopback address that no other test uses.
	address := net.JoinHostPort("127.0.82.1", "8200")
	cmd := exec.CommandContext(t.Context(), programs.Vault.Path(t), "server", "-dev", "-dev-no-store-token", "-dev-root-token-id=root", "-dev-listen-address="+address)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(t, err)
	v := vaultServer{t, "http://" + address, private}
	harness.Await(t, "Vault to take a secret", func() bool {
		return v.try("secret/data/app/db", `{"data": {"password": "pa$word-of-v2", "port": 543210}}`) == nil
	})
	for _, step := range [][2]string{
		{"sys/mounts/old", `{"type": "kv", "options": {"version": "1"}}`},
		{"old/app/tls", `{"key": "first-secret-line\nsecond-secret-line\n"}`},
		{"sys/policies/acl/app", `{"policy": "path \"secret/data/app/*\" {capabilities = [\"read\"]}\npath \"old/app/*\" {capabilities = [\"read\"]}"}`},
		{"sys/auth/gitlab", `{"type": "jwt"}`},
		{"auth/gitlab/config", fmt.Sprintf(`{"jwt_supported_algs": ["EdDSA"], "jwt_validation_pubkeys": [%q]}`, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))},
		{"auth/gitlab/role/app", `{"role_type": "jwt", "user_claim": "sub", "bound_audiences": ["vault"], "bound_subject": "app", "token_policies": ["app"]}`},
	} {
		require.NoError(t, v.try(step[0], step[1]), step[0])
	}
	return v
}

func (v vaultServer) try(path, body string) error {
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodPost, v.url+"/v1/"+path, strings.NewReader(body))
	require.NoError(v.t, err)
	request.Header.Set("X-Vault-Token", "root")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("status %s", response.Status)
	}
	return nil
}

func (v vaultServer) idToken(subject string) job.Variable {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub": %q, "aud": "vault", "iat": %d, "exp": %d}`, subject, time.Now().Unix(), time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "EdDSA", "typ": "JWT"}`)) + "." + encode(claims)
	return job.Variable{Key: "ID_TOKEN", Value: signed + "." + encode(ed25519.Sign(v.key, []byte(signed))), Masked: true}
}

func (v vaultServer) secret(engine, mount, path, field string, file bool) job.Secret {
	return job.Secret{"file": fmt.Append(nil, file), "vault": json.RawMessage(fmt.Sprintf(`{
		"server": {"url": %q, "auth": {"name": "jwt", "path": "gitlab", "data": {"jwt": "${ID_TOKEN}", "role": "$CI_PROJECT_NAME"}}},
		"engine": {"name": %q, "path": %q}, "path": %q, "field": %q}`, v.url, engine, mount, path, field))}
}

func TestVaultSecrets(t *testing.T) {
	t.Parallel()
	v, s := startVault(t), harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	queue := func(subject string, secrets map[string]job.Secret, variables ...job.Variable) *gitlab.Job {
		return s.Queue(gitlab.JobSpec{
			Script:    []string{`echo "$PASSWORD $PORT $URL [$ABSENT]"`, `cat "$KEY"`, `echo "$PASSWORD" | tr a-z A-Z`, `tr a-z A-Z < "$KEY"`},
			Variables: append(variables, v.idToken(subject), job.Variable{Key: "URL", Value: "db://$PASSWORD", Public: true}),
			Edit:      func(p *job.Payload) { p.Secrets = secrets },
		})
	}
	password, absent := v.secret("kv-v2", "secret", "app/db", "password", false), v.secret("kv-v2", "secret", "app/none", "a", false)

	pod := s.NextPod()
	passing := queue("app", map[string]job.Secret{
		"PASSWORD": password,
		"PORT":     v.secret("kv-v2", "secret", "app/db", "port", false),
		"KEY":      v.secret("kv-v1", "old", "$CI_PROJECT_NAME/tls", "key", true),
		"ABSENT":   absent,
	}, job.Variable{Key: "FF_SECRET_RESOLVING_FAILS_IF_MISSING", Value: "false"})
	failing := map[string]*gitlab.Job{
		"secret A: logging in to Vault: status 400":                  queue("stranger", map[string]job.Secret{"A": password}),
		"secret A: reading secret/data/other from Vault: status 403": queue("app", map[string]job.Secret{"A": v.secret("kv-v2", "secret", "other", "a", true)}),
		`secret A: Vault has no value for field "a"`:                 queue("app", map[string]job.Secret{"A": absent}),
	}

	harness.Printed(t, passing.Wait(t), "[MASKED] [MASKED] db://[MASKED] []", "PA$WORD-OF-V2", "FIRST-SECRET-LINE", "SECOND-SECRET-LINE")
	require.Equal(t, "success", passing.Outcome())
	assert.Contains(t, passing.Log(), "Secret ABSENT is not set")
	assert.NotRegexp(t, "word-of-v2|secret-line", passing.Log()+pod())
	for message, j := range failing {
		assert.Equal(t, "runner_configuration_error", j.Wait(t).Outcome(), message)
		assert.Contains(t, j.Log(), message)
	}
}
