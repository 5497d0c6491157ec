package secrets

import (
	"errors"
	"fmt"
	"net/url"
	"path"
)

// vaultLocator is the `vault` object of a job's secret.
type vaultLocator struct {
	Server vaultServer `json:"server"`
	Engine struct {
		Name string `json:"name"`
		Path string `json:"path"`
	} `json:"engine"`
	Path  string `json:"path"`
	Field string `json:"field"`
}

// vaultServer is all that a login depends on.
type vaultServer struct {
	URL       string `json:"url"`
	Namespace string `json:"namespace"`
	Auth      struct {
		Name string   `json:"name"`
		Path string   `json:"path"`
		Data jwtLogin `json:"data"`
	} `json:"auth"`
}

type jwtLogin struct {
	JWT  string `json:"jwt"`
	Role string `json:"role,omitempty"`
}

const versionedEngine = "kv-v2"

func (l *vaultLocator) expand(expand func(string) string) {
	auth := &l.Server.Auth
	for _, text := range []*string{
		&l.Server.URL, &l.Server.Namespace, &auth.Name, &auth.Path, &auth.Data.JWT, &auth.Data.Role,
		&l.Engine.Name, &l.Engine.Path, &l.Path, &l.Field,
	} {
		*text = expand(*text)
	}
}

func (l *vaultLocator) check() error {
	server, err := url.Parse(l.Server.URL)
	switch {
	case err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https":
		return errors.New("the address of Vault is not an http or https URL; set the variable VAULT_SERVER_URL")
	case l.Server.Auth.Name != "jwt":
		return fmt.Errorf("the Vault login method %q is not supported; use jwt", l.Server.Auth.Name)
	case l.Server.Auth.Data.JWT == "":
		return errors.New("there is no token to log in to Vault with; add id_tokens to the job")
	case l.Engine.Name != versionedEngine && l.Engine.Name != "kv-v1" && l.Engine.Name != "generic":
		return fmt.Errorf("the Vault engine %q is not supported; use kv-v2, kv-v1 or generic", l.Engine.Name)
	}
	return nil
}

// apiPath is where the secret is, below /v1.
func (l *vaultLocator) apiPath() string {
	if l.Engine.Name == versionedEngine {
		return path.Join(l.Engine.Path, "data", l.Path)
	}
	return path.Join(l.Engine.Path, l.Path)
}
