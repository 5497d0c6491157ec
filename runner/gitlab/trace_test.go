package gitlab

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// reported is a running job with all that it takes to report on it.
type reported struct {
	*testing.T
	server  *standin.Server
	client  *Client
	job     *standin.Job
	ticket  job.Ticket
	options TraceOptions
	logged  *logtest.Hook
	// ctx ends when the Trace finds the job closed.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// traceLimit is the stand-in's, so that a test can pass it cheaply.
const traceLimit = 4 << 20

func withJob(t *testing.T, spec standin.JobSpec, test func(*reported)) {
	synctest.Test(t, func(t *testing.T) {
		r := &reported{T: t}
		r.server, r.client = inMemory(t, standin.Options{TraceLimit: traceLimit})
		r.job = r.server.Take(spec)
		r.ticket = job.Ticket{ID: r.job.ID, Token: r.job.Token, Taken: time.Now(), Timeout: 10 * time.Minute, FailureReasons: r.job.Payload().Features.FailureReasons}
		r.ctx, r.cancel = context.WithCancelCause(t.Context())
		log, logged := logtest.NewNullLogger()
		r.logged, r.options = logged, TraceOptions{Log: logrus.NewEntry(log), OnClosed: r.cancel}
		test(r)
	})
}

func (r *reported) open() *Trace {
	trace := r.client.NewTrace(r.ctx, r.ticket, r.options)
	r.Cleanup(trace.Close)
	return trace
}

func (r *reported) resume() *Trace {
	trace, err := r.client.ResumeTrace(r.ctx, r.ticket, r.options)
	require.NoError(r, err)
	r.Cleanup(trace.Close)
	return trace
}

func (r *reported) write(trace *Trace, text string) {
	_, err := trace.Write([]byte(text))
	require.NoError(r, err)
	synctest.Wait()
}

func (r *reported) finish(trace *Trace, failure *job.Failure) time.Duration {
	began := time.Now()
	require.NoError(r, trace.Finish(r.Context(), failure))
	return time.Since(began)
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestLogIsPromptAndTheResultImmediate(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		r.write(trace, "first\n")
		assert.Equal(r, "first\n", r.job.Log())
		r.write(trace, "second\n")
		offset, data := trace.Unsent()
		assert.Equal(r, "6 second\n", fmt.Sprint(offset, " ", string(data)))
		sleep(logInterval)
		assert.Equal(r, "first\nsecond\n", r.job.Log())
		assert.False(r, r.job.Debug())

		trace.MarkDebug()
		r.write(trace, "last\n")
		assert.Zero(r, r.finish(trace, &job.Failure{Reason: job.ScriptFailure, ExitCode: 42}))
		assert.Equal(r, "first\nsecond\nlast\n", r.job.Log())
		assert.Equal(r, "script_failure 42", fmt.Sprint(r.job.Outcome(), " ", r.job.ExitCode()))
		assert.NotEmpty(r, r.job.Checksum())
		assert.True(r, r.job.Debug())
	})
}

func TestAGuardedLogIsHeldBackUntilFinish(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		trace.Guard(func() bool { return false })
		r.write(trace, "ours\n")
		sleep(2 * shortInterval)
		assert.Empty(r, r.job.Log())
		assert.NotZero(r, r.server.Calls(standin.UpdateJob))

		r.finish(trace, nil)
		assert.Equal(r, "ours\n", r.job.Log())
	})
}

// The stand-in fails the test if a rate limit is reached.
func TestChattyAndHugeLogsKeepToTheRateLimit(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		for range 1500 {
			r.write(trace, "x")
			time.Sleep(50 * time.Millisecond)
		}
		// A proxy's limit makes the chunks small, and so the calls many.
		r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: http.StatusRequestEntityTooLarge})
		sleep(time.Minute)
		for range 110 {
			r.write(trace, string(bytes.Repeat([]byte("y"), 32<<10)))
		}
		r.finish(trace, nil)
		assert.Len(r, r.job.Trace(), 1500+110*32<<10)
	})
}

func TestFaultsLoseNothing(t *testing.T) {
	for _, route := range []standin.Route{standin.AppendTrace, standin.UpdateJob} {
		for _, fault := range []standin.Fault{
			{LoseAnswer: true}, {Delay: time.Minute + time.Second}, {Status: 403, Times: 3}, {Status: 404, Times: 3}, {Status: 409}, {Status: 416}, {Status: 500, Times: 12},
			{Status: 403, For: time.Minute}, {Status: 406, For: time.Minute}, {Status: 503, For: time.Minute},
			{Status: 403, Body: `{"message":"Forbidden"}`}, {Status: 429, For: time.Minute, Header: map[string]string{"Retry-After": "60"}},
		} {
			fault.Route = route
			t.Run(fmt.Sprint(route, fault.Status, fault.Times, fault.For, fault.Delay), func(t *testing.T) {
				withJob(t, standin.JobSpec{}, func(r *reported) {
					r.server.Inject(fault)
					trace := r.open()
					r.write(trace, "one\n")
					sleep(2 * shortInterval)
					r.write(trace, "two\n")
					r.finish(trace, nil)
					assert.Equal(r, "success one\ntwo\n", r.job.Outcome()+" "+r.job.Log())
					assert.NotEmpty(r, r.job.Checksum())
				})
			})
		}
	}
}

