//go:build linux

package podsocket

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/latch"
)

const (
	// passwordTimeout frees what a silent caller holds.
	passwordTimeout = time.Minute
	acceptPause     = 100 * time.Millisecond
)

// Conn is a caller that has read the file.
type Conn struct {
	*net.UnixConn
	UID, GID int
}

// Listener admits such callers, and hangs up on all others.
type Listener struct {
	socket   *net.UnixListener
	address  address
	admitted chan Conn
	closed   <-chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen writes the file once it holds the name, so nobody can take that first. Any user may read the file.
func Listen(file string) (*Listener, error) {
	own := address{Name: "@podrunner-" + rand.Text(), Caller: rand.Text(), Listener: rand.Text()}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: own.Name})
	if err != nil {
		return nil, err
	}
	if err := atomicfile.Write(file, 0o644, func(f *os.File) error { return json.NewEncoder(f).Encode(own) }); err != nil {
		socket.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Listener{socket: socket, address: own, admitted: make(chan Conn), closed: ctx.Done(), stop: stop}
	l.running.Go(func() { l.serve(ctx) })
	return l, nil
}

// Accept fails only after Close, with net.ErrClosed.
func (l *Listener) Accept() (Conn, error) {
	select {
	case conn := <-l.admitted:
		return conn, nil
	case <-l.closed:
		return Conn{}, net.ErrClosed
	}
}

// Close leaves accepted connections open. The file stays, so that a latecomer is refused and does not wait.
func (l *Listener) Close() {
	l.stop()
	l.socket.Close()
	l.running.Wait()
}

// serve hears each caller apart, so that a silent one holds up no other.
func (l *Listener) serve(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := l.socket.AcceptUnix()
		if err != nil {
			latch.Sleep(ctx, acceptPause) // Other callers may hold all descriptors for a while.
			continue
		}
		l.running.Go(func() {
			if !l.admit(ctx, conn) {
				conn.Close()
			}
		})
	}
}

// admit reports whether Accept has taken the connection.
func (l *Listener) admit(ctx context.Context, conn *net.UnixConn) bool {
	limited, cancel := context.WithTimeout(ctx, passwordTimeout)
	defer cancel()
	keep := context.AfterFunc(limited, func() { conn.Close() })
	password := make([]byte, len(l.address.Caller))
	user, err := readWithSender(conn, password)
	if !keep() || err != nil || !matches(password, l.address.Caller) {
		return false
	}
	if _, err := conn.Write([]byte(l.address.Listener)); err != nil {
		return false
	}
	select {
	case l.admitted <- Conn{conn, int(user.Uid), int(user.Gid)}:
		return true
	case <-ctx.Done():
		return false
	}
}

// readWithSender reads once, and returns who wrote.
func readWithSender(conn *net.UnixConn, p []byte) (*syscall.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	failed := raw.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_PASSCRED, 1) })
	if err := errors.Join(failed, err); err != nil {
		return nil, err
	}
	// With room for no more than that, descriptors that a caller sends are dropped.
	control := make([]byte, syscall.CmsgSpace(syscall.SizeofUcred))
	_, size, _, _, err := conn.ReadMsgUnix(p, control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return nil, errors.New("the message names no sender")
	}
	return syscall.ParseUnixCredentials(&messages[0])
}
