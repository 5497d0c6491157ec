package gitlab

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/runner/internal/retry"
)

const (
	// logInterval is how long output gathers after a call.
	logInterval = time.Second
	// keepAliveInterval bounds how late a cancel is seen: GitLab tells of one only in an answer.
	keepAliveInterval = 3 * time.Second
	// GitLab allows a job 200 appends a minute. These give 195 at most.
	appendRate, appendBurst = 3, 15
)

// ErrJobClosed means that GitLab takes nothing more for a job: it was dropped,
// canceled by force or finished by another runner, or its token has expired.
var ErrJobClosed = errors.New("GitLab has closed the job")

// TraceOptions say how a job is reported.
type TraceOptions struct {
	Log *logrus.Entry
	// OnClosed is called at most once, with an error that wraps ErrJobClosed.
	OnClosed func(error)
	// Relaxed sends at the pace that GitLab advises, up to a minute apart, and sees a cancel that late.
	Relaxed bool
	// FinalAttempts limits the failed calls of Finish. Zero allows them while the job's token lives.
	FinalAttempts int
}

// Trace is a running job's line to GitLab: it carries the log, hears of a
// cancel, and delivers the result. It has one call in flight at a time.
type Trace struct {
	client   *Client
	ticket   job.Ticket
	options  TraceOptions
	writing  context.Context
	backlog  backlog
	debug    atomic.Bool
	guard    atomic.Pointer[func() bool]
	canceled chan struct{}

	// calls ends the call in flight. stopStream lets it finish, and is nil without a stream.
	calls      context.Context
	endCalls   context.CancelFunc
	stopStream context.CancelFunc
	stream     sync.WaitGroup

	// The rest belongs to whoever makes the calls: the stream, and after it Flush and Finish.
	failures   retry.FailureTracker
	appends    *rate.Limiter
	chunkLimit int
	advised    time.Duration
	quietUntil time.Time
	closed     error
}

// NewTrace starts to report a job that was just handed out. Write blocks only while ctx lives.
func (c *Client) NewTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) *Trace {
	t := c.newTrace(ctx, ticket, options)
	t.startStream(keepAliveInterval)
	return t
}

// ResumeTrace goes on from the end of the log that GitLab has. It waits for GitLab while ctx lives.
func (c *Client) ResumeTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) (*Trace, error) {
	t := c.newTrace(ctx, ticket, options)
	defer context.AfterFunc(ctx, t.endCalls)()
	if err := t.persist(ctx, 0, t.findEnd); err != nil {
		t.Close()
		return nil, err
	}
	t.startStream(0) // The job may have been canceled while nobody watched.
	return t, nil
}

func (c *Client) newTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) *Trace {
	t := &Trace{
		client: c, ticket: ticket, options: options, writing: ctx,
		backlog:  backlog{added: make(chan struct{}, 1)},
		canceled: make(chan struct{}),
		failures: retry.FailureTracker{Log: options.Log, Failing: "Cannot report on the job, and will keep trying", Recovered: "Reporting on the job again"},
		appends:  rate.NewLimiter(appendRate, appendBurst), chunkLimit: maxBacklog,
	}
	t.calls, t.endCalls = context.WithCancel(context.Background())
	t.debug.Store(ticket.DebugTrace)
	return t
}