func TestGitLabSetsTheWait(t *testing.T) {
	withJob(t, standin.JobSpec{Deferrals: 2}, func(r *reported) {
		r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: 429, Header: map[string]string{"Retry-After": "60"}})
		trace := r.open()
		r.write(trace, "text\n")
		assert.Equal(r, 62*time.Second, r.finish(trace, nil))
		assert.Equal(r, "success", r.job.Outcome())
	})
}

func TestResultIsRetriedWhileTheTokenLives(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		r.server.Outage(true)
		time.AfterFunc(14*time.Minute, func() { r.server.Outage(false) })
		r.finish(r.open(), nil)
		assert.Equal(r, "success", r.job.Outcome())
	})
	withJob(t, standin.JobSpec{}, func(r *reported) {
		r.server.Outage(true)
		require.ErrorIs(r, r.open().Finish(r.Context(), nil), ErrJobClosed)
		assert.WithinDuration(r, r.ticket.Deadline().Add(job.TokenGrace), time.Now(), 10*time.Second)
	})
	withJob(t, standin.JobSpec{}, func(r *reported) {
		r.server.Outage(true)
		r.options.FinalAttempts = 4
		require.ErrorContains(r, r.open().Finish(r.Context(), nil), "job_status_final_update_retry_limit")
		assert.Equal(r, 4, r.server.Calls(standin.UpdateJob))
	})
}

func TestSilentJobHearsOfItsEnd(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		sleep(5 * time.Minute)
		r.job.Cancel()
		began := time.Now()
		<-trace.Canceled()
		assert.LessOrEqual(r, time.Since(began), longestInterval)
		r.write(trace, "after_script\n")
		r.finish(trace, job.Failf(job.Canceled, "canceled"))
		assert.Equal(r, "canceled after_script\n", r.job.Outcome()+" "+r.job.Log())
	})
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		r.job.Drop()
		sleep(shortInterval)
		require.EqualError(r, context.Cause(r.ctx), "GitLab has closed the job as canceled")
		require.ErrorIs(r, trace.Finish(r.Context(), nil), ErrJobClosed)
		assert.Equal(r, 1, r.server.Calls(standin.UpdateJob), "nothing follows a 403")
	})
}

func TestAnotherRunnerGoesOnFromGitLabsSize(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		first := r.open()
		r.write(first, "one\n")
		r.write(first, "two\n")
		require.NoError(r, first.Flush(r.Context()))
		r.job.Cancel()

		r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: 502, Times: 3})
		second := r.resume()
		offset, _ := second.Unsent()
		assert.EqualValues(r, 8, offset)
		began := time.Now()
		<-second.Canceled()
		assert.Zero(r, time.Since(began))
		r.write(second, "three\n")
		r.finish(second, nil)
		assert.Equal(r, "one\ntwo\nthree\n", r.job.Log())
		assert.Empty(r, r.job.Checksum())

		_, err := r.client.ResumeTrace(r.Context(), r.ticket, r.options)
		assert.ErrorIs(r, err, ErrJobClosed)
	})
}

func TestKnownReason(t *testing.T) {
	for reason, fallback := range map[job.Reason]job.Reason{
		job.ScriptFailure: job.ScriptFailure, job.SystemFailure: job.SystemFailure, job.Timeout: job.Timeout,
		job.ConfigurationError: job.ScriptFailure, job.DependencyFailure: job.SystemFailure,
		job.Interrupted: "unknown_failure", job.Canceled: "unknown_failure",
	} {
		assert.Equal(t, fallback, knownReason(reason, nil))
		assert.Equal(t, reason, knownReason(reason, []job.Reason{reason}))
	}
}

// BenchmarkReport is a short job's whole traffic: two appends and the result.
func BenchmarkReport(b *testing.B) {
	server, client := inMemory(b, standin.Options{})
	options := TraceOptions{Log: logrus.NewEntry(logrus.New())}
	for b.Loop() {
		b.StopTimer()
		running := server.Take(standin.JobSpec{})
		b.StartTimer()
		trace := client.NewTrace(b.Context(), job.Ticket{ID: running.ID, Token: running.Token}, options)
		fmt.Fprintln(trace, "Running")
		fmt.Fprintln(trace, "Job succeeded")
		require.NoError(b, trace.Finish(b.Context(), nil))
		trace.Close()
	}
}
