package secrets

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const azureJSON = `{"azure_key_vault": {"name": "DB-WORD", "version": null,
	"server": {"url": "https://team.vault.azure.net/", "tenant_id": "tenant-1", "client_id": "app-1", "jwt": "$ID_TOKEN"}}}`

// azure stands in for Entra ID, and for a vault named team, in one of Azure's clouds.
func azure(t *testing.T, authority, domain string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+authority+"/tenant-1/oauth2/v2.0/token", func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, r.ParseForm())
		client, scope := r.PostForm.Get("client_id"), r.PostForm.Get("scope")
		assert.Equal(t, url.Values{
			"grant_type": {"client_credentials"}, "client_id": {client}, "scope": {scope},
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}, "client_assertion": {idToken},
		}, r.PostForm)
		switch {
		case client != "app-1":
			answer(w, 400, `{"error": "unauthorized_client", "error_description": "AADSTS700016: No such application.\r\nTrace ID: 1"}`)
		case scope != "https://"+domain+"/.default":
			answer(w, 400, `{"error": "invalid_resource", "error_description": "AADSTS500011: No such resource."}`)
		default:
			answer(w, 200, `{"token_type": "Bearer", "expires_in": 3599, "access_token": %q}`, accessToken)
		}
	})
	mux.HandleFunc("GET team."+domain+"/secrets/{name...}", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer "+accessToken, r.Header.Get("Authorization"))
		assert.Equal(t, "api-version=7.4", r.URL.RawQuery)
		switch r.PathValue("name") {
		case "DB-WORD":
			answer(w, 200, `{"value": %q, "attributes": {"enabled": true}}`, word)
		case "DB-WORD/0a1b":
			answer(w, 200, `{"value": ""}`)
		case "odd":
			answer(w, 200, `{}`)
		case "private":
			answer(w, 403, `{"error": {"code": "Forbidden", "message": "Caller is not authorized.", "innererror": {"code": "ForbiddenByRbac"}}}`)
		case "busy":
			answer(w, 503, "")
		default:
			answer(w, 404, `{"error": {"code": "SecretNotFound", "message": "It is not in this key vault."}}`)
		}
	})
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked", r.URL) })
	return mux
}

func TestAzureKeyVault(t *testing.T) {
	t.Setenv("AZURE_AUTHORITY_HOST", "")
	testJob{cloud: azure(t, "login.microsoftonline.com", "vault.azure.net")}.check(t, azureJSON, map[change]outcome{
		{}:                 gives(word),
		{".net/", ".net"}:  gives(word),
		{"null", `"0a1b"`}: gives(""),

		{"DB-WORD", "busy"}:              fails("reading busy from Azure Key Vault: status 503"),
		{"DB-WORD", "odd"}:               refuses("the answer holds no value"),
		{"DB-WORD", "none"}:              refuses("Azure Key Vault has no none (status 404: SecretNotFound: It is not in this key vault.)"),
		{"DB-WORD", "private"}:           refuses("status 403: Forbidden: Caller is not authorized."),
		{"app-1", "app-2"}:               refuses("logging in to Azure: status 400: unauthorized_client: AADSTS700016: No such application. Trace ID: 1"),
		{"vault.azure.net", "else.test"}: refuses("invalid_resource"),
		{"DB-WORD", "../keys"}:           refuses("is no secret of Azure Key Vault"),
		{"https", "http"}:                refuses("set the variable AZURE_KEY_VAULT_SERVER_URL"),
		{"tenant-1", "../x"}:             refuses("AZURE_TENANT_ID"),
		{`"app-1"`, "null"}:              refuses("AZURE_CLIENT_ID"),
		{"$ID_TOKEN", "$UNSET"}:          refuses("add id_tokens"),
	})
}

func TestAnotherOfAzuresClouds(t *testing.T) {
	t.Setenv("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.us/")
	j := testJob{cloud: azure(t, "login.microsoftonline.us", "vault.usgovcloudapi.net")}
	j.check(t, strings.Replace(azureJSON, "azure.net", "usgovcloudapi.net", 1), map[change]outcome{{}: gives(word)})
}
