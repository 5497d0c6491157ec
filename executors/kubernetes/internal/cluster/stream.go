package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

const maxStderr = 1024

// ExitError is what reading a stream gives once its command has failed.
type ExitError struct {
	Code int
	// Stderr is its start.
	Stderr string
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit code %d: %s", e.Code, e.Stderr) }

// Open runs a command in a container, and returns its standard input and output.
// The stream outlives ctx, and a read or write that blocks ends with Close.
func (c *Client) Open(ctx context.Context, in Container, command []string) (io.ReadWriteCloser, error) {
	address := c.url(in, "exec", &corev1.PodExecOptions{Container: in.Name, Command: command, Stdin: true, Stdout: true, Stderr: true})
	socket, err := c.dialSocket(ctx, address)
	if !errors.Is(err, errNoSocket) {
		return socket, err
	}

	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	go func() {
		var stderr firstBytes
		err := c.streamSPDY(life, address, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
			err = &ExitError{exit.Code, stderr.String()}
		}
		stdin.CloseWithError(err)
		stdout.CloseWithError(cmp.Or(err, io.EOF))
	}()
	return &pipes{output, input, stop}, nil
}

type pipes struct {
	*io.PipeReader
	*io.PipeWriter
	stop context.CancelFunc
}

func (p *pipes) Close() error {
	p.stop()
	return errors.Join(p.PipeReader.Close(), p.PipeWriter.Close())
}

// firstBytes keeps the start of what is written to it.
type firstBytes struct {
	mu   sync.Mutex
	data []byte
}

func (b *firstBytes) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, data[:min(len(data), maxStderr-len(b.data))]...)
	return len(data), nil
}

func (b *firstBytes) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(bytes.TrimSpace(b.data))
}
