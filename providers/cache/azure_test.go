package cache

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/pem"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
)

// The account's name is the first label of its host, and the server is on 127.0.0.1.
const azureAccount, accountKey, delegationKey = "127", "account key", "delegation key"

// blobServer checks each SAS as Azure documents it, and speaks Put Blob, Put Block, Put Block List and Get Blob.
type blobServer struct {
	mu          sync.Mutex
	blobs       map[string][]byte
	blocks      map[string][]byte
	keys        map[string]string
	delegations int
}

func (s *blobServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	query, name := r.URL.Query(), r.URL.Path
	switch operation := r.Method + " " + query.Get("comp") + " " + r.Header.Get("X-Ms-Blob-Type"); {
	case operation == "POST userdelegationkey " && r.Header.Get("Authorization") == "Bearer granted":
		s.delegate(w, body)
	case !validSAS(r):
		http.Error(w, "<Error><Code>AuthenticationFailed</Code></Error>", http.StatusForbidden)
	case operation == "GET  " && s.blobs[name] == nil:
		http.NotFound(w, r)
	case operation == "GET  ":
		w.Header().Set("ETag", `"tag"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(s.blobs[name]))
	case operation == "PUT  BlockBlob":
		s.blobs[name], s.keys[name] = body, r.Header.Get("X-Ms-Meta-Cachekey")
	case operation == "PUT block " && len(query.Get("blockid")) == base64.StdEncoding.EncodedLen(64):
		s.blocks[query.Get("blockid")] = body
	case operation == "PUT blocklist ":
		var list struct{ Latest []string }
		_ = xml.Unmarshal(body, &list)
		s.blobs[name], s.keys[name] = nil, r.Header.Get("X-Ms-Meta-Cachekey")
		for _, id := range list.Latest {
			s.blobs[name] = append(s.blobs[name], s.blocks[id]...)
		}
	default:
		w.WriteHeader(http.StatusBadRequest)
	}
}

func (s *blobServer) delegate(w http.ResponseWriter, body []byte) {
	var span struct{ Start, Expiry string }
	_ = xml.Unmarshal(body, &span)
	s.delegations++
	w.Header().Set("Content-Type", "application/xml")
	fmt.Fprintf(w, `<UserDelegationKey><SignedOid>o</SignedOid><SignedTid>t</SignedTid><SignedStart>%s</SignedStart>
		<SignedExpiry>%s</SignedExpiry><SignedService>b</SignedService><SignedVersion>2025-01-05</SignedVersion><Value>%s</Value></UserDelegationKey>`,
		span.Start, span.Expiry, base64.StdEncoding.EncodeToString([]byte(delegationKey)))
}

func validSAS(r *http.Request) bool {
	query := r.URL.Query()
	query.Set("resource", "/blob/"+azureAccount+r.URL.Path)
	key, fields := accountKey, "sp st se resource si sip spr sv sr snapshot ses rscc rscd rsce rscl rsct"
	if query.Has("skoid") {
		key, fields = delegationKey, "sp st se resource skoid sktid skt ske sks skv saoid suoid scid skdutid sduoid sip spr sv sr snapshot ses srh srq rscc rscd rsce rscl rsct"
	}
	var values []string
	for field := range strings.FieldsSeq(fields) {
		values = append(values, query.Get(field))
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(strings.Join(values, "\n")))
	until, _ := time.Parse(time.RFC3339, query.Get("se"))
	// Azure's clock may be behind, and an account with an expiry policy refuses a link that has no start.
	from, err := time.Parse(time.RFC3339, query.Get("st"))
	return err == nil && time.Since(from) > 10*time.Minute && query.Get("st") >= query.Get("skt") &&
		query.Get("sig") == base64.StdEncoding.EncodeToString(mac.Sum(nil)) && time.Now().Before(until) &&
		(!query.Has("ske") || query.Get("se") <= query.Get("ske")) &&
		query.Get("sr") == "b" && query.Get("sp") == map[string]string{"GET": "r", "PUT": "w"}[r.Method]
}

type azureToken string

func (t azureToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestCachesInAzure(t *testing.T) {
	blobs := &blobServer{blobs: map[string][]byte{}, blocks: map[string][]byte{}, keys: map[string]string{}}
	server := httptest.NewTLSServer(blobs)
	defer server.Close()
	storeWith := func(key, token string) *Store {
		return open(t, config.Cache{Type: "azure", Shared: true, Azure: config.Azure{
			AccountName: azureAccount, StorageDomain: strings.TrimPrefix(server.URL, "https://127."),
			ContainerName: "caches", AccountKey: base64.StdEncoding.EncodeToString([]byte(key)),
		}}, identity{client: server.Client(), azure: func() (azcore.TokenCredential, error) { return azureToken(token), nil }})
	}
	trusting := func(store *Store, key string, variables ...string) pod {
		p := newPod(t, store, deps(key), variables...)
		p.Plan.Server.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		return p
	}

	for name, store := range map[string]*Store{"key": storeWith(accountKey, ""), "identity": storeWith("", "granted")} {
		assert.NotContains(t, trusting(store, oddKey).save(t, name), "WARNING", name)
		assert.Equal(t, name, trusting(store, oddKey).restore(t))
	}
	assert.Equal(t, 1, blobs.delegations)
	assert.Contains(t, blobs.blobs, "/caches/project/42/"+oddKey)

	alone := trusting(storeWith(accountKey, ""), "large", inParts...)
	alone.Runner = nil
	assert.NotContains(t, alone.save(t, large()), "WARNING", "blocks need no runner")
	assert.Len(t, blobs.blocks, 3)
	assert.Equal(t, "large", blobs.keys["/caches/project/42/large"])
	assert.True(t, large() == trusting(storeWith(accountKey, ""), "large", inParts...).restore(t))

	assert.Contains(t, trusting(storeWith("wrong", ""), "main").save(t, ""), "AuthenticationFailed")
	ticket := newTicket()
	assert.ErrorContains(t, storeWith("", "refused").Sign(t.Context(), planOf(deps("main")), &ticket), "Storage Blob Data Contributor")
}
