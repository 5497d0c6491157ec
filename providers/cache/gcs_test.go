package cache

import (
	"cmp"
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

// The inputs and the digests of their canonical requests are Google's, from the V4 signing cases of
// its conformance tests (github.com/googleapis/conformance-tests, Apache-2.0).
func TestGooglesPublishedVectors(t *testing.T) {
	for digest, c := range map[string]struct {
		method, bucket, object, domain, day string
		seconds                             int
		header                              http.Header
	}{
		"00e2fb794ea93d7adb703edaebdd509821fcc7d4f1a79ac5c8d2b394df109320": {},
		"78742860705da91404222d5d66ff89850292471199c3c2808d116ad12e6177b4": {method: http.MethodPut},
		"779f19fdb6fd381390e2d5af04947cf21750277ee3c20e0c97b7e46a1dff8907": {day: "20190301", seconds: 20},
		"a139afbf35ac30e9864f63197f79609731ab1b0ca166e2a456dba156fcd3f9ce": {bucket: "test-bucket2", object: "test-object2"},
		"f1d206dd8cbe1b892d4081ccddae0927d9f5fee5653fb2a2f43e7c20ed455cad": {object: "path/with/slashes/under_score/amper&sand/file.ext", header: http.Header{"header/name/with/slash": {"should-be-encoded"}}},
		"63c601ecd6ccfec84f1113fc906609cbdf7651395f4300cecd96ddd2c35164f8": {object: "/path/with/slashes/under_score/amper&sand/file.ext"},
		"59c1ac1a6ee7d773d5c4487ecc861d60b71c4871dd18fc7d8485fac09df1d296": {header: http.Header{"BAR": {"BAR-value"}, "foo": {"foo-value"}}},
		"a2a6df7e6bd818894e1f60ac3c393901b512ca1cf1061ba602dace3fb38c19a6": {header: http.Header{"BAR": {"2023-02-10T03:"}, "foo": {"2023-02-10T02:00:00Z"}}},
		"19153e83555808dbfeb8969043cc8ce8d5db0cce91dc11fb9df58b8130f09d42": {header: http.Header{"collapsed": {"abc    def"}, "leading": {"    xyz"}, "trailing": {"abc    "}, "tabs": {"\tabc\t\t\t\tdef\t"}}},
		"4df8e486146c31f1c8cd4e4c730554cde4326791ba48ec11fa969a3de064cd7f": {header: http.Header{"multiple": {" xyz ,  abc, def  , xyz   "}}},
		"66a45104eba8bdd9748723b45cbd54c3f0f6dba337a5deb9fb6a66334223dc06": {header: http.Header{"X-Goog-Encryption-Algorithm": {"AES256"}, "X-Goog-Encryption-Key": {"key"}, "X-Goog-Encryption-Key-Sha256": {"key-hash"}}},
		"31ff08f2cd5e6f02cc5ded6d74bb90ad97322b49b30d0cba130fcc473f85e822": {domain: "domain.com"},
	} {
		g, err := newGCS(config.GCS{BucketName: cmp.Or(c.bucket, "test-bucket"), UniverseDomain: c.domain}, 0, identity{})
		require.NoError(t, err)
		day := cmp.Or(c.day, "20190201")
		now, err := time.Parse("20060102T15", day+"T09")
		require.NoError(t, err)
		account := googleAccount{"test-iam-credentials@dummy-project-id.iam.gserviceaccount.com", func(_ context.Context, text []byte) ([]byte, error) {
			assert.Equal(t, "GOOG4-RSA-SHA256\n"+day+"T090000Z\n"+day+"/auto/storage/goog4_request\n"+digest, string(text), "%+v", c)
			return []byte{0xab}, nil
		}}
		request := plan.LinkRequest{Method: cmp.Or(c.method, http.MethodGet), Object: cmp.Or(c.object, "test-object")}
		link, err := g.signAs(t.Context(), account, request, c.header, now, time.Duration(cmp.Or(c.seconds, 10))*time.Second)
		require.NoError(t, err)
		assert.Equal(t, "ab", parse(t, link).Query().Get("X-Goog-Signature"))
	}
}

func TestGoogleEnforcesTheSizeLimit(t *testing.T) {
	settings := gcsOf(config.GCS{})
	settings.MaxUploadedArchiveSize = 1000
	p, _ := signed(t, open(t, settings, googleIdentity("granted", "", googleEmail)), deps("main"))
	object := p.Cache.Objects["main"][0]
	assert.Empty(t, object.Get.Header)
	assert.Equal(t, "0,1000", object.Put.Header.Get("X-Goog-Content-Length-Range"))
	r := httptest.NewRequest(http.MethodPut, object.Put.URL, nil)
	r.Header = object.Put.Header
	assert.NoError(t, checkGoogle(r, time.Now()))
	r.Header.Set("X-Goog-Content-Length-Range", "0,1001")
	assert.Error(t, checkGoogle(r, time.Now()))
}