// Write adds to the log. It blocks while GitLab is a mebibyte behind.
func (t *Trace) Write(p []byte) (int, error) {
	if err := t.backlog.write(t.writing, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Unsent returns a copy of what GitLab does not have yet, and its offset in the log.
func (t *Trace) Unsent() (offset int64, data []byte) { return t.backlog.unsent() }

// MarkDebug has GitLab restrict who may read the log, as it is about to show variables.
func (t *Trace) MarkDebug() { t.debug.Store(true) }

// Guard holds the log back whenever maySend says so, until Finish.
func (t *Trace) Guard(maySend func() bool) { t.guard.Store(&maySend) }

// sendable is the size of the backlog, or 0 while it is held back.
func (t *Trace) sendable() int {
	if maySend := t.guard.Load(); maySend != nil && !(*maySend)() {
		return 0
	}
	return t.backlog.size()
}

// Canceled is closed when the user has asked for a graceful cancel.
func (t *Trace) Canceled() <-chan struct{} { return t.canceled }

// Flush sends the rest of the log, and leaves the job running. Only Close may follow.
func (t *Trace) Flush(ctx context.Context) error {
	return t.conclude(ctx, 0, func() (bool, error) { return true, nil })
}

// Finish sends the rest of the log and then the result, nil for success. Only Close may follow.
func (t *Trace) Finish(ctx context.Context, failure *job.Failure) error {
	t.guard.Store(nil)
	return t.conclude(ctx, t.options.FinalAttempts, func() (bool, error) { return t.sendResult(failure) })
}

// Close stops all calls at once.
func (t *Trace) Close() {
	t.endCalls()
	t.haltStream()
}

func (t *Trace) conclude(ctx context.Context, attempts int, last step) error {
	defer context.AfterFunc(ctx, t.endCalls)()
	t.haltStream()
	return t.persist(ctx, attempts, func() (bool, error) {
		if t.sendable() > 0 {
			return false, t.appendLog()
		}
		return last()
	})
}

func (t *Trace) startStream(firstKeepAlive time.Duration) {
	ctx, stop := context.WithCancel(t.calls)
	t.stopStream = stop
	t.stream.Go(func() {
		for gather, keepAlive := time.Duration(0), firstKeepAlive; t.awaitTurn(ctx, gather, keepAlive); gather, keepAlive = t.pace() {
			if t.persist(ctx, 0, t.touch) != nil {
				return
			}
		}
	})
}

func (t *Trace) haltStream() {
	if t.stopStream != nil {
		t.stopStream()
	}
	t.stream.Wait()
}

func (t *Trace) pace() (gather, keepAlive time.Duration) {
	if t.options.Relaxed {
		interval := min(max(t.advised, keepAliveInterval), time.Minute)
		return interval, interval
	}
	return logInterval, keepAliveInterval
}

// awaitTurn waits until the next call is due, and reports whether the stream goes on.
func (t *Trace) awaitTurn(ctx context.Context, gather, keepAlive time.Duration) bool {
	for began := time.Now(); ctx.Err() == nil; {
		due := keepAlive
		if size := t.sendable(); size >= t.chunkLimit {
			due = 0
		} else if size > 0 {
			due = gather
		}
		if due -= time.Since(began); due <= 0 {
			return true
		}
		select {
		case <-time.After(due):
		case <-t.backlog.added:
		case <-ctx.Done():
		}
	}
	return false
}

func (t *Trace) touch() (bool, error) {
	if t.sendable() > 0 {
		return true, t.appendLog()
	}
	return true, t.keepAlive()
}

// step makes one call, and reports whether it was the last that is needed.
type step func() (done bool, err error)

// persist repeats a step until it is done. Only GitLab's refusal or the token's
// age ends a job: all other faults may pass.
func (t *Trace) persist(ctx context.Context, attempts int, next step) error {
	var pause time.Duration
	for failed := 0; t.closed == nil; {
		if !latch.Sleep(ctx, max(pause, time.Until(t.quietUntil))) {
			return context.Cause(ctx)
		}
		done, err := next()
		switch {
		case err == nil:
			t.failures.Succeeded()
			if pause = 0; done {
				return nil
			}
		case errors.Is(err, ErrJobClosed):
			t.close(err)
		case t.calls.Err() != nil:
			return errors.Join(context.Cause(ctx), err)
		case time.Now().After(t.ticket.Deadline().Add(job.TokenGrace)):
			t.close(fmt.Errorf("%w: its token expired during a fault: %w", ErrJobClosed, err))
		default:
			if failed++; failed == attempts {
				return fmt.Errorf("job_status_final_update_retry_limit is reached: %w", err)
			}
			pause = t.failures.Failed(err)
			t.quietUntil = time.Now().Add(RetryAfter(err))
		}
	}
	return t.closed
}

func (t *Trace) close(err error) {
	t.closed = err
	if t.options.OnClosed != nil {
		t.options.OnClosed(err)
	}
}
