// Package transfer is the helper's HTTP client. It streams, knows which errors
// are worth another try, and keeps tokens and signed URLs out of the log.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// TokenHeader carries a job's token to GitLab. It follows no redirect to another origin or path.
const TokenHeader = "Job-Token"

const maxRedirects = 10

// Client makes the requests of one stage.
type Client struct {
	http      *http.Client
	network   *http.Transport
	log       *joblog.Stream
	userAgent string

	limits     Limits
	stalled    atomic.Bool
	noRanges   atomic.Bool
	meterEvery time.Duration
	moved      atomic.Int64
	// lastMoved is nil until a byte has moved.
	lastMoved atomic.Pointer[time.Time]
}

// NewClient sets up the job's certificates and proxies.
func NewClient(j jobenv.Job, limits Limits) (*Client, error) {
	tlsConfig, err := newTLSConfig(j.Plan.Server)
	if err != nil {
		return nil, err
	}
	proxy := proxyConfig(j.Variables).ProxyFunc()
	network := &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 16,
		WriteBufferSize:     64 << 10,
		DisableCompression:  true,
	}
	// Go reads the system's authorities once, so that must not happen before the hooks have run.
	trust := sync.OnceFunc(func() { tlsConfig.RootCAs = authorities(j, jobenv.MountedCA) })
	return &Client{
		http:    &http.Client{Transport: router{network, j.Runner, trust}, CheckRedirect: checkRedirect},
		network: network, log: j.Log, userAgent: cmp.Or(j.Plan.UserAgent, version.UserAgent),
		limits: limits, meterEvery: jobenv.Duration(j, "TRANSFER_METER_FREQUENCY"),
	}, nil
}

// Fork gives a client for a transfer that runs beside this one's, and has a log of its own. They share connections.
func (c *Client) Fork(log *joblog.Stream) *Client {
	return &Client{http: c.http, network: c.network, log: log, userAgent: c.userAgent, limits: c.limits, meterEvery: c.meterEvery}
}

// Close ends the client's connections.
func (c *Client) Close() { c.network.CloseIdleConnections() }

// Request is one HTTP request.
type Request struct {
	Method string
	URL    string
	Header http.Header
	// Body is sent end to end. It is read from its start for each try.
	Body []*io.SectionReader
	// Stream, in place of Body, is a body of unknown length.
	Stream io.ReadCloser
}

// Text makes a part of a request's body.
func Text(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

// Open makes a request once, and gives the answer if it is a success, or says that a tag is current. The caller closes its body.
func (c *Client) Open(ctx context.Context, r Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	request, err := c.newRequest(ctx, r)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	sending := c.watch(cancel)
	sending.cover(request)
	response, err := c.http.Do(request)
	sending.end()
	if err != nil {
		cancel(nil)
		return nil, newNetworkError(request.URL.Host, err)
	}
	response.Body = &answer{ReadCloser: response.Body, client: c, host: response.Request.URL.Host, cancel: cancel}
	current := response.StatusCode == http.StatusNotModified && r.Header.Get("If-None-Match") != ""
	if response.StatusCode/100 != 2 && !current {
		defer response.Body.Close()
		return nil, newStatusError(request, response)
	}
	return response, nil
}

// Reply is a short answer, read whole.
type Reply struct {
	Header http.Header
	Body   []byte
}

// Send is Open for requests whose answers are short.
func (c *Client) Send(ctx context.Context, r Request) (Reply, error) {
	response, err := c.Open(ctx, r)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return Reply{response.Header, body}, err
}

func (c *Client) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, nil)
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("the server's address is not a valid HTTP URL") // err would quote it.
	}
	if r.Header != nil {
		request.Header = r.Header.Clone()
	}
	request.Header.Set("User-Agent", c.userAgent)
	for _, part := range r.Body {
		request.ContentLength += part.Size()
	}
	if request.ContentLength > 0 {
		request.GetBody = func() (io.ReadCloser, error) {
			parts := make([]io.Reader, len(r.Body))
			for i, part := range r.Body {
				parts[i] = io.NewSectionReader(part, 0, part.Size())
			}
			return io.NopCloser(io.MultiReader(parts...)), nil
		}
		request.Body, _ = request.GetBody()
	} else {
		request.Body = r.Stream
	}
	return request, nil
}
