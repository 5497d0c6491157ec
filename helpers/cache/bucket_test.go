package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

// scripted is a runner and a store that misbehave on demand. The tests of
// providers/cache run this package against stores that check signatures.
type scripted struct {
	url string

	mu       sync.Mutex
	objects  map[string][]byte
	times    map[string]time.Time
	answers  map[string]func(http.ResponseWriter)
	requests []string
	away     bool
	asked    int
}

func newScripted(t *testing.T) *scripted {
	s := &scripted{objects: map[string][]byte{}, times: map[string]time.Time{}, answers: map[string]func(http.ResponseWriter){}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// once spoils the next request that looks like "PUT /main?by=runner".
func (s *scripted) once(request string, status int, body string) {
	s.answers[request] = func(w http.ResponseWriter) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// forbid refuses the next such request by each signer.
func (s *scripted) forbid(request string) {
	for _, signer := range []string{"plan", "runner"} {
		s.once(request+"?by="+signer, http.StatusForbidden, "<Error><Code>AccessDenied</Code></Error>")
	}
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	request := r.Method + " " + r.RequestURI
	s.requests = append(s.requests, request)
	switch answer := s.answers[request]; {
	case answer != nil:
		delete(s.answers, request)
		answer(w)
	case r.Method == http.MethodPost && !r.URL.Query().Has("part"):
		_, _ = io.WriteString(w, "<InitiateMultipartUploadResult><UploadId>id</UploadId></InitiateMultipartUploadResult>")
	case r.Method != http.MethodGet:
		s.objects[r.URL.Path] = body
	case s.objects[r.URL.Path] == nil:
		http.NotFound(w, r)
	default:
		http.ServeContent(w, r, "", s.times[r.URL.Path], bytes.NewReader(s.objects[r.URL.Path]))
	}
}

func (s *scripted) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asked++; s.away {
		return nil, errors.New("no runner")
	}
	var request plan.LinkRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	link := s.link(request.Object, "runner")
	if request.UploadID != "" {
		link.URL += fmt.Sprintf("&part=%d", request.Part)
	}
	answer := httptest.NewRecorder()
	err := json.NewEncoder(answer).Encode(link)
	return answer.Result(), err
}

func (s *scripted) link(name, signer string) plan.SignedRequest {
	return plan.SignedRequest{URL: s.url + "/" + name + "?by=" + signer, Parts: plan.S3Parts}
}

func (s *scripted) job(t *testing.T, c job.Cache, variables ...string) *stagetest.Job {
	j := onVolume(t, "", c, variables...)
	j.Runner, j.Plan.Cache.Objects = s, map[string][]plan.CacheObject{}
	for _, key := range slices.Concat([]string{c.Key}, c.FallbackKeys) {
		for _, name := range []string{key, "hashed-" + key} {
			link := s.link(name, "plan")
			j.Plan.Cache.Objects[key] = append(j.Plan.Cache.Objects[key], plan.CacheObject{Name: name, Get: link, Put: link})
		}
	}
	return j
}

func TestOnlyAnUploadWaitsForAFreshLink(t *testing.T) {
	for _, signer := range []string{"runner", "plan"} {
		s := newScripted(t)
		s.away = signer == "plan"
		saved(t, s.job(t, deps("main")).Write("deps/a", "text"))
		j := restored(t, s.job(t, deps("topic", "main")))
		assert.Equal(t, map[string]string{"deps/a": "text"}, j.Files())
		by := "?by=plan"
		assert.Equal(t, []string{"PUT /main?by=" + signer, "GET /hashed-topic" + by, "GET /topic" + by, "GET /hashed-main" + by, "GET /main" + by}, s.requests)
		assert.Equal(t, 1, s.asked)
		assert.NotContains(t, j.Output(), "WARNING")
	}
}

func TestAnExpiredLinkIsSignedAgain(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden} {
		s := newScripted(t)
		saved(t, s.job(t, deps("main")).Write("deps/a", "text"))
		s.once("GET /main?by=plan", status, "<Error><Code>ExpiredToken</Code></Error>")
		j := restored(t, s.job(t, deps("main")))
		assert.Equal(t, map[string]string{"deps/a": "text"}, j.Files())
		assert.Contains(t, s.requests, "GET /main?by=runner")
		assert.NotContains(t, j.Output(), "WARNING")
	}
}

func TestAStageWaitsOnlyOnceForARunnerThatIsAway(t *testing.T) {
	s := newScripted(t)
	s.away = true
	for _, name := range []string{"main", "hashed-main"} {
		s.once("GET /"+name+"?by=plan", http.StatusBadRequest, "<Error><Code>ExpiredToken</Code></Error>")
	}
	assert.Contains(t, restored(t, s.job(t, deps("main"))).Output(), "ExpiredToken")
	assert.Equal(t, 1, s.asked)
}

func TestTheNewerLayoutIsRestored(t *testing.T) {
	s := newScripted(t)
	for _, name := range []string{"main", "hashed-main"} {
		saved(t, s.job(t, deps(name)).Write("deps/a", name))
	}
	for i, name := range []string{"hashed-main", "main"} {
		s.times["/"+name] = time.Date(2020+i, 1, 1, 0, 0, 0, 0, time.UTC)
		assert.Equal(t, name, restored(t, s.job(t, deps("main"))).Files()["deps/a"])
	}
	s.forbid("GET /main")
	assert.Equal(t, "hashed-main", restored(t, s.job(t, deps("main"))).Files()["deps/a"])
}

func TestTroubleWithTheBucketIsAWarning(t *testing.T) {
	s := newScripted(t)
	s.forbid("GET /main")
	s.once("PUT /main?by=runner", http.StatusServiceUnavailable, "<Error><Code>SlowDown</Code></Error>")
	j := saved(t, restored(t, s.job(t, deps("main"))).Write("deps/a", ""))
	assert.Regexp(t, `(?s)WARNING: Failed to extract cache: .*AccessDenied.*may not list the bucket.*SlowDown. Trying again.*Created cache`, j.Output())
	assert.NotContains(t, j.Output(), "by=")
}

func TestAnArchiveOverTheLimitIsNotUploaded(t *testing.T) {
	s := newScripted(t)
	j := saved(t, s.job(t, deps("main"), "CACHE_MAX_UPLOADED_ARCHIVE_SIZE=10").Write("deps/a", ""))
	assert.Contains(t, j.Output(), "CACHE_MAX_UPLOADED_ARCHIVE_SIZE allows 10")
	j = s.job(t, deps("main"), "CACHE_MAX_UPLOADED_ARCHIVE_SIZE=99999").Write("deps/a", "")
	j.Plan.Cache.MaxUploadSize = 20
	assert.Contains(t, saved(t, j).Output(), "MaxUploadedArchiveSize allows 20")
	assert.Empty(t, s.requests)
}

func TestAnArchiveTooLargeForOneRequest(t *testing.T) {
	const begin, part, finish, abort = "POST /main?by=runner", "PUT /main?by=runner&part=1", "POST /main?by=runner&part=0", "DELETE /main?by=runner&part=0"
	for name, c := range map[string]struct {
		spoil    func(*scripted)
		requests []string
		failure  string
	}{
		"goes in parts":  {func(*scripted) {}, []string{begin, part, finish}, ""},
		"needs a runner": {func(s *scripted) { s.away = true }, nil, "must go in parts, and no runner is attached"},
		"part refused":   {func(s *scripted) { s.once(part, 403, "") }, []string{begin, part, abort}, "403"},
		"not joined": {
			func(s *scripted) { s.once(finish, 200, "\n<Error><Code>InvalidPart</Code></Error>") },
			[]string{begin, part, finish, abort}, "could not join the parts: InvalidPart",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			c.spoil(s)
			b, err := newBucket(s.job(t, deps("main")).Job)
			require.NoError(t, err)
			defer b.close()
			b.maxWhole = 3
			sent, err := b.save(t.Context(), "main", func(w io.Writer) error { _, err := io.WriteString(w, "four"); return err })
			if c.failure == "" {
				require.NoError(t, err)
				assert.NoError(t, sent.file.Close())
			} else {
				assert.ErrorContains(t, err, c.failure)
			}
			assert.Equal(t, c.requests, s.requests)
		})
	}
}

