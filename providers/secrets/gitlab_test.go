package secrets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

// openBao stands in for a server that takes a login only with the read.
func openBao(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		login := map[string]string{}
		for _, name := range []string{"jwt", "role"} {
			text, err := base64.RawURLEncoding.DecodeString(r.Header.Get("X-Vault-Inline-Auth-Parameter-" + name))
			var parameter map[string]string
			assert.NoError(t, err)
			assert.NoError(t, json.Unmarshal(text, &parameter))
			login[parameter["key"]] = parameter["value"]
		}
		assert.Equal(t, http.MethodGet, r.Method)
		assert.Empty(t, r.Header.Get("X-Vault-Token"))
		switch {
		case r.Header.Get("X-Vault-Inline-Auth-Path") != "auth/ci/login" || login["jwt"] != idToken || login["role"] != "all":
			answer(w, 400, `{"errors": ["cannot log in with %s"]}`, login["jwt"])
		case r.URL.Path == "/v1/project_1/kv/data/explicit/$ID_TOKEN":
			answer(w, 200, `{"data": {"data": {"value": %q, "count": 1}, "metadata": {"version": 1}}}`, word)
		default:
			answer(w, 404, `{"errors": []}`)
		}
	}
}

func TestGitLabsSecretsManager(t *testing.T) {
	server := httptest.NewServer(openBao(t))
	defer server.Close()
	locator := fmt.Sprintf(`{"path": "explicit/$ID_TOKEN", "field": "value", "engine": {"name": "kv-v2", "path": "project_1/kv"},
		"server": {"url": %q, "inline_auth": {"jwt": %q, "role": "all", "auth_mount": "ci"}}}`, server.URL, idToken)

	testJob{}.check(t, `{"gitlab_secrets_manager": `+locator+`}`, map[change]outcome{
		{}: gives(word),
		{`"ci"`, `"other", "path": "auth/ci/login"`}: gives(word),

		{`"all"`, `"none"`}:    refuses("from GitLab's secrets manager: status 400: cannot log in with [MASKED]; check"),
		{"explicit", "other"}:  refuses(`has no value for field "value" at project_1/kv/data/other/$ID_TOKEN (status 404)`),
		{`"value"`, `"other"`}: refuses(`has no value for field "other"`),
		{`"value"`, `"count"`}: refuses(`has no string in field "count"`),
		{locator, "{}"}:        refuses("check that it is turned on"),
	})
}
