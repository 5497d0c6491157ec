package sessions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/podrunner/gitlab-runner/executors"
)

const (
	// subprotocol has the terminal's bytes in binary frames, and no way to tell its size.
	subprotocol  = "terminal.gitlab.com"
	podTimeout   = time.Minute
	writeTimeout = 30 * time.Second
)

// terminal is the web terminal of one job.
type terminal struct {
	job        context.Context
	token      string
	awaitShell func(context.Context) (executors.Shell, error)
	timeout    time.Duration

	inUse sync.Mutex
	// changes holds only the latest, so that no terminal waits for its job.
	changes chan time.Duration
}

func (t *terminal) serve(w http.ResponseWriter, r *http.Request) {
	if !websocket.IsWebSocketUpgrade(r) {
		http.Error(w, "This is a WebSocket.", http.StatusMethodNotAllowed)
		return
	}
	if !t.inUse.TryLock() {
		http.Error(w, "The job's terminal is open already.", http.StatusLocked)
		return
	}
	defer t.inUse.Unlock()
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	defer context.AfterFunc(t.job, stop)()

	waiting, stopWaiting := context.WithTimeout(ctx, podTimeout)
	defer stopWaiting()
	shell, err := t.awaitShell(waiting)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	t.tell(t.timeout)
	defer t.tell(0)
	// Upgrade answers a request that it refuses.
	if conn, err := (&websocket.Upgrader{Subprotocols: []string{subprotocol}}).Upgrade(w, r, nil); err == nil {
		bridge(ctx, conn, shell)
	}
}

func (t *terminal) tell(timeout time.Duration) {
	select {
	case <-t.changes:
	default:
	}
	t.changes <- timeout
}

// bridge returns when the shell ends, the user leaves or ctx ends.
func bridge(ctx context.Context, conn *websocket.Conn, shell executors.Shell) {
	defer conn.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	keys, keyboard := io.Pipe()
	defer keys.Close()
	go func() {
		defer stop()
		for {
			_, message, err := conn.NextReader()
			if err == nil {
				_, err = io.Copy(keyboard, message)
			}
			if err != nil {
				return
			}
		}
	}()

	out := &screen{conn: conn}
	err := shell(ctx, executors.Terminal{In: keys, Out: out})
	if _, exited := errors.AsType[executors.ExitStatus](err); err != nil && !exited && ctx.Err() == nil {
		fmt.Fprintf(out, "\r\nThe shell ended: %v\r\n", err)
	}
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(time.Second))
}

// screen has a lock, since a shell that has failed may still be writing.
type screen struct {
	mu   sync.Mutex
	conn *websocket.Conn
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // The write reports a closed connection.
	if err := s.conn.WriteMessage(websocket.BinaryMessage, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
