package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

const (
	// patience is short, because a job is better off without its cache than waiting for it.
	patience = 5 * time.Second
	// maxSilence is how long nothing may move in all transfers of a stage together. Within it, a request that is silent for firstStall is made again.
	maxSilence, firstStall = 80 * time.Second, 30 * time.Second
	// linkTimeout allows for the runner's own requests for credentials.
	linkTimeout = 30 * time.Second
	// maxWhole is Azure's limit for a single upload, which is just under S3's 5 GiB.
	maxWhole = 5000 << 20
)

var (
	errNoRunner = errors.New("no runner is attached to sign the request")
	errSilent   = fmt.Errorf("the store has been silent for %s in all: check that the pod can reach it", maxSilence)
)

// bucket keeps caches in an object store, which it reaches through signed links alone.
type bucket struct {
	jobenv.Job
	client  *transfer.Client
	timeout time.Duration
	// parts is zero unless the job wants parallel transfers.
	parts    transfer.Parts
	maxWhole int64
	// runnerAway spares each further request of the stage the wait for a runner.
	runnerAway *atomic.Bool
	silence    *silence
}

// silence is what a stage has used of maxSilence. A time in which several transfers are silent counts once.
type silence struct {
	mu    sync.Mutex
	total time.Duration
	until time.Time
}

// add counts the period that has just ended.
func (s *silence) add(period time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total, s.until = s.total+min(period, time.Since(s.until)), time.Now()
}

func (s *silence) gaveUp() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total >= maxSilence {
		return errSilent
	}
	return nil
}

func newBucket(j jobenv.Job) (*bucket, error) {
	client, err := transfer.NewClient(j, transfer.Limits{Silence: firstStall})
	if err != nil {
		return nil, err
	}
	b := &bucket{Job: j, client: client, maxWhole: maxWhole, runnerAway: new(atomic.Bool), silence: new(silence)}
	b.timeout = time.Duration(cmp.Or(jobenv.Number(j, "CACHE_REQUEST_TIMEOUT", 0, 0, 24*60), 10)) * time.Minute
	if jobenv.TransferFlag(j, featureflags.UseParallelCacheTransfer) {
		defaults := transfer.DefaultParts()
		b.parts.Size = cmp.Or(jobenv.Number(j, "CACHE_CHUNK_SIZE", 0, 0, maxWhole), defaults.Size)
		b.parts.Size = max(b.parts.Size, minPart)
		b.parts.AtOnce = cmp.Or(int(jobenv.Number(j, "CACHE_CONCURRENCY", 0, 0, 128)), defaults.AtOnce)
	}
	jobenv.Unneeded(j, "CACHE_TRANSFER_BUFFER_SIZE")
	return b, nil
}

func (b *bucket) close() { b.client.Close() }

func (b *bucket) fork(log *joblog.Stream) store {
	forked := *b
	forked.Log, forked.client = log, b.client.Fork(log)
	return &forked
}

// begin starts the clocks and the meter of one transfer.
func (b *bucket) begin(ctx context.Context, label string) (_ context.Context, end func()) {
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout,
		fmt.Errorf("the transfer took more than %s: raise CACHE_REQUEST_TIMEOUT, which is in minutes", b.timeout))
	moved := b.client.Moved()
	const period = 2 * time.Second
	ctx, stopWatching := watch(ctx, period, func() error {
		before := moved
		if moved = b.client.Moved(); moved != before {
			return nil
		}
		b.silence.add(period)
		return b.silence.gaveUp()
	})
	stopMeter := b.client.Meter(label)
	return ctx, func() { stopMeter(); stopWatching(); cancel() }
}

// link prefers a fresh link, because the plan's dies with the credentials that signed it.
func (b *bucket) link(ctx context.Context, request plan.LinkRequest, planned plan.SignedRequest) (plan.SignedRequest, error) {
	link, err := b.askRunner(ctx, request)
	if err != nil && planned.URL != "" {
		return planned, nil
	}
	return link, err
}

func (b *bucket) askRunner(ctx context.Context, request plan.LinkRequest) (link plan.SignedRequest, err error) {
	if b.runnerAway.Load() {
		return link, errNoRunner
	}
	question, err := json.Marshal(request)
	if err != nil {
		return link, err
	}
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	reply, err := b.client.Send(ctx, transfer.Request{
		Method: http.MethodPost, URL: plan.RunnerURL + plan.CacheLinkPath,
		Body: []*io.SectionReader{transfer.Text(string(question))},
	})
	if err == nil {
		return link, json.Unmarshal(reply.Body, &link)
	}
	if transfer.Status(err) == 0 {
		b.runnerAway.Store(true)
		return link, errNoRunner
	}
	return link, fmt.Errorf("the runner could not sign the request: %w", err)
}

