// Package gitlab is a strict stand-in for GitLab: its runner API, artifacts and
// git over HTTP. Where GitLab would forgive a runner's mistake in silence, the
// stand-in answers the same and records a breach.
package gitlab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

// Options say what kind of GitLab to stand in for.
type Options struct {
	// Listen is an address with an IP that clients can reach. The default is 127.0.0.1:0.
	Listen string
	// Listener takes the place of Listen.
	Listener net.Listener
	// InMemory serves Dial alone, for tests on a virtual clock.
	InMemory bool
	// TLS serves HTTPS under a private CA. ClientCerts also demands Server.ClientCert.
	TLS, ClientCerts bool
	// LongPoll is how long a request for a job is held. Zero turns long polling off.
	LongPoll time.Duration
	// RedirectArtifacts sends direct downloads to object storage on another port.
	RedirectArtifacts bool
	// TokenLifetime makes registered and reset runner tokens expire.
	TokenLifetime time.Duration
	// TraceLimit is the size at which a log fails its job. The default is GitLab's.
	TraceLimit int
	// Watched has someone on the page of each job, for which GitLab advises a short interval.
	Watched bool
	// OldRunners forgives calls that have their token in the body alone.
	OldRunners bool
}

// Server is one GitLab instance.
type Server struct {
	URL string
	// CA, ClientCert and ClientKey are PEM, and set under TLS.
	CA, ClientCert, ClientKey []byte

	options    Options
	pipes      *pipeListener
	servers    []*http.Server
	storageURL string
	closed     chan struct{}

	gitMu   sync.Mutex
	gitRoot string
	headMu  sync.Mutex // so that a project gets one first commit

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when a job is queued or reaches an event
	runners  []*runner
	jobs     map[int64]*Job
	pending  []*Job
	queued   int // the value of X-GitLab-Last-Update
	outage   bool
	faults   []*Fault
	calls    map[Route]int
	agents   map[Route]string
	recent   map[string][]time.Time
	breaches []string
}

// Start runs a Server until the test ends, and then fails the test for each breach.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := New(options)
	if err != nil {
		t.Fatalf("starting the stand-in for GitLab: %v", err)
	}
	t.Cleanup(func() {
		s.Close()
		for _, breach := range s.TakeBreaches() {
			t.Errorf("breach of GitLab's protocol: %s", breach)
		}
	})
	return s
}

// New starts a Server that has one runner, with id 1 and RunnerToken.
func New(options Options) (*Server, error) {
	s := &Server{
		options: options,
		closed:  make(chan struct{}),
		changed: make(chan struct{}),
		jobs:    map[int64]*Job{},
		calls:   map[Route]int{},
		agents:  map[Route]string{},
		recent:  map[string][]time.Time{},
	}
	s.addRunner(RunnerToken)
	if err := s.listen(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) listen() (err error) {
	listener := s.options.Listener
	if s.options.InMemory {
		s.pipes = newPipeListener()
		listener = s.pipes
	}
	if listener == nil {
		if listener, err = net.Listen("tcp", cmp.Or(s.options.Listen, "127.0.0.1:0")); err != nil {
			return err
		}
	}
	host, _, _ := net.SplitHostPort(listener.Addr().String())
	api := s.newHTTPServer(s.routes())
	if s.options.TLS || s.options.ClientCerts {
		if api.TLSConfig, err = s.issueCertificates(host); err != nil {
			return errors.Join(err, listener.Close())
		}
	}
	s.URL = serve(api, listener)

	if s.options.RedirectArtifacts {
		if listener, err = net.Listen("tcp", net.JoinHostPort(host, "0")); err != nil {
			return err
		}
		s.storageURL = serve(s.newHTTPServer(http.HandlerFunc(s.serveStorage)), listener)
	}
	return nil
}

func (s *Server) newHTTPServer(handler http.Handler) *http.Server {
	// Tests fail handshakes and kill runners on purpose.
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	s.servers = append(s.servers, server)
	return server
}

func serve(server *http.Server, listener net.Listener) (url string) {
	if server.TLSConfig != nil {
		go func() { _ = server.ServeTLS(listener, "", "") }()
		return "https://" + listener.Addr().String()
	}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String()
}

// Close stops the server and removes its repositories.
func (s *Server) Close() {
	close(s.closed)
	for _, server := range s.servers {
		_ = server.Close()
	}
	s.gitMu.Lock()
	defer s.gitMu.Unlock()
	_ = os.RemoveAll(s.gitRoot)
}

// Dial connects to an InMemory server, whatever the address.
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return s.pipes.dial(ctx)
}

