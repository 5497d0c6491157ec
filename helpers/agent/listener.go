//go:build linux

package agent

import (
	"context"

	"github.com/podrunner/gitlab-runner/helpers/internal/podsocket"
)

// Listener is the helper's end of the socket.
type Listener struct {
	listener *podsocket.Listener
	accepted chan struct{} // closed once conn and err are set
	conn     podsocket.Conn
	err      error
}

// Listen accepts one agent, in the background. That happens before any script
// runs, so no script can pose as the agent.
func Listen(scriptsDir string) (*Listener, error) {
	listener, err := podsocket.Listen(addressFile(scriptsDir))
	if err != nil {
		return nil, err
	}
	l := &Listener{listener: listener, accepted: make(chan struct{})}
	go func() {
		defer close(l.accepted)
		l.conn, l.err = listener.Accept()
		listener.Close()
	}()
	return l, nil
}

// Open waits for the agent, for as long as ctx allows, and from then on copies
// each script's output to a newOutput. Call it once.
func (l *Listener) Open(ctx context.Context, newOutput func() Output) (*Session, error) {
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-l.accepted:
	}
	if l.err != nil {
		return nil, ErrEnded
	}
	return newSession(l.conn, newOutput), nil
}

// Close makes the agent end the job's processes and exit. Whoever waits for the
// agent gets ErrEnded. It may be called again, and from any goroutine.
func (l *Listener) Close() error {
	l.listener.Close()
	<-l.accepted
	if l.err == nil {
		l.conn.Close()
	}
	return nil
}
