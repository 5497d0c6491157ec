//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/internal/podsocket"
)

// ErrEnded means that the agent is gone, and so, as a rule, is its container.
var ErrEnded = errors.New("the build container ended while the job was running")

// sendTimeout is reached only if something has frozen the agent.
const sendTimeout = 30 * time.Second

// Session runs one job's scripts, one at a time. It is not for concurrent use.
type Session struct {
	// UID and GID are those that scripts run with.
	UID, GID int
	// OnSample, if set, is told what the build container has used so far, while a call waits.
	OnSample func(job.Use)

	conn      *net.UnixConn
	events    chan event
	newOutput func() Output
	pipes     []*pipe
}

func newSession(conn podsocket.Conn, newOutput func() Output) *Session {
	s := &Session{UID: conn.UID, GID: conn.GID, conn: conn.UnixConn, events: make(chan event), newOutput: newOutput}
	go decode(conn, s.events)
	return s
}

// Run runs the script at path, with env on top of the image's environment. When
// it returns an Exit, all that the script wrote has been copied. If ctx ends
// first, the script runs on until Stop.
func (s *Session) Run(ctx context.Context, path string, env []string) (Exit, error) {
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}
	if err := s.sendPipe(); err != nil {
		return Exit{}, err
	}
	run := &runRequest{Path: path}
	for _, entry := range env {
		run.Env = append(run.Env, []byte(entry))
	}
	answer, err := s.call(ctx, request{Run: run}, func(e event) bool { return e.Exit != nil || e.Error != "" })
	switch {
	case err != nil:
		return Exit{}, err
	case answer.Exit == nil:
		return Exit{}, errors.New(answer.Error)
	case answer.Exit.Filters:
		s.pipes[len(s.pipes)-1].awaitEnd(ctx)
	}
	return *answer.Exit, nil
}

func (s *Session) sendPipe() error {
	pipe, writeEnd, err := newPipe(s.newOutput(), s.UID)
	if err != nil {
		return fmt.Errorf("making the pipe for the script's output: %w", err)
	}
	defer syscall.Close(writeEnd)
	s.pipes = append(s.pipes, pipe)
	if s.conn.SetWriteDeadline(time.Now().Add(sendTimeout)) != nil || sendDescriptor(s.conn, writeEnd) != nil {
		return ErrEnded
	}
	return nil
}

// Stop ends every process that scripts have started. With a grace period they
// get SIGTERM first. More scripts may follow.
func (s *Session) Stop(ctx context.Context, grace time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, err := s.call(ctx, request{Stop: &stopRequest{grace}}, func(e event) bool { return e.Stopped })
	return err
}

// List returns the processes that are running now.
func (s *Session) List(ctx context.Context) (Processes, error) {
	answer, err := s.call(ctx, request{List: true}, func(e event) bool { return e.Listed != nil })
	if err != nil {
		return Processes{}, err
	}
	return *answer.Listed, nil
}

// Account returns what scripts start with.
func (s *Session) Account(ctx context.Context) (*Account, error) {
	answer, err := s.call(ctx, request{Who: true}, func(e event) bool { return e.Account != nil })
	return answer.Account, err
}

// call skips the answers to calls that gave up waiting.
func (s *Session) call(ctx context.Context, r request, answers func(event) bool) (event, error) {
	defer func() {
		for _, pipe := range s.pipes {
			pipe.drain()
		}
	}()
	if s.conn.SetWriteDeadline(time.Now().Add(sendTimeout)) != nil || json.NewEncoder(s.conn).Encode(r) != nil {
		return event{}, ErrEnded
	}
	for {
		select {
		case <-ctx.Done():
			return event{}, context.Cause(ctx)
		case e, connected := <-s.events:
			if !connected {
				return event{}, ErrEnded
			}
			if e.Sample != nil && s.OnSample != nil {
				s.OnSample(*e.Sample)
			}
			if answers(e) {
				return e, nil
			}
		}
	}
}

// Close stops copying output. The agent lives until the Listener is closed, so that
// the build container does not end before the job has its result.
func (s *Session) Close() {
	for _, pipe := range s.pipes {
		pipe.close()
	}
	_ = s.conn.SetReadDeadline(time.Now()) // fails only if the Listener is closed, which ends the read too
	for open := true; open; {
		_, open = <-s.events
	}
}
