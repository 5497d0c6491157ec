package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"github.com/podrunner/gitlab-runner/common/job"
)

const namespaceHeader = "X-Vault-Namespace"

// vaultLocator is `secrets:vault`. Vault's own library is many times the size of the two calls that are needed.
type vaultLocator struct {
	kvField
	Server vaultServer `json:"server"`
}

type vaultServer struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace"`
	Auth      struct {
		Name string `json:"name"`
		Path string `json:"path"`
		Data struct {
			JWT  string `json:"jwt"`
			Role string `json:"role,omitempty"`
		} `json:"data"`
	} `json:"auth"`
}

func (l *vaultLocator) prepare(options job.SecretOptions) error {
	auth := &l.Server.Auth
	expand(options, &l.Server.URL, &l.Server.Namespace, &auth.Name, &auth.Path, &auth.Data.JWT, &auth.Data.Role,
		&l.Engine.Name, &l.Engine.Path, &l.Path, &l.Field)
	switch {
	case !isWebAddress(l.Server.URL):
		return errors.New("the address of Vault is not an http or https URL; set the variable VAULT_SERVER_URL")
	case auth.Name != "jwt":
		return fmt.Errorf("the Vault login method %.100q is not supported; use jwt", auth.Name)
	case auth.Data.JWT == "":
		return errors.New("there is no token to log in to Vault with; add id_tokens to the job")
	}
	return l.checkEngine()
}

func (l *vaultLocator) read(ctx context.Context, s *session) (string, error) {
	token, err := l.Server.login(ctx, s)
	if err != nil {
		return "", fmt.Errorf("logging in to Vault: %w", err)
	}
	header := map[string]string{"X-Vault-Token": token, namespaceHeader: l.Server.Namespace}
	value, err := l.readField(ctx, s, "Vault", l.Server.URL, header, "the role's policies")
	return textOf(value), err
}

func (v vaultServer) login(ctx context.Context, s *session) (string, error) {
	e, err := s.vaultExchange(v.URL, path.Join("auth", v.Auth.Path, "login"), map[string]string{namespaceHeader: v.Namespace},
		"the role and its bound claims, VAULT_SERVER_URL and VAULT_AUTH_PATH")
	if err != nil {
		return "", err
	}
	body, _ := json.Marshal(v.Auth.Data) // Strings always encode.
	e.body = string(body)
	return s.login(ctx, e, v.Auth.Data.JWT)
}
