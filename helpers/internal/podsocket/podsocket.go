//go:build linux

// Package podsocket connects the containers of a pod that share a volume, and no others.
//
// Under gVisor, a socket on a volume is seen only by the container that made it. So this one is
// abstract: it belongs to the pod's network, where services can reach it too. A file on the volume
// holds its random name, and a password for each end.
package podsocket

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// ErrClosed means that the listener which wrote the file has gone.
var ErrClosed = errors.New("it no longer listens")

// address is the file's content.
type address struct {
	Name   string `json:"name"`
	Caller string `json:"caller"`
	// Listener is needed since anyone may take the name once it is free again.
	Listener string `json:"listener"`
}

// Dial connects to the listener that wrote the file. Until one has, the error is fs.ErrNotExist.
func Dial(file string) (*net.UnixConn, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var to address
	if err := json.Unmarshal(text, &to); err != nil {
		return nil, fmt.Errorf("reading %s: %w", file, err)
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: to.Name})
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrClosed
	} else if err != nil {
		return nil, err
	}
	// The kernel checks these. They are sent because gVisor answers SO_PEERCRED with the asker's own.
	user := syscall.UnixCredentials(&syscall.Ucred{Pid: int32(os.Getpid()), Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())})
	if _, _, err := conn.WriteMsgUnix([]byte(to.Caller), user, nil); err != nil && !errors.Is(err, syscall.EPIPE) {
		conn.Close()
		return nil, err
	}
	answer := make([]byte, len(to.Listener))
	if _, err := io.ReadFull(conn, answer); err != nil || !matches(answer, to.Listener) {
		conn.Close()
		return nil, ErrClosed
	}
	return conn, nil
}

func matches(given []byte, password string) bool {
	return subtle.ConstantTimeCompare(given, []byte(password)) == 1
}
