// Package stream is the runner's end of the connection to a job's helper. It sends
// the helper's program if the pod lacks it, copies the log, and emits events.
package stream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

const (
	// silenceLimit is how long a stream may make no progress before the helper has greeted. Afterwards both ends ping.
	silenceLimit   = 45 * time.Second
	greetingBuffer = 64
)

var errSilent = errors.New("the pod did not answer")

// Dialer connects to helpers. It is safe for concurrent use.
type Dialer struct {
	// Program opens the helper for a node whose `uname -m` prints machine.
	Program func(machine string) (fs.File, error)

	bare       sync.Map // the images that have asked for the program
	compressed sync.Map // a func() ([]byte, error) for each machine
}

// Lacks reports whether an image has been seen to lack the helper's program.
func (d *Dialer) Lacks(image string) bool {
	_, bare := d.bare.Load(image)
	return bare
}

// Dial takes a function that runs boot.RelayCommand in a container of the image. The connection outlives ctx.
func (d *Dialer) Dial(ctx context.Context, image string, open func(context.Context) (io.ReadWriteCloser, error)) (*Connection, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := time.AfterFunc(silenceLimit, func() { giveUp(errSilent) })
	defer silence.Stop()
	relay, err := open(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	keepOpen := context.AfterFunc(ctx, func() { _ = relay.Close() })

	lines := bufio.NewReaderSize(relay, greetingBuffer)
	err = awaitGreeting(lines, relay, func(machine string) error {
		d.bare.Store(image, true)
		return d.sendProgram(progressWriter{relay, func() { silence.Reset(silenceLimit) }}, machine)
	})
	if exit, ok := errors.AsType[*cluster.ExitError](err); ok && (exit.Code == 126 || exit.Code == 127) {
		return nil, job.Failf(job.ConfigurationError, "the runner cannot copy its helper program into the helper container; "+
			"it needs sh with uname, head, chmod and mv, and volumes that programs may run from: %s", exit.Stderr)
	}
	if err != nil || !keepOpen() {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	session, err := wire.Client(struct {
		io.Reader
		io.WriteCloser
	}{lines, relay})
	return newConnection(session), err
}

// awaitGreeting is the runner's side of boot.RelayCommand.
func awaitGreeting(from *bufio.Reader, to io.Writer, sendProgram func(machine string) error) error {
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return err
		}
		line = strings.TrimSpace(line)
		if format, greeted := strings.CutPrefix(line, wire.Greeting); greeted {
			if number, _ := strconv.Atoi(format); number < wire.OldestVersion || number > wire.Version {
				return job.Failf(job.SystemFailure, "the pod's helper speaks format %s, and this runner speaks formats %d to %d",
					format, wire.OldestVersion, wire.Version)
			}
			return nil
		}
		if machine, asked := strings.CutPrefix(line, boot.NeedBinary); asked {
			err = sendProgram(machine)
		} else if line == boot.GotBinary {
			_, err = io.WriteString(to, "\n")
		}
		// After a broken write, the next read says why the command ended.
		if _, decided := errors.AsType[*job.Failure](err); decided {
			return err
		}
	}
}

// progressWriter tells of each write that has gone through.
type progressWriter struct {
	to    io.Writer
	moved func()
}

func (w progressWriter) Write(data []byte) (int, error) {
	defer w.moved()
	return w.to.Write(data)
}
