//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
)

// Listener is the helper's end of the socket.
type Listener struct {
	listener *net.UnixListener
	accepted chan struct{} // closed once conn and err are set
	conn     *net.UnixConn
	err      error
}

// Listen accepts one agent, in the background. That happens before any script
// runs, so no script can pose as the agent.
func Listen(scriptsDir string) (*Listener, error) {
	// The socket gets its name only when it listens, and any uid may connect.
	path := socketPath(scriptsDir)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path + "~"})
	if err != nil {
		return nil, fmt.Errorf("listening for the build container: %w", err)
	}
	if err := errors.Join(os.Chmod(path+"~", 0o666), os.Rename(path+"~", path)); err != nil {
		listener.Close()
		return nil, fmt.Errorf("listening for the build container: %w", err)
	}
	l := &Listener{listener: listener, accepted: make(chan struct{})}
	go func() {
		defer close(l.accepted)
		l.conn, l.err = listener.AcceptUnix()
		listener.Close() // The file stays, so that a latecomer is refused and does not wait.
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
		return nil, fmt.Errorf("waiting for the build container: %w", endedIfClosed(l.err))
	}
	session, err := newSession(l.conn, newOutput)
	return session, endedIfClosed(err)
}

func endedIfClosed(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return ErrEnded
	}
	return err
}

// Close makes the agent end the job's processes and exit. Whoever waits for the
// agent gets ErrEnded. It may be called again, and from any goroutine.
func (l *Listener) Close() error {
	l.listener.Close()
	<-l.accepted
	if l.conn != nil {
		l.conn.Close()
	}
	return nil
}
