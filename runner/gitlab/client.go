// Package gitlab is the runner's side of GitLab's API: runners, requests for
// jobs, logs and results. Artifacts travel between the pod and GitLab.
package gitlab

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/version"
)

const (
	callTimeout = time.Minute
	maxAnswer   = 64 << 10
)

// Options are what a Client needs besides its [[runners]] entry.
type Options struct {
	// ConfigDir holds certs/HOST.crt, and HOST.auth.crt with HOST.auth.key.
	ConfigDir string
	SystemID  string
	// MaxConnectionAge is connection_max_age. Zero means no limit.
	MaxConnectionAge time.Duration
	// Observer, if set, hears of each call.
	Observer Observer
	// OnRejected, if set, hears of each runner's token that GitLab rejects.
	OnRejected func(token string)
	// Dial, if set, takes the place of the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Terminal tells GitLab that jobs have a web terminal.
	Terminal bool
}

// Observer counts a Client's calls.
type Observer interface {
	// Called has status 0 for a call that got no answer.
	Called(endpoint, method string, status int, took time.Duration)
	Retried(path, method string)
}

// Client talks to one GitLab. It is safe for concurrent use.
type Client struct {
	url         string
	shownURL    string
	options     Options
	info        info
	connections *connections
	queue       queueState
}

// New makes a Client for a runner's entry. It reads certificates, but calls nobody.
func New(runner *config.Runner, options Options) (*Client, error) {
	base, err := parseURL(runner.URL)
	if err != nil {
		return nil, err
	}
	connections, err := newConnections(findCertificates(runner, options.ConfigDir, base.Hostname()), options)
	if err != nil {
		return nil, err
	}
	return &Client{url: base.String(), shownURL: base.Redacted(), options: options, info: newInfo(runner, options.Terminal), connections: connections}, nil
}

func parseURL(text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(text), "/"), "/ci"))
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return nil, errors.New("url must be GitLab's address with http:// or https://, as in https://gitlab.example.com")
	}
	return base, nil
}

// WebURL is GitLab's address, fit to be shown.
func (c *Client) WebURL() string { return c.shownURL }

// Close drops the idle connections.
func (c *Client) Close() { c.connections.close() }

// call is one request to the API.
type call struct {
	// endpoint is the call's name in metrics.
	endpoint     string
	method, path string
	header       map[string]string
	body         []byte
}

func jsonCall[Body any](endpoint, method, path string, body Body) call {
	data, err := json.Marshal(body)
	if err != nil {
		panic(err) // The bodies are plain structs.
	}
	return call{endpoint, method, path, map[string]string{"Content-Type": "application/json"}, data}
}

// withToken adds a token's header, by which GitLab.com picks the servers for a call. A token that
// no header can hold is wrong, and is left for GitLab to refuse.
func (c call) withToken(header, token string) call {
	if httpguts.ValidHeaderFieldValue(token) {
		c.header[header] = token
	}
	return c
}

// answer is a response that has been read.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// do makes one attempt at a call that has a short answer. Any status is an answer.
func (c *Client) do(ctx context.Context, call call) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.open(ctx, call)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	return c.read(response)
}

func (c *Client) read(response *http.Response) (answer, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return answer{}, c.unreachable(err)
	}
	return answer{response.StatusCode, response.Header, body}, nil
}

func (c *Client) open(ctx context.Context, call call) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, call.method, c.url+"/api/v4/"+call.path, bytes.NewReader(call.body))
	if err != nil {
		return nil, c.unreachable(err)
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", version.UserAgent)
	request.Header.Set("X-Request-Id", rand.Text())
	for name, value := range call.header {
		request.Header.Set(name, value)
	}

	began, status := time.Now(), 0
	client := http.Client{Transport: c.connections.transport(), CheckRedirect: followSameHostOnly}
	response, err := client.Do(request)
	if err == nil {
		status = response.StatusCode
	}
	if c.options.Observer != nil && !errors.Is(ctx.Err(), context.Canceled) {
		c.options.Observer.Called(call.endpoint, call.method, status, time.Since(began))
	}
	if err != nil {
		return nil, c.unreachable(err)
	}
	return response, nil
}

// followSameHostOnly follows a redirect only if it repeats the call on GitLab's host, and not from HTTPS to HTTP.
func followSameHostOnly(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > 3 || next.Method != first.Method || next.URL.Hostname() != first.URL.Hostname() ||
		(first.URL.Scheme == "https" && next.URL.Scheme != "https") {
		return http.ErrUseLastResponse
	}
	return nil
}
