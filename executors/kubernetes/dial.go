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
	"time"

	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	answerTimeout  = 45 * time.Second
	uploadTimeout  = 5 * time.Minute
	greetingBuffer = 64
)

// connection is one stream to a helper.
type connection struct {
	session *yamux.Session
	// control is nil until the runner has said hello.
	control *wire.Control[wire.Command, wire.Report]
}

func (c *connection) close() { _ = c.session.Close() }

// dial connects to the helper of a pod, and sends the binary if the pod has none.
// The connection outlives ctx.
func (e *executor) dial(ctx context.Context, client *cluster.Client, pod *corev1.Pod, dirs wire.Dirs) (*connection, error) {
	helper := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: diagnosis.Helper}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	timeout := time.AfterFunc(answerTimeout, func() { giveUp(errors.New("the pod did not answer")) })
	defer timeout.Stop()
	stream, err := client.Open(ctx, helper, boot.RelayCommand(dirs))
	if err != nil {
		return nil, err
	}
	keepOpen := context.AfterFunc(ctx, func() { _ = stream.Close() })

	lines := bufio.NewReaderSize(stream, greetingBuffer)
	err = awaitGreeting(lines, stream, func(machine string) error {
		e.markBare(pod)
		timeout.Reset(uploadTimeout)
		return e.sendHelper(stream, machine)
	})
	if exit, ok := errors.AsType[*cluster.ExitError](err); ok && (exit.Code == 126 || exit.Code == 127) {
		return nil, job.Failf(job.ConfigurationError, "the helper image cannot take the runner's helper; "+
			"it needs sh with uname, head, chmod and mv, and volumes that programs may run from: %s", exit.Stderr)
	}
	if err != nil || !keepOpen() {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	session, err := wire.Client(struct {
		io.Reader
		io.WriteCloser
	}{lines, stream})
	return &connection{session: session}, err
}

// awaitGreeting is the runner's side of boot.RelayCommand.
func awaitGreeting(from *bufio.Reader, to io.Writer, sendHelper func(machine string) error) error {
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return err
		}
		line = strings.TrimSpace(line)
		if format, greeted := strings.CutPrefix(line, wire.Greeting); greeted {
			if format != strconv.Itoa(wire.Version) {
				return job.Failf(job.SystemFailure, "the pod's helper speaks format %s, and this runner speaks format %d", format, wire.Version)
			}
			return nil
		}
		if machine, asked := strings.CutPrefix(line, boot.NeedBinary); asked {
			err = sendHelper(machine)
		} else if line == boot.GotBinary {
			_, err = io.WriteString(to, "\n")
		}
		// After a broken write, the next read says why the command ended.
		if _, decided := errors.AsType[*job.Failure](err); decided {
			return err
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