// TakeBreaches returns what runners did wrong since the last call.
func (s *Server) TakeBreaches() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	breaches := s.breaches
	s.breaches = nil
	return breaches
}

func (s *Server) breachf(format string, args ...any) {
	if breach := fmt.Sprintf(format, args...); !slices.Contains(s.breaches, breach) {
		s.breaches = append(s.breaches, breach)
	}
}

func (s *Server) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Route names an endpoint.
type Route string

// The routes of the API.
const (
	Register          Route = "POST /api/v4/runners"
	Verify            Route = "POST /api/v4/runners/verify"
	Unregister        Route = "DELETE /api/v4/runners"
	UnregisterManager Route = "DELETE /api/v4/runners/managers"
	ResetToken        Route = "POST /api/v4/runners/reset_authentication_token"
	ResetTokenByID    Route = "POST /api/v4/runners/{id}/reset_authentication_token"
	RequestJob        Route = "POST /api/v4/jobs/request"
	AppendTrace       Route = "PATCH /api/v4/jobs/{id}/trace"
	UpdateJob         Route = "PUT /api/v4/jobs/{id}"
	UploadArtifact    Route = "POST /api/v4/jobs/{id}/artifacts"
	DownloadArtifact  Route = "GET /api/v4/jobs/{id}/artifacts"
	// Repository is all that git asks for.
	Repository Route = "/"
)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for route, handler := range map[Route]http.Handler{
		Register:          endpoint(s, s.register),
		Verify:            endpoint(s, s.verify),
		Unregister:        endpoint(s, s.unregister),
		UnregisterManager: endpoint(s, s.unregisterManager),
		ResetToken:        endpoint(s, s.resetToken),
		ResetTokenByID:    s.locked(s.resetTokenByID),
		RequestJob:        endpoint(s, s.requestJob),
		AppendTrace:       s.locked(s.appendTrace),
		UpdateJob:         endpoint(s, s.updateJob),
		UploadArtifact:    s.locked(s.uploadArtifact),
		DownloadArtifact:  s.locked(s.downloadArtifact),
		ReadFile:          s.inProject(s.readFile),
		ListFiles:         s.inProject(s.listFiles),
		ReadCommit:        s.inProject(s.readCommit),
		ListReleases:      s.inProject(s.listReleases),
		ReadTemplate:      http.HandlerFunc(s.readTemplate),
		Repository:        http.HandlerFunc(s.serveGit),
	} {
		mux.Handle(string(route), s.withFaults(route, handler))
	}
	mux.Handle("/mark/{id}/{name}", s.locked(s.mark))
	return mux
}

// reply is an answer. Its body is sent as it is if it is bytes, else as JSON.
type reply struct {
	status int
	header map[string]string
	body   any
}

func refusal(status int, message string) reply {
	return reply{status: status, body: map[string]string{"message": fmt.Sprintf("%d %s", status, message)}}
}

func (s *Server) badRequest(r *http.Request, problem string) reply {
	s.breachf("%s: %s", r.Pattern, problem)
	return reply{status: http.StatusBadRequest, body: map[string]string{"error": problem}}
}

// checkTokenHeader notes a call that GitLab.com, which routes by headers, could send to the wrong servers.
func (s *Server) checkTokenHeader(r *http.Request, header, token string) {
	if r.Header.Get(header) != token && !s.options.OldRunners {
		s.breachf("%s: the token is not in the header %s", r.Pattern, header)
	}
}

// locked runs handle under the server's lock, once the whole request is there.
func (s *Server) locked(handle func(*http.Request, []byte) reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		s.mu.Lock()
		answer := handle(r, body)
		s.mu.Unlock()
		answer.write(w)
	})
}

// endpoint is locked for a JSON body.
func endpoint[Body any](s *Server, handle func(*http.Request, Body) reply) http.Handler {
	return s.locked(func(r *http.Request, data []byte) reply {
		var body Body
		if r.Header.Get("Content-Type") != "application/json" {
			return s.badRequest(r, "the body is not declared as JSON")
		}
		if err := json.Unmarshal(data, &body); err != nil {
			return s.badRequest(r, err.Error())
		}
		return handle(r, body)
	})
}

func (a reply) write(w http.ResponseWriter) {
	for name, value := range a.header {
		w.Header().Set(name, value)
	}
	body, raw := a.body.([]byte)
	if !raw && a.body != nil {
		w.Header().Set("Content-Type", "application/json")
		body, _ = json.Marshal(a.body)
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.WriteHeader(a.status)
	_, _ = w.Write(body)
}
