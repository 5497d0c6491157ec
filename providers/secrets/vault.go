package secrets

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	requestTimeout = 30 * time.Second
	maxAnswer      = 8 << 20
)

// vault is one job's client. Vault's own library is many times the size of
// the two calls that are needed.
type vault struct {
	http   *http.Client
	tokens map[vaultServer]string
}

type answer struct {
	status int
	Errors []string `json:"errors"`
	Auth   struct {
		Token string `json:"client_token"`
	} `json:"auth"`
	Data map[string]json.RawMessage `json:"data"`
}

func newVault() (*vault, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if file := os.Getenv("VAULT_CACERT"); file != "" {
		roots := x509.NewCertPool()
		if certificates, err := os.ReadFile(file); err != nil || !roots.AppendCertsFromPEM(certificates) {
			return nil, job.Failf(job.SystemFailure, "the runner's VAULT_CACERT, %s, is not a readable file of PEM certificates", file)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	client := &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: followStandby}
	return &vault{http: client, tokens: map[vaultServer]string{}}, nil
}

// followStandby allows the one redirect with which a standby node names the active one.
func followStandby(next *http.Request, via []*http.Request) error {
	if len(via) > 1 || via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("refusing a second redirect, or one from https to http")
	}
	return nil
}

func (v *vault) close() { v.http.CloseIdleConnections() }

func (v *vault) read(ctx context.Context, l vaultLocator) (string, error) {
	token, err := v.login(ctx, l.Server)
	if err != nil {
		return "", fmt.Errorf("logging in to Vault: %w", err)
	}
	got, err := v.call(ctx, l.Server, http.MethodGet, l.apiPath(), token, nil)
	if err != nil && got.status != http.StatusNotFound {
		return "", fmt.Errorf("reading %s from Vault: %w", l.apiPath(), err)
	}
	fields := got.Data
	if l.Engine.Name == versionedEngine {
		fields = nil
		_ = json.Unmarshal(got.Data["data"], &fields) // With no such object, the field is missing.
	}
	value := fields[l.Field]
	if value == nil || string(value) == "null" {
		return "", fmt.Errorf("%w for field %q at %s", errMissing, l.Field, l.apiPath())
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return text, nil
}

func (v *vault) login(ctx context.Context, server vaultServer) (string, error) {
	if token, known := v.tokens[server]; known {
		return token, nil
	}
	body, err := json.Marshal(server.Auth.Data)
	if err != nil {
		return "", err
	}
	got, err := v.call(ctx, server, http.MethodPost, path.Join("auth", server.Auth.Path, "login"), "", body)
	if err != nil {
		return "", err
	}
	if got.Auth.Token == "" {
		return "", job.Failf(job.ConfigurationError, "the answer holds no token; check VAULT_SERVER_URL and VAULT_AUTH_PATH")
	}
	v.tokens[server] = got.Auth.Token
	return got.Auth.Token, nil
}

func (v *vault) call(ctx context.Context, server vaultServer, method, apiPath, token string, body []byte) (answer, error) {
	target := strings.TrimRight(server.URL, "/") + (&url.URL{Path: path.Join("/v1", apiPath)}).EscapedPath()
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return answer{}, job.Failf(job.ConfigurationError, "%v", err)
	}
	for name, value := range map[string]string{"X-Vault-Request": "true", "X-Vault-Token": token, "X-Vault-Namespace": server.Namespace} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := v.http.Do(request)
	if err != nil {
		return answer{}, job.Failf(job.DependencyFailure, "%v", err)
	}
	defer response.Body.Close()

	got := answer{status: response.StatusCode}
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&got)
	switch {
	case got.status != http.StatusOK:
		return got, got.refusal()
	case err != nil:
		return got, job.Failf(job.DependencyFailure, "the answer is not Vault's JSON, or is over %d MiB", maxAnswer>>20)
	}
	return got, nil
}

func (a answer) refusal() error {
	message := strings.Join(append([]string{fmt.Sprintf("status %d", a.status)}, a.Errors...), ": ")
	message = strings.Join(strings.Fields(message), " ")
	// 412 is a replica that has not caught up with the login yet.
	if a.status >= http.StatusInternalServerError || a.status == http.StatusTooManyRequests || a.status == http.StatusPreconditionFailed {
		return job.Failf(job.DependencyFailure, "%.500s", message)
	}
	return job.Failf(job.ConfigurationError, "%.500s; check the role, its bound claims and its policies", message)
}
