package transfer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	maxSilence = 2 * time.Minute
	// bufferedBody is more than the network holds on its way to a server that reads nothing.
	bufferedBody = 16 << 20
)

// Limits say when a request on which nothing moves is given up.
type Limits struct {
	// Silence is for the client's first stall. Later ones may last 2 minutes, which is also the default.
	Silence time.Duration
	// Answer, if set, bounds the wait for an answer once a body is sent.
	Answer time.Duration
}

func (c *Client) silence() time.Duration {
	if c.stalled.Load() {
		return maxSilence
	}
	return cmp.Or(c.limits.Silence, maxSilence)
}

// answerWait is short at first for a small body, which may not have been read at all.
func (c *Client) answerWait(sent int64) time.Duration {
	if sent <= bufferedBody && !c.stalled.Load() {
		return min(cmp.Or(c.limits.Answer, maxSilence), c.silence())
	}
	return cmp.Or(c.limits.Answer, c.silence())
}

// Moved counts the bytes of all bodies that were sent and received.
func (c *Client) Moved() int64 { return c.moved.Load() }

func (c *Client) count(bytes int) {
	if bytes > 0 {
		c.moved.Add(int64(bytes))
		c.lastMoved.Store(new(time.Now()))
	}
}

// watchdog cancels a request whose server keeps it waiting.
type watchdog struct {
	client *Client
	cancel context.CancelCauseFunc

	mu    sync.Mutex
	timer *time.Timer
	ended bool
}

func (c *Client) watch(cancel context.CancelCauseFunc) *watchdog {
	w := &watchdog{client: c, cancel: cancel}
	w.set(c.silence())
	return w
}

// set begins the wait anew, or with 0 suspends it.
func (w *watchdog) set(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	if limit > 0 && !w.ended {
		w.timer = time.AfterFunc(limit, func() {
			w.client.stalled.Store(true)
			w.cancel(fmt.Errorf("no data for %s", limit))
		})
	}
}

func (w *watchdog) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.ended = true
}

// cover makes each piece of the request's body that is taken a sign of life.
func (w *watchdog) cover(request *http.Request) {
	if request.Body != nil {
		request.Body = &outgoing{ReadCloser: request.Body, watchdog: w}
	}
	if again := request.GetBody; again != nil {
		request.GetBody = func() (io.ReadCloser, error) {
			body, err := again()
			return &outgoing{ReadCloser: body, watchdog: w}, err
		}
	}
}

// outgoing is a request's body. The time that it takes to produce is not the server's.
type outgoing struct {
	io.ReadCloser
	*watchdog
	sent int64
}

func (o *outgoing) Read(p []byte) (int, error) {
	o.set(0)
	n, err := o.ReadCloser.Read(p)
	o.client.count(n)
	if o.sent += int64(n); err == nil {
		o.set(o.client.silence())
	} else {
		o.set(o.client.answerWait(o.sent))
	}
	return n, err
}

// answer is a response's body.
type answer struct {
	io.ReadCloser
	client *Client
	host   string
	cancel context.CancelCauseFunc
}

func (a *answer) Read(p []byte) (int, error) {
	defer a.client.watch(a.cancel).end()
	n, err := a.ReadCloser.Read(p)
	a.client.count(n)
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		err = newNetworkError(a.host, err)
	}
	return n, err
}

func (a *answer) Close() error {
	defer a.cancel(nil)
	return a.ReadCloser.Close()
}
