package transfer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestOnlyPassingErrorsAreRetried(t *testing.T) {
	for err, want := range map[error]bool{
		&StatusError{Code: 408}: true, &StatusError{Code: 429}: true, &StatusError{Code: 502}: true,
		&StatusError{Code: 403}: false, &StatusError{Code: 413}: false, &StatusError{Code: 501}: false,
		newNetworkError("h", syscall.ECONNREFUSED): true, newNetworkError("h", http.ErrSchemeMismatch): false,
		syscall.ENOSPC: false, Again(syscall.ENOSPC): true,
	} {
		synctest.Test(t, func(t *testing.T) {
			start, tries := time.Now(), 0
			got := newClient(t, stagetest.New(t)).Retry(t.Context(), 10*time.Minute, func() error { tries++; return err })
			assert.Equal(t, err, got)
			assert.Equal(t, want, tries > 1, err)
			if want {
				assert.WithinRange(t, time.Now(), start.Add(10*time.Minute-15*time.Second), start.Add(10*time.Minute))
			}
		})
	}
}

func TestRetryWaitsAsLongAsTheServerAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, start := stagetest.New(t), time.Now()
		j.Runner = roundTripper(func(*http.Request) (*http.Response, error) {
			if time.Since(start) == 0 {
				return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"42"}}, Body: http.NoBody}, nil
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		client := newClient(t, j)
		require.NoError(t, client.Retry(t.Context(), time.Minute, func() error {
			_, err := client.Send(t.Context(), get(plan.RunnerURL))
			return err
		}))
		assert.Equal(t, 42*time.Second, time.Since(start))
		assert.Contains(t, j.Output(), "429 Too Many Requests. Trying again in 42s")
	})
}

func TestRetryEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, cause := time.Now(), errors.New("timed out")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		err := newClient(t, stagetest.New(t)).Retry(ctx, time.Hour, func() error { return &StatusError{Code: 503} })
		assert.ErrorIs(t, err, cause)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

type stalled struct{ ctx context.Context }

func (s stalled) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, context.Cause(s.ctx)
}

func TestASilentServerIsGivenUpWhileTheMeterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := stagetest.New(t, "TRANSFER_METER_FREQUENCY=50s")
		j.Runner = roundTripper(func(r *http.Request) (*http.Response, error) {
			body := io.MultiReader(strings.NewReader(strings.Repeat("x", 100<<10)), stalled{r.Context()})
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
		})
		client := newClient(t, j)
		stop := client.Meter("Downloading")
		_, err := client.Send(t.Context(), get(plan.RunnerURL))
		stop()
		require.ErrorContains(t, err, "no data for 2m0s")
		assert.True(t, MayPass(err))
		assert.Equal(t, "Downloading 100.0 KiB (2.0 KiB/s)\nDownloading 100.0 KiB (1.0 KiB/s)\nDownloading 100.0 KiB (853 B/s)\n", j.Output())
	})
}

func TestProgressDoesNotUseUpTheTries(t *testing.T) {
	for name, c := range map[string]struct {
		reach func(try int) int
		tries int
	}{
		"further each time": {func(try int) int { return try * 1000 }, 20},
		"no further":        {func(int) int { return 1000 }, minTries},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, tries := newClient(t, stagetest.New(t)), 0
			_ = client.Retry(t.Context(), 2*time.Second, func() error {
				time.Sleep(time.Hour)
				if tries++; tries == 20 {
					return nil
				}
				client.count(c.reach(tries))
				return newNetworkError("h", io.ErrUnexpectedEOF)
			})
			assert.Equal(t, c.tries, tries, name)
		})
	}
}

// slow produces zeros, and takes a time for each read.
type slow time.Duration

func (s slow) Read(p []byte) (int, error) {
	time.Sleep(time.Duration(s))
	return len(p), nil
}

func TestASilentServerIsGivenUpInAnUpload(t *testing.T) {
	for name, c := range map[string]struct {
		size, read int64
		packing    time.Duration
		waits      [2]time.Duration
	}{
		"stops reading":         {size: 100, read: 1, waits: [2]time.Duration{time.Minute, maxSilence}},
		"small, with no answer": {size: 100, read: 101, waits: [2]time.Duration{time.Minute, time.Hour}},
		"large, with no answer": {size: bufferedBody + 1, read: 1 << 30, waits: [2]time.Duration{time.Hour, time.Hour}},
		"slow to pack":          {size: 100, read: 1, packing: time.Hour, waits: [2]time.Duration{time.Hour + time.Minute, time.Hour + maxSilence}},
	} {
		synctest.Test(t, func(t *testing.T) {
			j := stagetest.New(t)
			j.Runner = roundTripper(func(r *http.Request) (*http.Response, error) {
				_, _ = io.CopyN(io.Discard, r.Body, c.read)
				_, err := stalled{r.Context()}.Read(nil)
				return nil, err
			})
			client, err := NewClient(j.Job, Limits{Silence: time.Minute, Answer: time.Hour})
			require.NoError(t, err)
			for _, want := range c.waits {
				start := time.Now()
				_, err := client.Send(t.Context(), Request{Method: http.MethodPost, URL: plan.RunnerURL, Stream: io.NopCloser(io.LimitReader(slow(c.packing), c.size))})
				assert.True(t, MayPass(err), name)
				assert.Equal(t, want, time.Since(start), name)
			}
		})
	}
}
