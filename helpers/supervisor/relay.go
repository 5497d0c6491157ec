//go:build linux

package supervisor

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"
)

const (
	relayTimeout = 30 * time.Second
	relayRetry   = 5 * time.Millisecond
)

func socket(logsDir string) string { return filepath.Join(logsDir, "runner.sock") }

// Relay joins the runner's exec stream to the supervisor, until either ends.
func Relay(logsDir string, in io.Reader, out io.Writer) error {
	conn, err := net.Dial("unix", socket(logsDir))
	// The supervisor may have got its binary only a moment ago.
	for end := time.Now().Add(relayTimeout); err != nil && time.Now().Before(end); {
		time.Sleep(relayRetry)
		conn, err = net.Dial("unix", socket(logsDir))
	}
	if err != nil {
		return fmt.Errorf("the helper is not serving: %w", err)
	}
	defer conn.Close()

	ended := make(chan error, 2)
	pump := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pump(conn, in)
	go pump(out, conn)
	return <-ended
}