func TestPartsStayWithinS3sLimits(t *testing.T) {
	for _, size := range []int64{1, 16 << 20, 16<<20 + 1, 6 << 30, 1 << 40} {
		parts := upload{bucket: &bucket{}, content: io.NewSectionReader(strings.NewReader(""), 0, size)}.split()
		assert.LessOrEqual(t, len(parts), maxParts)
		var total int64
		for i, part := range parts {
			total += part.Size()
			assert.True(t, part.Size() >= minPart || i == len(parts)-1)
		}
		assert.Equal(t, size, total)
	}
}

// inMemory gives a job whose store is reached with no socket, so that the clock can be virtual.
func inMemory(t *testing.T, c job.Cache, serve func(*http.Request) (*http.Response, error)) *stagetest.Job {
	s := &scripted{url: plan.RunnerURL, away: true}
	j := s.job(t, c)
	j.Runner = roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == plan.CacheLinkPath {
			return s.RoundTrip(r)
		}
		return serve(r)
	})
	return j
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func neverAnswer(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func TestAStageHasOneBudgetForSilence(t *testing.T) {
	for name, serve := range map[string]func(*http.Request) (*http.Response, error){
		"no answer": neverAnswer,
		"late answers": func(r *http.Request) (*http.Response, error) {
			latch.Sleep(r.Context(), 25*time.Second)
			return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, context.Cause(r.Context())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			j := inMemory(t, deps("a", "b", "c", "d", "e", "f"), serve).Write("deps/a", "")
			j.Plan.Cache.Entries = slices.Repeat(j.Plan.Cache.Entries, 4)
			for _, stage := range []func(*testing.T, *stagetest.Job) *stagetest.Job{restored, saved} {
				start := time.Now()
				stage(t, j)
				assert.WithinRange(t, time.Now(), start.Add(maxSilence), start.Add(100*time.Second), name)
			}
			assert.Regexp(t, `(?s)extract cache: the store has been silent.*create cache: the store has been silent`, j.Output())
		})
	}
}

func TestAStallAndAnUnnoticedCutAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var object []byte
		tries := map[string]int{}
		serve := func(r *http.Request) (*http.Response, error) {
			if r.URL.Path != "/main" {
				return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
			}
			if tries[r.Method]++; tries[r.Method] == 1 {
				return neverAnswer(r)
			}
			if r.Method == http.MethodPut {
				object, _ = io.ReadAll(r.Body)
			}
			body := object[:min(len(object), 1<<(3*tries[r.Method]))]
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(bytes.NewReader(body))}, nil
		}
		saved(t, inMemory(t, deps("main"), serve).Write("deps/a", "text"))
		assert.Equal(t, map[string]string{"deps/a": "text"}, restored(t, inMemory(t, deps("main"), serve)).Files())
		assert.Equal(t, map[string]int{"PUT": 2, "GET": 3}, tries)
	})
}

func TestACacheGivesWayBeforeMemoryRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, start := inMemory(t, deps("main"), neverAnswer).Write("deps/a", ""), time.Now()
		j.Memory = jobenv.Memory{Limit: 100 << 20, Used: func() int64 { return int64(time.Since(start)/time.Second) * 10 << 20 }}
		restored(t, j)
		assert.Equal(t, 9*time.Second, time.Since(start))
		assert.Regexp(t, `(?s)extract cache: it needs more than the helper's 100.0 MiB.*create cache: it needs more`, saved(t, j).Output())
	})
}
