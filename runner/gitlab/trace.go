package gitlab

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/runner/internal/retry"
)

const (
	// logPatience is how long a result or a takeover waits for a log that is held up, while GitLab answers.
	logPatience = 2 * time.Minute
	// cancelPatience is used in place of logPatience when a canceled job is taken over.
	cancelPatience = 10 * time.Second
	// resultTime is the end of a token's life, which is reserved for sending the result.
	resultTime = logEndTimeout + 10*time.Second
)

// ErrJobClosed means that GitLab takes nothing more for a job: it was dropped,
// canceled by force or finished by another runner, or its token has expired.
var ErrJobClosed = errors.New("GitLab has closed the job")

var errLogHeldUp = errors.New("GitLab accepts the job's state, but not its log")

// TraceOptions say how a job is reported.
type TraceOptions struct {
	Log *logrus.Entry
	// OnClosed is called at most once, with an error that wraps ErrJobClosed.
	OnClosed func(error)
	// Relaxed lets GitLab's advice put calls up to a minute apart, and sees a cancel that late.
	Relaxed bool
	// FinalAttempts limits the failed calls of Finish, for the log and for the result.
	// Zero allows them while the job's token lives.
	FinalAttempts int
}

// Trace reports a running job to GitLab: it carries the log, hears of a cancel,
// and delivers the result. The log and the job's state each have a caller of their own.
type Trace struct {
	client  *Client
	ticket  job.Ticket
	options TraceOptions
	began   time.Time
	writing context.Context
	log     *logSender
	state   *caller
	// failures is shared, so that an outage is one line in the runner's log.
	failures retry.FailureTracker

	debug     atomic.Bool
	guard     atomic.Pointer[func() bool]
	advice    atomic.Pointer[advice]
	stateSeen atomic.Pointer[time.Time]
	canceled  latch.Latch
	closeOnce sync.Once
	// waitingForLog makes the calls frequent, to learn in time whether GitLab answers.
	waitingForLog atomic.Bool

	// calls ends all calls, and logCalls those that send the log.
	calls, logCalls       context.Context
	endCalls, endLogCalls context.CancelCauseFunc
}

// NewTrace starts to report a job that was just handed out. Write blocks only while ctx lives.
func (c *Client) NewTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) *Trace {
	t := c.newTrace(ctx, ticket, options)
	t.stateSeen.Store(new(time.Now()))
	t.state.start(t.watchState)
	t.startLog()
	return t
}

// ResumeTrace goes on from the end of the log that GitLab has. It waits for GitLab while ctx lives.
// If only the log's calls keep failing, it goes on from the log's start, and GitLab skips what it has.
func (c *Client) ResumeTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) (*Trace, error) {
	t := c.newTrace(ctx, ticket, options)
	defer t.endCallsWith(ctx)()
	t.stateSeen.Store(&time.Time{}) // The job may have been canceled while nobody watched.
	t.state.start(t.watchState)

	finding, giveUp := context.WithCancelCause(t.calls)
	defer giveUp(nil)
	t.log.heldUp.Store(true)
	stopWaiting := t.limitWaitForLog(giveUp, cancelPatience)
	err := t.log.persist(finding, 0, t.log.findEnd)
	stopWaiting()
	switch {
	case errors.Is(err, errLogHeldUp):
		t.log.backlog.forgetChecksum()
		t.log.untold = takeoverNotice
	case err != nil:
		t.Close()
		return nil, err
	}
	t.startLog()
	return t, nil
}

func (c *Client) newTrace(ctx context.Context, ticket job.Ticket, options TraceOptions) *Trace {
	t := &Trace{client: c, ticket: ticket, options: options, began: time.Now(), writing: ctx, canceled: latch.New()}
	t.advice.Store(&advice{})
	t.failures = retry.FailureTracker{Log: options.Log, Failing: "Cannot report on the job, and will keep trying", Recovered: "Reporting on the job again"}
	t.calls, t.endCalls = context.WithCancelCause(context.Background())
	t.logCalls, t.endLogCalls = context.WithCancelCause(t.calls)
	t.state = t.newCaller("/api/v4/jobs/{id}")
	t.log = &logSender{
		caller:  t.newCaller("/api/v4/jobs/{id}/trace"),
		backlog: &backlog{log: options.Log, added: make(chan struct{}, 1)},
		appends: rate.NewLimiter(appendRate, appendBurst), chunkLimit: maxChunk,
	}
	t.debug.Store(ticket.DebugTrace)
	return t
}

