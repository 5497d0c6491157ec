package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	podcache "github.com/podrunner/gitlab-runner/helpers/cache"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

// oddKey has all that a URL, a header or a signature could trip over.
const oddKey = "a b/c+d=é&?#%41  ~*'(x)\n:@"

// open gives a Store that knows only the identity that the test hands it: none asks a real cloud.
func open(t *testing.T, settings config.Cache, id identity) *Store {
	t.Helper()
	store, err := newStore(&config.Runner{Token: "glrt-AbCdEfGhIjKlMnOp", Cache: settings}, id)
	require.NoError(t, err)
	return store
}

// inMemory answers every request with a handler, whatever its host.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	m.ServeHTTP(answer, r)
	response := answer.Result()
	response.Request = r
	return response, r.Context().Err()
}

func clientOf(handler http.HandlerFunc) *http.Client {
	return &http.Client{Transport: inMemory{handler}}
}

func deps(key string, fallbacks ...string) job.Cache {
	return job.Cache{Key: key, FallbackKeys: fallbacks, Paths: []string{"deps"}}
}

func newTicket() job.Ticket {
	return job.Ticket{ProjectID: 42, Taken: time.Now(), Timeout: 3 * time.Hour}
}

func planOf(entries ...job.Cache) *plan.Plan {
	return &plan.Plan{Cache: plan.Cache{Entries: entries}, Flags: map[string]bool{}}
}

func signed(t *testing.T, store *Store, entries ...job.Cache) (*plan.Plan, job.Ticket) {
	t.Helper()
	p, ticket := planOf(entries...), newTicket()
	require.NoError(t, store.Sign(t.Context(), p, &ticket))
	return p, ticket
}

// pod is a job whose real cache stages talk to the store's Handler.
type pod struct{ *stagetest.Job }

func newPod(t *testing.T, store *Store, c job.Cache, variables ...string) pod {
	j := stagetest.New(t, variables...)
	p, ticket := signed(t, store, c)
	j.Plan.Cache, j.Runner = p.Cache, inMemory{store.Handler(ticket)}
	return pod{j}
}

func (p pod) save(t *testing.T, content string) string {
	p.Write("deps/file", content)
	podcache.Save(t.Context(), p.Job.Job, true)
	return p.Output()
}

func (p pod) restore(t *testing.T) string {
	queue := inputs.NewQueue(p.Job.Job)
	defer queue.Close()
	require.NoError(t, queue.Add(t.Context(), podcache.Restores).Finish(t.Context()))
	return p.Files()["deps/file"]
}

// inParts makes a pod move what large gives in three parts.
var inParts = []string{"FF_USE_PARALLEL_CACHE_TRANSFER=true", "CACHE_CHUNK_SIZE=1", "CACHE_COMPRESSION_LEVEL=fastest"}

func large() string { return strings.Repeat("0123456789a", 1<<20) }

func ask(t *testing.T, handler http.Handler, request plan.LinkRequest) (plan.SignedRequest, int) {
	t.Helper()
	body, err := json.Marshal(request)
	require.NoError(t, err)
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, plan.CacheLinkPath, bytes.NewReader(body)))
	var link plan.SignedRequest
	require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &link))
	return link, answer.Code
}

func parse(t *testing.T, link plan.SignedRequest) *url.URL {
	t.Helper()
	address, err := url.Parse(link.URL)
	require.NoError(t, err)
	return address
}

func fixedS3() config.Cache {
	return config.Cache{Type: "s3", Shared: true, S3: config.S3{
		ServerAddress: "s3.invalid", BucketName: "bucket", BucketLocation: "eu-west-1", AccessKey: "id", SecretKey: "top-secret",
	}}
}

func TestObjectsHaveGitLabRunnersNames(t *testing.T) {
	const hashed = "0d/0d6e4079e36703ebd37c00722f5891d28b0e2811dc114b129215123adcce3605" // Of "main".
	short := (&config.Runner{Token: "glrt-AbCdEfGhIjKlMnOp"}).ShortToken()
	for _, c := range []struct {
		path, key       string
		shared, hashing bool
		want            []string
	}{
		{"", "main", true, false, []string{"project/42/main", "project/42/" + hashed}},
		{"/a//b/", "main", true, true, []string{"a/b/project/42/" + hashed, "a/b/project/42/main"}},
		{"a", "main", false, false, []string{"a/runner/" + short + "/project/42/main", "a/runner/" + short + "/project/42/" + hashed}},
		{"", "../7/x", true, false, []string{"project/42/7/x", "project/42/" + shard("../7/x")}},
		{"", "..", true, false, nil},
		{"", "..", true, true, []string{"project/42/" + shard("..")}},
		{"", hashed, true, false, []string{"project/42/" + shard(hashed)}},
	} {
		settings := fixedS3()
		settings.Path, settings.Shared = c.path, c.shared
		p, ticket := planOf(deps(c.key)), newTicket()
		p.Flags["FF_HASH_CACHE_KEYS"] = c.hashing
		require.NoError(t, open(t, settings, identity{}).Sign(t.Context(), p, &ticket))
		assert.Equal(t, c.want, ticket.CacheObjects, c)
		assert.Equal(t, c.want[:min(len(c.want), 1)], ticket.CacheUploads, c)
	}
}

func shard(key string) string { return plan.HashCacheKey(key)[:2] + "/" + plan.HashCacheKey(key) }

