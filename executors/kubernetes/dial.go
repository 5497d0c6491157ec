package kubernetes

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	answerTimeout = 45 * time.Second
	uploadTimeout = 5 * time.Minute
	maxStderr     = 1024
)

// connection is one stream to a helper.
type connection struct {
	session *yamux.Session
	// control is nil until the runner has said hello.
	control *wire.Control[wire.Order, wire.Report]
}

func (c *connection) close() { _ = c.session.Close() }

// dial connects to the helper of a pod, and sends the binary if the pod has none.
// The connection outlives ctx.
func (e *executor) dial(ctx context.Context, client *cluster.Client, pod *corev1.Pod, dirs wire.Dirs) (*connection, error) {
	helper := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: diagnosis.Helper}
	stream := openExec(client, helper, boot.RelayCommand(dirs))
	defer context.AfterFunc(ctx, func() { stream.end(context.Cause(ctx)) })()
	timeout := time.AfterFunc(answerTimeout, func() { stream.end(errors.New("the pod did not answer")) })
	defer timeout.Stop()

	for {
		line, err := stream.ReadString('\n')
		line = strings.TrimSpace(line)
		if machine, asked := strings.CutPrefix(line, boot.NeedBinary); asked && err == nil {
			e.markBare(pod)
			timeout.Reset(uploadTimeout)
			err = e.sendHelper(stream, machine)
		} else if line == boot.GotBinary {
			_, err = io.WriteString(stream, "\n")
		} else if format, greeted := strings.CutPrefix(line, wire.Greeting); greeted && err == nil {
			if format == strconv.Itoa(wire.Version) {
				session, err := wire.Client(stream)
				return &connection{session: session}, err
			}
			err = job.Failf(job.SystemFailure, "the pod's helper speaks format %s, and this runner speaks format %d", format, wire.Version)
		}
		if err != nil {
			stream.end(err)
			return nil, err
		}
	}
}

func (e *executor) sendHelper(to io.Writer, machine string) error {
	binary, err := e.helpers.Open(machine)
	if err != nil {
		return job.Failf(job.ConfigurationError, "%v", err)
	}
	defer binary.Close()
	info, err := binary.Stat()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(to, info.Size()); err != nil {
		return err
	}
	_, err = io.Copy(to, binary)
	return err
}

func (e *executor) markBare(pod *corev1.Pod) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bareImages[diagnosis.Container(pod, diagnosis.Helper).Image] = true
}

// isBare reports whether the pod's helper image has been seen to lack our binary.
func (e *executor) isBare(pod *corev1.Pod) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.bareImages[diagnosis.Container(pod, diagnosis.Helper).Image]
}

// execStream is the standard streams of a command in a pod, as a connection.
type execStream struct {
	*bufio.Reader
	io.Writer
	end func(cause error)
}

func (s *execStream) Close() error {
	s.end(io.ErrClosedPipe)
	return nil
}

func openExec(client *cluster.Client, in cluster.Container, command []string) *execStream {
	ctx, stop := context.WithCancel(context.Background())
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	end := func(cause error) {
		stdin.CloseWithError(cause)
		stdout.CloseWithError(cause)
		stop()
	}
	go func() {
		var stderr firstBytes
		err := client.Exec(ctx, in, command, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		if exit, ok := errors.AsType[exec.CodeExitError](err); ok && (exit.Code == 126 || exit.Code == 127) {
			err = job.Failf(job.ConfigurationError, "the helper image cannot take the runner's helper; "+
				"it needs sh with uname, head, chmod and mv, and volumes that programs may run from: %s", stderr.String())
		} else if ok {
			err = fmt.Errorf("%w: %s", err, stderr.String())
		}
		end(cmp.Or(err, io.EOF))
	}()
	return &execStream{bufio.NewReader(output), input, end}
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
	return strings.TrimSpace(string(b.data))
}