func (t *Trace) startLog() {
	t.log.start(func(ctx context.Context) { t.log.stream(ctx, t.logCalls) })
}

// Write adds to the log. It blocks only if the disk is full, and GitLab is a mebibyte behind.
func (t *Trace) Write(p []byte) (int, error) {
	if err := t.log.backlog.write(t.writing, p, t.isEager() || joblog.HasWarning(p)); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Unsent returns a copy of what GitLab does not have yet, and its offset in the log.
// After an outage, that can be the whole log.
func (t *Trace) Unsent() (offset int64, data []byte) { return t.log.backlog.unsent() }

// MarkDebug has GitLab restrict who may read the log, as it is about to show variables.
func (t *Trace) MarkDebug() { t.debug.Store(true) }

// Guard holds the log back whenever maySend says so, until Finish.
func (t *Trace) Guard(maySend func() bool) { t.guard.Store(&maySend) }

// Canceled is closed when the user has asked for a graceful cancel.
func (t *Trace) Canceled() <-chan struct{} { return t.canceled.Done }

// Flush sends the rest of the log, and leaves the job running. Only Close may follow.
func (t *Trace) Flush(ctx context.Context) error {
	defer t.endCallsWith(ctx)()
	return t.drain(0, t.log.sendRest)
}

// Finish sends the rest of the log and then the result, nil for success.
// It gives up a log that would keep the result back. Only Close may follow.
func (t *Trace) Finish(ctx context.Context, failure *job.Failure) error {
	defer t.endCallsWith(ctx)()
	t.guard.Store(nil)
	err := t.drain(t.options.FinalAttempts, t.log.sendRestAndNotice)
	if err != nil && t.calls.Err() == nil {
		t.options.Log.Warnf("The last %d bytes of the job's log could not be sent, and are dropped so that its result arrives: %v", t.log.backlog.size(), err)
		t.log.sendEnd(t.calls)
	}
	return t.state.persist(t.calls, t.options.FinalAttempts, func(ctx context.Context) (bool, error) { return t.sendResult(ctx, failure) })
}

// Close stops all calls at once, and frees the log.
func (t *Trace) Close() {
	t.endCalls(nil)
	t.log.stop()
	t.state.stop()
	t.log.backlog.close()
}

// drain ends the calls in the background, and sends the rest of the log.
func (t *Trace) drain(attempts int, send step) error {
	defer t.state.stop()
	defer t.limitWaitForLog(t.endLogCalls, logPatience)()
	t.log.stop()
	return t.log.persist(t.logCalls, attempts, send)
}

// limitWaitForLog calls giveUp once the log has been held up for too long. An outage of all
// GitLab does not count, since nothing else could get through either.
func (t *Trace) limitWaitForLog(giveUp context.CancelCauseFunc, ifCanceled time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(t.calls)
	t.waitingForLog.Store(true)
	go func() {
		for waited := time.Duration(0); latch.Sleep(ctx, time.Second); {
			if t.sinceStateSeen() > 2*shortInterval {
				continue
			}
			if t.log.heldUp.Load() {
				waited += time.Second
			}
			if waited >= logPatience || waited >= ifCanceled && t.canceled.IsSet() || time.Until(t.tokenExpiry()) < resultTime {
				giveUp(errLogHeldUp)
				return
			}
		}
	}()
	return func() {
		t.waitingForLog.Store(false)
		cancel()
	}
}

func (t *Trace) endCallsWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { t.endCalls(context.Cause(ctx)) })
}

// sendable is how much of the log GitLab lacks, or 0 while that is held back.
func (t *Trace) sendable() int64 {
	if maySend := t.guard.Load(); maySend != nil && !(*maySend)() {
		return 0
	}
	return t.log.backlog.size()
}

func (t *Trace) tokenExpiry() time.Time { return t.ticket.Deadline().Add(job.TokenGrace) }

// closeJob ends all calls for a job that GitLab has closed.
func (t *Trace) closeJob(err error) {
	t.closeOnce.Do(func() {
		t.endCalls(err)
		if t.options.OnClosed != nil {
			t.options.OnClosed(err)
		}
	})
}
