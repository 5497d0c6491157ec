package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

const azureStore = "Azure Key Vault"

var (
	azureSecretName = regexp.MustCompile(`^[[:alnum:]-]+/[[:alnum:]]*$`)
	azureTenant     = regexp.MustCompile(`^[[:alnum:]][[:alnum:].-]*$`)
)

// azureLocator is `secrets:azure_key_vault`.
type azureLocator struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Server  struct {
		URL    string `json:"url"`
		Tenant string `json:"tenant_id"`
		Client string `json:"client_id"`
		JWT    string `json:"jwt"`
	} `json:"server"`

	vault *url.URL
}

func (l *azureLocator) prepare(options job.SecretOptions) (err error) {
	server := &l.Server
	expand(options, &l.Name, &l.Version, &server.URL, &server.Tenant, &server.Client, &server.JWT)
	switch l.vault, err = url.Parse(server.URL); {
	case err != nil || l.vault.Scheme != "https" || l.vault.Host == "":
		return errors.New("the key vault's address is not an https URL; set the variable AZURE_KEY_VAULT_SERVER_URL")
	case !azureTenant.MatchString(server.Tenant) || server.Client == "":
		return errors.New("the login to Azure lacks a tenant's or an application's id; set the variables AZURE_TENANT_ID and AZURE_CLIENT_ID")
	case server.JWT == "":
		return errors.New("there is no token to log in to Azure with; add id_tokens to the job")
	case !azureSecretName.MatchString(l.Name + "/" + l.Version):
		return fmt.Errorf("%.200q, version %.50q, is no secret of %s; its name has only letters, digits and -", l.Name, l.Version, azureStore)
	}
	return nil
}

func (l *azureLocator) read(ctx context.Context, s *session) (string, error) {
	server := l.Server
	authority := strings.TrimRight(cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"), "/")
	// The token is for the vault's own domain, so that a server outside Azure gets none that opens a vault.
	_, domain, _ := strings.Cut(strings.ToLower(l.vault.Hostname()), ".")
	token, err := s.login(ctx, s.oauth(authority+"/"+server.Tenant+"/oauth2/v2.0/token", url.Values{
		"grant_type":            {"client_credentials"},
		"client_id":             {server.Client},
		"scope":                 {"https://" + domain + "/.default"},
		"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
		"client_assertion":      {server.JWT},
	}, "the application's federated credential, the ID token's aud, and AZURE_KEY_VAULT_SERVER_URL"), server.JWT)
	if err != nil {
		return "", fmt.Errorf("logging in to Azure: %w", err)
	}

	secret := path.Join(l.Name, l.Version)
	address := l.vault.JoinPath("secrets", secret)
	address.RawQuery = "api-version=7.4"
	answer, err := call[struct{ Value *string }](ctx, s, s.bearer(address.String(), token, "that the application may get the vault's secrets"))
	if err == nil && answer.Value == nil {
		err = job.Failf(job.ConfigurationError, "the answer holds no value; check AZURE_KEY_VAULT_SERVER_URL")
	}
	if err != nil {
		return "", readError(err, azureStore, secret)
	}
	return *answer.Value, nil
}