func (b *bucket) open(ctx context.Context, key string, held version, begin func(*transfer.Arrival)) (found stored, err error) {
	objects := b.Plan.Cache.Objects[key]
	if len(objects) == 0 {
		return found, errEmptyKey
	}
	if err := b.silence.gaveUp(); err != nil {
		return found, err
	}
	if found.File, err = projectfiles.Scratch(b.Job); err != nil {
		return found, err
	}
	ctx, end := b.begin(ctx, "Downloading cache")
	defer end()
	err = b.client.Retry(ctx, patience, func() error {
		response, name, err := b.getNewest(ctx, objects, held)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		found.inPlace, found.mayBeCut = name == objects[0].Name, response.ContentLength < 0
		found.version = version{name, transfer.Tag(response.Header), modified(response)}
		if found.downloaded = !found.version.is(held); !found.downloaded {
			return nil
		}
		held = version{} // begin removes it.
		return projectfiles.ExplainFull(b.client.Receive(ctx, found.File, response, cmp.Or(b.parts, transfer.UsualRanges()), begin))
	})
	if err != nil || !found.downloaded {
		found.Close()
		found.File = nil
	}
	return found, err
}

// getNewest starts to download each object, and goes on with one: that takes no
// more requests, or rights, than asking first. The likeliest is asked for last,
// so that its answer is seldom kept waiting.
func (b *bucket) getNewest(ctx context.Context, objects []plan.CacheObject, held version) (newest *http.Response, name string, err error) {
	discard := func(response *http.Response) {
		if response != nil {
			response.Body.Close()
		}
	}
	for _, object := range slices.Backward(objects) {
		var response *http.Response
		if response, err = b.get(ctx, object, held); err != nil { //nolint:bodyclose // It is discarded, or the caller's.
			continue
		}
		if newest == nil || !modified(response).Before(modified(newest)) {
			newest, response, name = response, newest, object.Name
		}
		discard(response)
	}
	// err is now that of the object in use.
	status := transfer.Status(err)
	switch absent := status == http.StatusNotFound || status == http.StatusForbidden; {
	case err == nil, absent && newest != nil:
		return newest, name, nil
	case status == http.StatusNotFound:
		err = errMiss
	case absent:
		err = fmt.Errorf("%w (a store also says this of a missing cache, if the runner may not list the bucket)", err)
	}
	discard(newest)
	return nil, "", err
}

// get tries the plan's link first, since a job can start before a runner has attached.
func (b *bucket) get(ctx context.Context, object plan.CacheObject, held version) (response *http.Response, err error) {
	if held.Object != object.Name {
		held = version{}
	}
	if object.Get.URL != "" {
		if response, err = b.getBy(ctx, object.Get, held); !mayBeExpired(err) {
			return response, err
		}
	}
	fresh, unsigned := b.askRunner(ctx, plan.LinkRequest{Method: http.MethodGet, Object: object.Name})
	if unsigned != nil {
		return nil, cmp.Or(err, unsigned)
	}
	return b.getBy(ctx, fresh, held)
}

// mayBeExpired covers what the stores answer to a link whose credentials have ended.
func mayBeExpired(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, transfer.Status(err))
}

func (b *bucket) getBy(ctx context.Context, link plan.SignedRequest, held version) (*http.Response, error) {
	header := http.Header{}
	if maps.Copy(header, link.Header); held.Tag != "" {
		header.Set("If-None-Match", held.Tag)
	}
	response, err := b.client.Open(ctx, transfer.Request{Method: http.MethodGet, URL: link.URL, Header: header})
	// Not every store repeats these.
	if err == nil && response.StatusCode == http.StatusNotModified {
		response.Header.Set("ETag", held.Tag)
		response.Header.Set("Last-Modified", cmp.Or(response.Header.Get("Last-Modified"), held.Modified.UTC().Format(http.TimeFormat)))
	}
	return response, err
}

func modified(response *http.Response) time.Time {
	at, _ := http.ParseTime(response.Header.Get("Last-Modified"))
	return at
}

func (b *bucket) save(ctx context.Context, key string, write func(io.Writer) error) (w written, err error) {
	objects := b.Plan.Cache.Objects[key]
	if len(objects) == 0 {
		return w, errEmptyKey
	}
	if err := b.silence.gaveUp(); err != nil {
		return w, err
	}
	if w.file, err = projectfiles.Scratch(b.Job); err != nil {
		return w, err
	}
	defer func() {
		if err != nil {
			w.file.Close()
		}
	}()
	if err := write(w.file); err != nil {
		return w, projectfiles.ExplainFull(err)
	}
	content, err := projectfiles.Content(w.file)
	if err != nil {
		return w, err
	}
	limit, source := b.Plan.Cache.MaxUploadSize, "the runner's MaxUploadedArchiveSize"
	if limit <= 0 {
		source = "CACHE_MAX_UPLOADED_ARCHIVE_SIZE"
		limit = jobenv.Number(b.Job, source, 0, 0, math.MaxInt64)
	}
	if limit > 0 && content.Size() > limit {
		return w, fmt.Errorf("the archive has %d bytes, and %s allows %d: cache fewer files, or raise it", content.Size(), source, limit)
	}
	ctx, end := b.begin(ctx, "Uploading cache")
	defer end()
	tag, err := upload{b, key, objects[0], content}.run(ctx)
	return written{content.Size(), w.file, version{objects[0].Name, tag, time.Now()}}, err
}
