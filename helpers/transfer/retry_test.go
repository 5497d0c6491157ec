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
		assert.True(t, transient(err))
		assert.Equal(t, "Downloading 100.0 KiB (2.0 KiB/s)\nDownloading 100.0 KiB (1.0 KiB/s)\nDownloading 100.0 KiB (853 B/s)\n", j.Output())
	})
}
