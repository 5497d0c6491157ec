// Package wire is the stream between the runner and the helper in a job's pod.
//
// The helper speaks first, with a Greeting line. From then on the connection is
// multiplexed. The runner opens a control stream, and then one on which the helper
// sends the log. Each stream that the helper opens is an HTTP connection to the runner.
package wire

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/podrunner/gitlab-runner/common/version"
)

// A helper speaks Version of the stream. A runner speaks all from OldestVersion on,
// to finish the jobs that earlier releases started.
const (
	OldestVersion = 1
	Version       = 1
)

// Greeting is followed by the helper's Version and a newline.
const Greeting = "podrunner-ready "

// Build tells apart helpers that cannot stand in for each other.
func Build() string { return fmt.Sprintf("%s/%d", version.Version, Version) }

// Client is the runner's end of a connection whose greeting has been read.
func Client(conn io.ReadWriteCloser) (*yamux.Session, error) {
	return yamux.Client(conn, muxConfig())
}

// Server greets the runner, and returns the helper's end of the connection.
func Server(conn io.ReadWriteCloser) (*yamux.Session, error) {
	if _, err := fmt.Fprintf(conn, "%s%d\n", Greeting, Version); err != nil {
		return nil, err
	}
	return yamux.Server(conn, muxConfig())
}

// An exec stream can freeze, or outlive its client, so both ends ping.
func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval = 5 * time.Second
	config.ConnectionWriteTimeout = 10 * time.Second
	config.AcceptBacklog = 16
	config.LogOutput = io.Discard
	return config
}

// Control is one end of the control stream, which carries lines of JSON.
type Control[Out, In Command | Report] struct {
	sending sync.Mutex
	stream  io.Writer
	decoder *json.Decoder
}

// NewControl wraps the control stream.
func NewControl[Out, In Command | Report](stream io.ReadWriter) *Control[Out, In] {
	return &Control[Out, In]{stream: stream, decoder: json.NewDecoder(stream)}
}

// Send is safe for concurrent use.
func (c *Control[Out, In]) Send(message Out) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return json.NewEncoder(c.stream).Encode(message)
}

// Receive waits for the next message.
func (c *Control[Out, In]) Receive() (message In, err error) {
	err = c.decoder.Decode(&message)
	return message, err
}
