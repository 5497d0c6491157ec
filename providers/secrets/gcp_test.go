package secrets

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const gcpJSON = `{"token": "$ID_TOKEN", "gcp_secret_manager": {"name": "db", "version": "latest", "server": {"project_number": "42",
	"workload_identity_federation_pool_id": "ci", "workload_identity_federation_provider_id": "gitlab", "jwt": "$ID_TOKEN"}}}`

// google stands in for the Security Token Service and Secret Manager.
func google(t *testing.T, logins *int) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST sts.googleapis.com/v1/token", func(w http.ResponseWriter, r *http.Request) {
		*logins++
		assert.NoError(t, r.ParseForm())
		assert.Empty(t, r.Header.Get("Authorization"))
		audience := r.PostForm.Get("audience")
		assert.Equal(t, url.Values{
			"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
			"requested_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
			"subject_token_type":   {"urn:ietf:params:oauth:token-type:id_token"},
			"scope":                {"https://www.googleapis.com/auth/cloud-platform"},
			"subject_token":        {idToken},
			"audience":             {audience},
		}, r.PostForm)
		if audience != "//iam.googleapis.com/projects/42/locations/global/workloadIdentityPools/ci/providers/gitlab" {
			answer(w, 400, `{"error": "invalid_target", "error_description": "No pool takes %s."}`, idToken)
			return
		}
		answer(w, 200, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3599}`, accessToken)
	})
	mux.HandleFunc("GET secretmanager.googleapis.com/v1/projects/{name...}", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer "+accessToken, r.Header.Get("Authorization"))
		// 3808858755 is the check value of CRC-32C: the sum of "123456789".
		switch r.PathValue("name") {
		case "42/secrets/db/versions/latest:access":
			answer(w, 200, `{"payload": {"data": "aHVudGVyMmh1bnRlcjI="}}`)
		case "42/secrets/db/versions/1:access", "other-project/secrets/db/versions/latest:access":
			answer(w, 200, `{"payload": {"data": "MTIzNDU2Nzg5", "dataCrc32c": "3808858755"}}`)
		case "42/secrets/damaged/versions/latest:access":
			answer(w, 200, `{"payload": {"data": "aHVudGVyMmh1bnRlcjI=", "dataCrc32c": "3808858755"}}`)
		case "42/secrets/keystore/versions/latest:access":
			answer(w, 200, `{"payload": {"data": "/u0A"}}`)
		case "42/secrets/odd/versions/latest:access":
			answer(w, 200, `{}`)
		case "42/secrets/private/versions/latest:access":
			answer(w, 403, `{"error": {"code": 403, "message": "Denied to %s.", "status": "PERMISSION_DENIED"}}`, accessToken)
		case "42/secrets/busy/versions/latest:access":
			answer(w, 429, `{"error": {"code": 429, "message": "Quota exceeded.", "status": "RESOURCE_EXHAUSTED"}}`)
		default:
			answer(w, 404, `{"error": {"code": 404, "message": "Secret not found.", "status": "NOT_FOUND"}}`)
		}
	})
	return mux
}

func TestGoogleSecretManager(t *testing.T) {
	testJob{cloud: google(t, new(int))}.check(t, gcpJSON, map[change]outcome{
		{}:                   gives(word),
		{`"latest"`, "null"}: gives(word),
		{`"latest"`, "1"}:    gives("123456789"),
		{"db", "projects/other-project/secrets/db"}: gives("123456789"),
		{"db", "keystore"}:                          gives("\xfe\xed\x00"),
		{`"gcp_secret_manager": {"name": "db"`, `"file": false, "gcp_secret_manager": {"name": "keystore"`}: refuses("it is binary"),

		{"db", "damaged"}:              fails("does not match its checksum"),
		{"db", "odd"}:                  fails("lacks the value"),
		{"db", "busy"}:                 fails("status 429: RESOURCE_EXHAUSTED: Quota exceeded."),
		{"db", "none"}:                 refuses("has no projects/42/secrets/none/versions/latest (status 404: NOT_FOUND: Secret not found.)"),
		{"db", "private"}:              refuses("status 403: PERMISSION_DENIED: Denied to [MASKED].; check"),
		{`"ci"`, `"other"`}:            refuses("logging in to Google: status 400: invalid_target: No pool takes [MASKED]."),
		{"db", "db/../x?"}:             refuses("is no secret of Google Secret Manager"),
		{`"42"`, "null"}:               refuses("set the variables GCP_PROJECT_NUMBER"),
		{`"jwt": "$ID`, `"jwt": "$NO`}: refuses("add id_tokens"),
	})
}

func TestEachLoginIsMadeOnce(t *testing.T) {
	logins := 0
	j := testJob{cloud: google(t, &logins)}

	_, _, err := j.resolve(t, fmt.Sprintf(`{"A": %s, "B": %[1]s, "C": %s}`, gcpJSON, strings.Replace(gcpJSON, `"ci"`, `"other"`, 1)))

	require.ErrorContains(t, err, "secret C: logging in")
	assert.Equal(t, 2, logins)
}
