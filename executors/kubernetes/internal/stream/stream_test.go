package stream

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
	"github.com/podrunner/gitlab-runner/test/virtualclock"
)

const programSize = 1 << 20

func dial(t *testing.T, pod func(net.Conn)) (*Dialer, *Connection, error) {
	files := fstest.MapFS{"x86_64": {Data: make([]byte, programSize)}}
	dialer := &Dialer{Program: func(machine string) (fs.File, error) { return files.Open(machine) }}
	ours, theirs := net.Pipe()
	go pod(theirs)
	connection, err := dialer.Dial(t.Context(), "image", func(context.Context) (io.ReadWriteCloser, error) { return ours, nil })
	return dialer, connection, err
}

func TestTheHelpersProgramIsSent(t *testing.T) {
	const pieces = 16
	for name, c := range map[string]struct {
		machine string
		// The pod reads that many pieces, with this pause before each.
		reads int
		pause time.Duration
		err   string
	}{
		"at once":                {"x86_64", pieces, 0, ""},
		"over a slow link":       {"x86_64", pieces, 30 * time.Second, ""},
		"not for ever if frozen": {"x86_64", 2, 0, "the pod did not answer"},
		"not to another machine": {"riscv64", 0, 0, "riscv64"},
	} {
		virtualclock.Test(t, func(t *testing.T) {
			began := time.Now()
			dialer, connection, err := dial(t, func(conn net.Conn) {
				fmt.Fprintln(conn, boot.NeedBinary+c.machine)
				from := bufio.NewReader(conn)
				_, _ = from.ReadString('\n')
				for range c.reads {
					time.Sleep(c.pause)
					_, _ = io.CopyN(io.Discard, from, programSize/pieces)
				}
				if c.reads == pieces {
					fmt.Fprintln(conn, boot.GotBinary)
					_, _ = from.ReadString('\n')
					fmt.Fprintln(conn, wire.Greeting+"1")
				}
			})
			assert.True(t, dialer.Lacks("image"), name)
			if c.err != "" {
				assert.ErrorContains(t, err, c.err, name)
				assert.Less(t, time.Since(began), time.Minute, name)
				return
			}
			require.NoError(t, err, name)
			connection.Close()
		})
	}
}

func TestTheProgramIsCompressedForAnImageWithGzip(t *testing.T) {
	files := fstest.MapFS{"x86_64": {Data: make([]byte, programSize)}}
	dialer := &Dialer{Program: func(machine string) (fs.File, error) { return files.Open(machine) }}
	for range 2 {
		var sent bytes.Buffer
		require.NoError(t, dialer.sendProgram(&sent, "x86_64"+boot.Gzip))
		size, _ := sent.ReadString('\n')
		assert.Equal(t, fmt.Sprintln(sent.Len()), size)
		zip, err := gzip.NewReader(&sent)
		require.NoError(t, err)
		program, err := io.ReadAll(zip)
		require.NoError(t, err)
		assert.Len(t, program, programSize)
	}
}

func TestFormatsOutOfRangeFailTheJob(t *testing.T) {
	for _, format := range []string{"0", "2", "x"} {
		_, _, err := dial(t, func(conn net.Conn) { fmt.Fprintln(conn, wire.Greeting+format) })
		var failure *job.Failure
		require.ErrorAs(t, err, &failure)
		assert.Contains(t, failure.Message, "speaks format "+format+", and this runner speaks formats 1 to 1")
	}
}

type memoryLog struct{ strings.Builder }

func (l *memoryLog) Unsent() (int64, []byte) { return int64(l.Len()), nil }

func TestALogThatNeverReachesItsEndDoesNotHoldTheResult(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		_, connection, err := dial(t, func(conn net.Conn) {
			session, _ := wire.Server(conn)
			commands, _ := session.Accept()
			_ = wire.NewControl[wire.Report, wire.Command](commands).Send(wire.Report{Result: &wire.Result{Sealed: true}, LogEnd: 100})
		})
		require.NoError(t, err)
		began := time.Now()
		var waited time.Duration
		_ = connection.Serve(t.Context(), wire.Command{Hello: &wire.Hello{}}, Job{
			Log: runnerlog.New(&memoryLog{}, plan.Log{}, nil, true), Guard: func(work func() error) error { return work() },
			Emit: func(event lifecycle.Event) {
				if event == (lifecycle.LogCopied{}) {
					waited = time.Since(began)
					connection.Close()
				}
			},
		})
		assert.Equal(t, logEndPatience, waited)
	})
}
