package cache

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const googleEmail = "cache@project.iam.invalid"

var googleKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		panic(err)
	}
	return key
})

// checkGoogle judges a request as it arrives, by the V4 signing process that Cloud Storage documents.
func checkGoogle(r *http.Request, now time.Time) error {
	query := r.URL.Query()
	signature, err := hex.DecodeString(query.Get("X-Goog-Signature"))
	query.Del("X-Goog-Signature")
	signedAt, dateErr := time.Parse("20060102T150405Z", query.Get("X-Goog-Date"))
	life, lifeErr := time.ParseDuration(query.Get("X-Goog-Expires") + "s")
	if err := errors.Join(err, dateErr, lifeErr); err != nil {
		return err
	}
	if life > 7*24*time.Hour || now.After(signedAt.Add(life)) {
		return errors.New("expired")
	}
	scope := signedAt.Format("20060102") + "/auto/storage/goog4_request"
	if query.Get("X-Goog-Credential") != googleEmail+"/"+scope {
		return errors.New("unknown account")
	}
	names := query.Get("X-Goog-SignedHeaders")
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Goog-") && !strings.Contains(names, strings.ToLower(name)) {
			return errors.New("unsigned header")
		}
	}
	r.Header.Set("Host", r.Host)
	var headers, path strings.Builder
	for name := range strings.SplitSeq(names, ";") {
		fmt.Fprintf(&headers, "%s:%s\n", name, strings.Join(strings.Fields(r.Header.Get(name)), " "))
	}
	for segment := range strings.SplitSeq(r.URL.Path[1:], "/") {
		path.WriteString("/" + strings.ReplaceAll(url.QueryEscape(segment), "+", "%20"))
	}
	canonical := fmt.Sprintf("%s\n%s\n%s\n%s\n%s\nUNSIGNED-PAYLOAD", r.Method, &path, query.Encode(), &headers, names)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%x", query.Get("X-Goog-Algorithm"), query.Get("X-Goog-Date"), scope, sha256.Sum256([]byte(canonical))))
	return rsa.VerifyPKCS1v15(&googleKey().PublicKey, crypto.SHA256, sum[:], signature)
}

// signBlob is the IAM service, for a caller with the token "granted".
func signBlob(w http.ResponseWriter, r *http.Request) {
	var question struct{ Payload []byte }
	if r.URL.String() != "https://iamcredentials.cloud.invalid/v1/projects/-/serviceAccounts/"+googleEmail+":signBlob" ||
		r.Header.Get("Authorization") != "Bearer granted" || json.NewDecoder(r.Body).Decode(&question) != nil {
		http.Error(w, `{"error":{"message":"Permission denied"}}`, http.StatusForbidden)
		return
	}
	sum := sha256.Sum256(question.Payload)
	signature, _ := rsa.SignPKCS1v15(nil, googleKey(), crypto.SHA256, sum[:])
	_ = json.NewEncoder(w).Encode(map[string][]byte{"signedBlob": signature})
}

func googleIdentity(token, file, account string) identity {
	return identity{
		client: clientOf(signBlob),
		google: func(context.Context) (*google.Credentials, error) {
			return &google.Credentials{JSON: []byte(file), TokenSource: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})}, nil
		},
		googleAccount: func(context.Context) (string, error) { return account, nil },
	}
}

func gcsOf(settings config.GCS) config.Cache {
	settings.BucketName, settings.UniverseDomain = "bucket", "cloud.invalid"
	return config.Cache{Type: "gcs", Shared: true, GCS: settings}
}

func TestGoogleSignaturesHold(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(googleKey())
	require.NoError(t, err)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	oldKey := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(googleKey())}))
	keyJSON := fmt.Sprintf("{\r\n\"client_email\": %q, \"private_key\": %q}", googleEmail, key)
	file := filepath.Join(t.TempDir(), "key.json")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+keyJSON), 0o600))
	federated := `{"service_account_impersonation_url":"https://iam.invalid/v1/projects/-/serviceAccounts/` + googleEmail + `:generateAccessToken"}`

	for name, c := range map[string]struct {
		config.GCS
		identity
	}{
		"key":               {GCS: config.GCS{AccessID: googleEmail, PrivateKey: key}},
		"pasted key":        {GCS: config.GCS{AccessID: googleEmail, PrivateKey: strings.ReplaceAll(oldKey, "\n", `\n`)}},
		"file":              {GCS: config.GCS{CredentialsFile: file}},
		"own key":           {identity: googleIdentity("", keyJSON, "")},
		"workload identity": {identity: googleIdentity("granted", "", googleEmail)},
		"federation":        {identity: googleIdentity("granted", federated, "other")},
		"named account":     {config.GCS{AccessID: googleEmail}, googleIdentity("granted", "", "other")},
	} {
		t.Run(name, func(t *testing.T) {
			p, ticket := signed(t, open(t, gcsOf(c.GCS), c.identity), deps(oddKey))
			check := func(method string, link plan.SignedRequest, at time.Time) error {
				r := httptest.NewRequest(method, link.URL, nil)
				r.Header = link.Header.Clone()
				assert.Equal(t, "storage.cloud.invalid/bucket/project/42/"+oddKey, r.Host+r.URL.Path)
				return checkGoogle(r, at)
			}
			object := p.Cache.Objects[oddKey][0]
			assert.NoError(t, check(http.MethodGet, object.Get, ticket.Deadline()))
			assert.NoError(t, check(http.MethodPut, object.Put, ticket.Deadline()))
			assert.Error(t, check(http.MethodPut, object.Get, time.Now()))
			assert.Error(t, check(http.MethodGet, object.Get, ticket.Deadline().Add(time.Hour)))
		})
	}
}

func TestGoogleRefusalsNameTheirCure(t *testing.T) {
	file := filepath.Join(t.TempDir(), "federation.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"type":"external_account"}`), 0o600))
	for want, settings := range map[string]config.GCS{
		"Permission denied (the runner needs the Service Account Token Creator role": {},
		"name it in GOOGLE_APPLICATION_CREDENTIALS":                                  {CredentialsFile: file},
	} {
		ticket := newTicket()
		store := open(t, gcsOf(settings), googleIdentity("refused", "", googleEmail))
		assert.ErrorContains(t, store.Sign(t.Context(), planOf(deps("main")), &ticket), want)
	}
}