func TestAJobReachesOnlyItsOwnObjects(t *testing.T) {
	store := open(t, fixedS3(), identity{})
	pull, push := deps("pull"), deps("push")
	pull.Policy, push.Policy = "pull", "push"
	p, ticket := signed(t, store, deps("topic", "main"), pull, push)
	for key, want := range map[string][2]bool{"topic": {true, true}, "main": {true, false}, "pull": {true, false}, "push": {false, true}} {
		object := p.Cache.Objects[key][0]
		assert.Equal(t, want, [2]bool{object.Get.URL != "", object.Put.URL != ""}, key)
	}
	encoded, err := json.Marshal(p)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), "top-secret")

	for request, want := range map[plan.LinkRequest]int{
		{Method: "GET", Object: "project/42/main"}:                     200,
		{Method: "PUT", Object: "project/42/topic"}:                    200,
		{Method: "DELETE", Object: "project/42/topic", UploadID: "id"}: 200,
		{Method: "DELETE", Object: "project/42/topic"}:                 403,
		{Method: "PUT", Object: "project/42/main"}:                     403,
		{Method: "POST", Object: "project/42/pull"}:                    403,
		{Method: "GET", Object: "project/43/main"}:                     403,
		{Method: "GET", Object: "project/42/main/../other"}:            403,
		{Method: "PATCH", Object: "project/42/topic"}:                  403,
	} {
		_, status := ask(t, store.Handler(ticket), request)
		assert.Equal(t, want, status, request)
	}
}

type signerFunc func(context.Context) error

func (f signerFunc) sign(ctx context.Context, _ plan.LinkRequest, _ time.Duration) (plan.SignedRequest, error) {
	return plan.SignedRequest{}, f(ctx)
}

func TestSigningIsBoundedAndCanBeMadeUpFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &Store{signer: signerFunc(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })}
		start, ticket := time.Now(), newTicket()
		require.NoError(t, store.Sign(t.Context(), planOf(), &ticket))
		assert.Zero(t, time.Since(start), "a job with no cache")

		p := planOf(deps("a", "b", "c", "d", "e", "f"))
		assert.ErrorIs(t, store.Sign(t.Context(), p, &ticket), context.DeadlineExceeded)
		assert.Equal(t, signTimeout, time.Since(start))
		assert.Equal(t, "project/42/a", p.Cache.Objects["a"][0].Name)
		assert.Equal(t, []string{"project/42/a"}, ticket.CacheUploads)

		store.signer = signerFunc(func(context.Context) error { return errors.New("no credentials") })
		j := pod{stagetest.New(t)}
		j.Plan.Cache, j.Runner = p.Cache, inMemory{store.Handler(ticket)}
		assert.Regexp(t, "the runner could not sign the request: .*no credentials", j.save(t, "text"))
	})
}

func TestWithNoBucketThePlanIsLeftAlone(t *testing.T) {
	p, ticket := signed(t, open(t, config.Cache{}, identity{}), deps("main"))
	assert.Equal(t, planOf(deps("main")), p)
	assert.Empty(t, ticket.CacheObjects)
}

func TestBadSettingsNameTheirCure(t *testing.T) {
	s3 := func(edit func(*config.S3)) config.Cache {
		settings := fixedS3()
		edit(&settings.S3)
		return settings
	}
	for want, settings := range map[string]config.Cache{
		"use s3, gcs or azure":               {Type: "ftp"},
		"[runners.cache.s3] has no Bucket":   {Type: "S3v2"},
		"[runners.cache.gcs] has no Bucket":  {Type: "gcs"},
		"both AccountName and ContainerName": {Type: "azure"},
		"host or host:port":                  s3(func(s *config.S3) { s.ServerAddress = "me:top-secret@s3.invalid/path" }),
		"use S3, KMS or DSSE-KMS":            s3(func(s *config.S3) { s.ServerSideEncryption = "rot13" }),
		"use iam or access-key":              s3(func(s *config.S3) { s.AuthenticationType = "password" }),
		"set AccessKey and SecretKey too":    s3(func(s *config.S3) { s.AuthenticationType, s.AccessKey = "access-key", "" }),
		"is not PEM":                         {Type: "gcs", GCS: config.GCS{BucketName: "b", AccessID: "a", PrivateKey: "top-secret"}},
		"needs an AccessID":                  {Type: "gcs", GCS: config.GCS{BucketName: "b", PrivateKey: "top-secret"}},
		"is not base64":                      {Type: "azure", Azure: config.Azure{AccountName: "a", ContainerName: "c", AccountKey: "top-secret"}},
	} {
		_, err := newStore(&config.Runner{Cache: settings}, identity{})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "top-secret")
	}
}

func TestAFolderServesAsABucket(t *testing.T) {
	store := NewFolder(t.TempDir() + "/caches")
	for _, key := range []string{"a", "a/b", oddKey} {
		assert.NotContains(t, newPod(t, store, deps(key)).save(t, key), "WARNING")
	}
	for _, key := range []string{"a", "a/b", oddKey} {
		assert.Equal(t, key, newPod(t, store, deps("missing", key)).restore(t))
	}
	_, ticket := signed(t, store, deps("other"))
	answer := httptest.NewRecorder()
	store.Handler(ticket).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, folderPath+"?name=project/42/a", nil))
	assert.Equal(t, http.StatusForbidden, answer.Code)
}
