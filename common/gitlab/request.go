package gitlab

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/plan"
)

const (
	// requestTimeout is above any long poll, and the time that a large payload takes.
	requestTimeout = 10 * time.Minute
	// heldAfter is the age at which a request that a long poll may hold is taken to be held.
	heldAfter = 3 * time.Second
)

// JobRequest asks for one job.
type JobRequest struct {
	Token string
	// NoWait keeps a long poll from holding the request, at the price of a look at GitLab's queue.
	NoWait bool
	// Withdraw ends the request, but only when that cannot lose a job: GitLab
	// hands a job out once, whether or not the answer arrives.
	Withdraw <-chan struct{}
}

// Poll is GitLab's answer to a JobRequest.
type Poll struct {
	// Job is nil if there is none.
	Job *Handout
	// Again means that the next request need not wait: a job may be there, or GitLab will hold it.
	Again bool
}

// queueState is what GitLab last said of the runner's queue.
type queueState struct {
	mu         sync.Mutex
	lastUpdate string
	longPolls  bool
}

func (q *queueState) get() (lastUpdate string, longPolls bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastUpdate, q.longPolls
}

func (q *queueState) note(header http.Header) (longPolls, looked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.longPolls = header.Get("Gitlab-Ci-Builds-Polling") == "yes"
	value := header.Get("X-GitLab-Last-Update")
	if value != "" {
		q.lastUpdate = value
	}
	return q.longPolls, value != ""
}

// forget makes the next request one that is answered at once.
func (q *queueState) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastUpdate = ""
}

// RequestJob makes one request. A job that it returns is running, and the caller's to report on.
func (c *Client) RequestJob(ctx context.Context, request JobRequest) (Poll, error) {
	poll, err := c.requestJob(ctx, request)
	if err != nil {
		c.queue.forget()
	}
	return poll, err
}

func (c *Client) requestJob(ctx context.Context, request JobRequest) (Poll, error) {
	lastUpdate, longPolls := c.queue.get()
	if request.NoWait && longPolls {
		lastUpdate = ""
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx, answered := withdrawable(ctx, request.Withdraw, longPolls && lastUpdate != "")

	body := runnerBody{Token: request.Token, SystemID: c.options.SystemID, LastUpdate: lastUpdate, Info: &c.info}
	response, err := c.open(ctx, jsonCall("request_job", http.MethodPost, "jobs/request", body))
	answered()
	if err != nil {
		return Poll{}, err
	}
	defer response.Body.Close()

	if response.StatusCode == http.StatusCreated {
		handout, err := readHandout(response.Body)
		if err != nil {
			return Poll{}, err
		}
		certificates := c.connections.inUse()
		handout.Server = plan.Server{URL: c.url, CA: certificates.chainWith(response.TLS), Cert: certificates.cert, Key: certificates.key}
		return Poll{Job: handout}, nil
	}
	answer, err := c.read(response)
	switch {
	case err != nil:
		return Poll{}, err
	case answer.status == http.StatusNoContent:
		longPolls, looked := c.queue.note(answer.header)
		return Poll{Again: !looked || (longPolls && !request.NoWait)}, nil
	case answer.status == http.StatusConflict:
		return Poll{Again: true}, nil
	default:
		return Poll{}, answer.runnerErr()
	}
}

// withdrawable ends a request after withdraw if it has not left yet, or once a long poll must be holding it.
func withdrawable(ctx context.Context, withdraw <-chan struct{}, mayBeHeld bool) (_ context.Context, answered func()) {
	ctx, cancel := context.WithCancel(ctx)
	var (
		connected atomic.Pointer[time.Time]
		verdict   sync.Once // A request is either answered or canceled.
		done      = make(chan struct{})
	)
	answered = func() { verdict.Do(func() { close(done) }) }
	go func() {
		select {
		case <-withdraw:
		case <-done:
			return
		}
		since := connected.Load()
		switch {
		case since == nil:
			verdict.Do(cancel)
		case mayBeHeld:
			select {
			case <-time.After(heldAfter - time.Since(*since)):
				verdict.Do(cancel)
			case <-done:
			}
		}
	}()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(new(time.Now())) }}
	return httptrace.WithClientTrace(ctx, trace), answered
}
