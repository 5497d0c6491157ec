package stream

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/errgroup"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
)

const (
	logBuffer = 8 << 10
	// maxCommands is more than one connection ever gets: each kind is sent once, or a few times.
	maxCommands    = 32
	dismissTimeout = 2 * time.Second
	// logEndPatience ends the wait for bytes that a helper of the first release does not have, because GitLab
	// has lost some of the log's start. A frozen stream is found sooner.
	logEndPatience = 30 * time.Second
)

type control = wire.Control[wire.Command, wire.Report]

// Connection is one stream to a helper.
type Connection struct {
	session  *yamux.Session
	commands chan wire.Command
	// openControl opens the first substream, once.
	openControl func() (*control, error)
	// control is nil until the runner has said hello.
	control atomic.Pointer[control]
}

// Job is what a connection serves.
type Job struct {
	Log *runnerlog.Log
	// Handler answers the helper's HTTP requests.
	Handler http.Handler
	// Emit gets Reported and LogCopied, in order.
	Emit func(lifecycle.Event)
	// Guard runs a part of the work, and turns a panic into an error.
	Guard func(work func() error) error
}

func newConnection(session *yamux.Session) *Connection {
	return &Connection{session: session, commands: make(chan wire.Command, maxCommands), openControl: sync.OnceValues(func() (*control, error) {
		stream, err := session.Open()
		return wire.NewControl[wire.Command, wire.Report](stream), err
	})}
}

// StartEarly lets the job begin before the hello. If it fails, so will Serve.
func (c *Connection) StartEarly() {
	if control, err := c.openControl(); err == nil {
		_ = control.Send(wire.Command{Start: true})
	}
}

// Send queues a command behind the hello and the runner's lines so far. It does not block.
func (c *Connection) Send(command wire.Command) { c.commands <- command }

// Close ends Serve.
func (c *Connection) Close() { _ = c.session.Close() }

// Closed is closed when the connection is, from either end.
func (c *Connection) Closed() <-chan struct{} { return c.session.CloseChan() }

// Dismiss lets the pod's containers exit, and returns a function that waits until they have.
func (c *Connection) Dismiss() (wait func()) {
	control := c.control.Load()
	if control == nil {
		return c.Close
	}
	timeout := time.AfterFunc(dismissTimeout, c.Close)
	go func() { _ = control.Send(wire.Command{Release: true}) }()
	return func() {
		<-c.Closed()
		timeout.Stop()
	}
}

// Serve says hello, and returns why the connection has ended.
func (c *Connection) Serve(ctx context.Context, hello wire.Command, j Job) error {
	parts, ctx := errgroup.WithContext(ctx)
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	control, err := c.openControl()
	if err != nil {
		return err
	}
	logStream, err := c.session.Open()
	if err != nil {
		return err
	}
	log := j.Log.Attach(hello.Hello)
	s := &serving{
		job: j, control: control, commands: c.commands,
		reports: make(chan wire.Report), progress: make(chan struct{}, 1),
	}
	s.copied.Store(hello.Hello.Offset + int64(len(hello.Hello.Unsent)))
	if err := s.control.Send(hello); err != nil {
		return err
	}
	c.control.Store(s.control)

	server := &http.Server{Handler: cmp.Or(j.Handler, http.NotFoundHandler()), ReadHeaderTimeout: silenceLimit}
	go func() { _ = server.Serve(c.session) }()
	for _, part := range []func() error{
		func() error { return s.receive(ctx) },
		func() error { return s.copyLog(log, logStream) },
		func() error { return s.loop(ctx) },
	} {
		parts.Go(func() error { return j.Guard(part) })
	}
	return parts.Wait()
}

// serving is the state of Serve.
type serving struct {
	job      Job
	control  *control
	commands <-chan wire.Command
	reports  chan wire.Report
	progress chan struct{}
	writing  atomic.Bool
	copied   atomic.Int64 // the offset up to which the log has been passed on
}

func (s *serving) loop(ctx context.Context) (err error) {
	var last wire.Report
	// Lines need the plan's masks, so they wait until the helper has it.
	var waiting <-chan struct{}
	var output <-chan wire.Line
	for complete := false; err == nil; {
		var silent <-chan time.Time
		if !complete && last.Result != nil && last.Result.Sealed {
			silent = time.After(logEndPatience)
		}
		select {
		case <-silent:
			if !s.writing.Load() {
				last.LogEnd = 0
			}
		case last = <-s.reports:
			if waiting == nil && !last.NeedsPlan && !last.Refused {
				waiting, output = s.job.Log.Waiting, s.job.Log.Output
			}
			s.job.Emit(lifecycle.Reported{Report: last})
		case <-s.progress:
		case <-waiting:
			err = s.sendPendingLines()
		case line := <-output:
			err = s.control.Send(wire.Command{Say: &line})
		case command := <-s.commands:
			if command.Seal != nil {
				err = s.sendPendingLines()
			}
			err = cmp.Or(err, s.control.Send(command))
		case <-ctx.Done():
			return ctx.Err()
		}
		if !complete && last.Result != nil && last.Result.Sealed && s.copied.Load() >= last.LogEnd {
			complete = true
			s.job.Emit(lifecycle.LogCopied{})
		}
	}
	return err
}

func (s *serving) sendPendingLines() error {
	lines := s.job.Log.Take()
	for i, line := range lines {
		if err := s.control.Send(wire.Command{Say: &line}); err != nil {
			s.job.Log.PutBack(lines[i:])
			return err
		}
	}
	return nil
}

func (s *serving) receive(ctx context.Context) error {
	for {
		report, err := s.control.Receive()
		if err != nil {
			return err
		}
		select {
		case s.reports <- report:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *serving) copyLog(to io.Writer, from io.Reader) error {
	buffer := make([]byte, logBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			s.writing.Store(true)
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
			s.copied.Add(int64(n))
			s.writing.Store(false)
			latch.Signal(s.progress)
		}
		if err != nil {
			return err
		}
	}
}
