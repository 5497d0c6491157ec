// Package sessions serves GitLab's web terminal. Each request for a job tells GitLab
// an address, a certificate and a token, and GitLab connects when a user opens the terminal.
package sessions

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"path"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// Server has the terminals of one process's jobs.
type Server struct {
	server      *http.Server
	address     net.Addr
	url         string
	certificate string
	timeout     time.Duration

	mu   sync.Mutex
	jobs map[string]*terminal // by the last part of the session's URL
}

// Start listens, until Close.
func Start(settings config.SessionServer) (*Server, error) {
	advertised := cmp.Or(settings.AdvertiseAddress, settings.ListenAddress)
	base, err := url.Parse("https://" + advertised)
	if err != nil || base.Host != advertised || base.Hostname() == "" || net.ParseIP(base.Hostname()).IsUnspecified() {
		return nil, fmt.Errorf("GitLab cannot connect to %q: set advertise_address to the HOST:PORT at which it reaches this runner", advertised)
	}
	certificate, pem, err := selfSigned(base.Hostname())
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %s: %w", base.Hostname(), err)
	}
	listener, err := tls.Listen("tcp", settings.ListenAddress, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
	if err != nil {
		return nil, fmt.Errorf("listen_address: %w", err)
	}
	s := &Server{address: listener.Addr(), url: base.String(), certificate: pem, timeout: settings.EffectiveSessionTimeout(), jobs: map[string]*terminal{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/session/{id}/exec", s.exec)
	// A load balancer's probes would fill the log with failed handshakes.
	s.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// Address is where the server listens.
func (s *Server) Address() net.Addr { return s.address }

// Close stops listening.
func (s *Server) Close() { _ = s.server.Close() }

// NewSession is for one request for a job. It costs nothing unless it is served.
func (s *Server) NewSession() *gitlab.Session {
	return &gitlab.Session{URL: s.url + "/session/" + rand.Text(), Certificate: s.certificate, Authorization: rand.Text()}
}

// Serve gives a job its terminal, until ctx ends. The channel is for executors.JobIO.
func (s *Server) Serve(ctx context.Context, session *gitlab.Session, awaitShell func(context.Context) (executors.Shell, error)) <-chan time.Duration {
	id := path.Base(session.URL)
	t := &terminal{job: ctx, token: session.Authorization, awaitShell: awaitShell, timeout: s.timeout, changes: make(chan time.Duration, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[id] = t
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.jobs, id)
	})
	return t.changes
}

func (s *Server) exec(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	t := s.jobs[r.PathValue("id")]
	s.mu.Unlock()
	switch {
	case t == nil:
		http.Error(w, "This runner has no such job. If another has taken it over, use gitlab-runner shell.", http.StatusNotFound)
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(t.token)) != 1:
		http.Error(w, "The token is not this job's.", http.StatusUnauthorized)
	default:
		t.serve(w, r)
	}
}
