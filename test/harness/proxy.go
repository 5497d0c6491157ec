//go:build linux

package harness

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// A Proxy stands between one runner and the real API server, to make faults that only that runner meets.
type Proxy struct {
	server    *httptest.Server
	intercept atomic.Pointer[Interceptor]

	mu      sync.Mutex
	streams []*freezable
}

// An Interceptor sees each request first. It may answer by itself, or pass the request on.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy starts a Proxy that has the rights of the Env's account.
func (s *Env) Proxy() *Proxy {
	s.t.Helper()
	config := rest.CopyConfig(s.Account.Config)
	config.NextProtos = []string{"http/1.1"} // HTTP/2 has no upgrades
	transport, err := rest.TransportFor(config)
	require.NoError(s.t, err)
	target, err := url.Parse(config.Host)
	require.NoError(s.t, err)
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}

	p := &Proxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Load(); intercept != nil && *intercept != nil {
			(*intercept)(w, r, forward)
		} else {
			forward.ServeHTTP(w, r)
		}
	}))
	p.server.Listener = freezableListener{p.server.Listener}
	p.server.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.streams = append(p.streams, conn.(*freezable))
		}
	}
	p.server.Start()
	// The test server's own Close would wait for the watch of a runner that still lives.
	s.t.Cleanup(func() { _ = p.server.Config.Close() })
	return p
}

// TOML is the line of [runners.kubernetes] that sends a runner through the Proxy.
func (p *Proxy) TOML() string { return fmt.Sprintf("host = %q\n", p.server.URL) }

// Intercept replaces the Interceptor. Nil passes all requests on.
func (p *Proxy) Intercept(interceptor Interceptor) { p.intercept.Store(&interceptor) }

// FreezeStreams makes the open exec streams swallow all bytes, and stay open.
func (p *Proxy) FreezeStreams() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, stream := range p.streams {
		stream.frozen.Store(true)
	}
}

// Partition cuts the runner off until Intercept is called.
func (p *Proxy) Partition() {
	p.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	p.FreezeStreams()
	p.server.CloseClientConnections()
}

type freezableListener struct{ net.Listener }

func (l freezableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &freezable{Conn: conn}, err
}

type freezable struct {
	net.Conn
	frozen atomic.Bool
}

func (c *freezable) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); err != nil || !c.frozen.Load() {
			return n, err
		}
	}
}

func (c *freezable) Write(data []byte) (int, error) {
	if c.frozen.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
