//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/podrunner/gitlab-runner/common/wire"
)

// attachTimeout is how long a request to the runner waits for one to attach.
const attachTimeout = 5 * time.Second

type controlStream = wire.Control[wire.Report, wire.Command]

func (s *supervisor) accept(runners net.Listener) {
	for {
		conn, err := runners.Accept()
		if err != nil {
			return
		}
		// A broken stream is the runner's to mend, by coming back.
		go func() { _ = s.serveRunner(conn) }()
	}
}

// serveRunner serves one runner until its stream ends.
func (s *supervisor) serveRunner(conn io.ReadWriteCloser) error {
	defer conn.Close()
	s.update(func() { s.connections++ })
	defer s.update(func() { s.connections-- })

	session, err := wire.Server(conn)
	if err != nil {
		return err
	}
	defer session.Close()
	stream, err := session.Accept()
	if err != nil {
		return err
	}
	control := wire.NewControl[wire.Report, wire.Command](stream)
	first, err := control.Receive()
	if err == nil && first.Hello == nil && first.Start {
		s.started.Set()
		first, err = control.Receive()
	}
	if err != nil || first.Hello == nil {
		return err
	}
	hello := first.Hello
	if !s.checkEpoch(session, hello) {
		if err := control.Send(wire.Report{Refused: true}); err != nil {
			return err
		}
		<-session.CloseChan() // closing first could lose the answer
		return nil
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go s.report(ctx, control)
	go s.sendLog(ctx, session, hello.Offset+int64(len(hello.Unsent)))
	for command := first; err == nil; command, err = control.Receive() {
		s.execute(command)
	}
	return err
}

// checkEpoch makes session the one runner of this job, unless a later holder has been here.
func (s *supervisor) checkEpoch(session *yamux.Session, hello *wire.Hello) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hello.Epoch < s.epoch {
		return false
	}
	if s.runner != nil {
		go s.runner.Close()
	}
	s.epoch, s.runner = hello.Epoch, session
	s.greeted.Set()
	s.moveDeadline(hello.Remaining)
	s.spool.setLogPrefix(hello.Offset, hello.Unsent)
	s.changed.notify()
	return true
}

func (s *supervisor) report(ctx context.Context, to *controlStream) {
	for {
		s.mu.Lock()
		report := wire.Report{NeedsPlan: s.plan == nil, Stage: s.stage, Uploading: s.uploading, Passed: s.passed, Result: s.result, LogEnd: s.spool.end(), Usage: s.usage}
		changed := s.changed.wait()
		s.mu.Unlock()
		if to.Send(report) != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (s *supervisor) sendLog(ctx context.Context, session *yamux.Session, offset int64) {
	stream, err := session.Accept()
	if err != nil || s.spool.follow(ctx, stream, offset) != nil {
		session.Close()
	}
}

// transport carries HTTP to whichever runner is attached.
func (s *supervisor) transport() http.RoundTripper {
	return &http.Transport{DialContext: s.dialRunner, DisableKeepAlives: true, DisableCompression: true}
}

func (s *supervisor) dialRunner(ctx context.Context, _, _ string) (net.Conn, error) {
	ctx, stop := context.WithTimeout(ctx, attachTimeout)
	defer stop()
	for {
		s.mu.Lock()
		runner, changed := s.runner, s.changed.wait()
		s.mu.Unlock()
		if runner != nil && !runner.IsClosed() {
			return runner.Open()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, errors.New("no runner is attached")
		}
	}
}
