package gitlab

import (
	"context"
	"net/http"
	"time"

	"github.com/podrunner/gitlab-runner/common/plan"
)

// requestTimeout is above any long poll, and the time that a large payload takes.
const requestTimeout = 10 * time.Minute

// JobRequest asks for one job.
type JobRequest struct {
	Token string
	// NoWait keeps a long poll from holding the request, at the price of a look at GitLab's queue.
	NoWait bool
	// Withdraw ends the request, but only when that cannot lose a job: GitLab
	// hands a job out once, whether or not the answer arrives.
	Withdraw <-chan struct{}
	// Session, if set, is stored by GitLab with the job that it hands out.
	Session *Session
}

// Session says how GitLab reaches a job's web terminal. The certificate is PEM.
type Session struct {
	URL           string `json:"url"`
	Certificate   string `json:"certificate"`
	Authorization string `json:"authorization"`
}

// Poll is GitLab's answer to a JobRequest.
type Poll struct {
	// Job is nil if there is none.
	Job *AssignedJob
	// Again means that the next request need not wait: a job may be there, or GitLab will hold it.
	Again bool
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
	lastUpdate, mayBeHeld := c.queue.next(request.NoWait)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx, answered := withdrawable(ctx, request.Withdraw, mayBeHeld)

	body := runnerBody{Token: request.Token, SystemID: c.options.SystemID, LastUpdate: lastUpdate, Info: &c.info, Session: request.Session}
	call := runnerCall("request_job", http.MethodPost, "jobs/request", body)
	response, err := c.open(ctx, call)
	answered()
	if err != nil {
		return Poll{}, err
	}
	defer response.Body.Close()

	if response.StatusCode == http.StatusCreated {
		c.queue.noteStale(lastUpdate)
		assigned, err := ReadAssignedJob(response.Body)
		if err != nil {
			return Poll{}, err
		}
		certificates := c.connections.inUse()
		assigned.Server = plan.Server{URL: c.url, CA: certificates.chainWith(response.TLS), Cert: certificates.cert, Key: certificates.key}
		assigned.Session = request.Session
		return Poll{Job: assigned}, nil
	}
	answer, err := c.read(response)
	switch {
	case err != nil:
		return Poll{}, err
	case answer.status == http.StatusNoContent:
		longPolls, looked := c.queue.noteEmpty(answer.header)
		return Poll{Again: !looked || (longPolls && !request.NoWait)}, nil
	case answer.status == http.StatusConflict:
		c.queue.noteStale(lastUpdate)
		return Poll{Again: true}, nil
	default:
		return Poll{}, c.runnerErr(call, answer)
	}
}
