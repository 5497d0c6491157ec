//go:build linux

package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// pausingShell runs one text, waits to be resumed, and runs a second. It
// talks through named pipes, since the texts may use any file descriptor.
type pausingShell struct {
	paused, resumed *os.File
	exited          chan struct{}
	result          error // of Wait, once exited is closed

	output *os.File
	log    *joblog.Stream
	copied chan struct{}
}

func (s *Sources) startShell(ctx context.Context, first, second string) (_ *pausingShell, err error) {
	program, err := script.Find()
	if err != nil {
		return nil, err
	}
	sh := &pausingShell{exited: make(chan struct{}), log: s.Log.Fork()}
	defer func() {
		if err != nil {
			sh.closeFiles()
		}
	}()
	if sh.paused, err = namedPipe(s.private("paused")); err != nil {
		return nil, err
	}
	if sh.resumed, err = namedPipe(s.private("resumed")); err != nil {
		return nil, err
	}
	var input *os.File
	if sh.output, input, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer input.Close()
	// In a file, the text stays out of the list of processes that a timeout prints.
	text := fmt.Appendf(nil, "%s\necho >%s\nread -r _go <%s\n[ \"$_go\" ] || exit 0\n%s\n",
		first, shellquote.Word(sh.paused.Name()), shellquote.Word(sh.resumed.Name()), second)
	if err := os.WriteFile(s.private("hooks"), text, 0o600); err != nil {
		return nil, err
	}
	cmd := s.command(ctx, program, s.private("hooks"))
	cmd.Stdout, cmd.Stderr = input, input
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	sh.copyOutput()
	go func() {
		sh.result = cmd.Wait()
		_ = sh.paused.SetReadDeadline(time.Now()) // ends awaitPause
		close(sh.exited)
	}()
	return sh, nil
}

// namedPipe is opened for both directions, so that neither end waits for the other to open it.
func namedPipe(path string) (*os.File, error) {
	if err := errors.Join(os.RemoveAll(path), unix.Mkfifo(path, 0o600)); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func (sh *pausingShell) copyOutput() {
	sh.copied = make(chan struct{})
	go func() {
		defer close(sh.copied)
		_, _ = io.Copy(sh.log, sh.output) // a deadline is one way to end it
	}()
}

// stopCopying returns when the output has ended, or after the delay.
func (sh *pausingShell) stopCopying(delay time.Duration) {
	_ = sh.output.SetReadDeadline(time.Now().Add(delay))
	<-sh.copied
	_ = sh.output.SetReadDeadline(time.Time{})
	var pending int
	if raw, err := sh.output.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { pending, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	_, _ = io.CopyN(sh.log, sh.output, int64(pending))
}

// awaitPause is false if the shell has ended instead. Either way, the log then has all that the first text printed.
func (sh *pausingShell) awaitPause() bool {
	_, err := sh.paused.Read(make([]byte, 1))
	sh.stopCopying(0)
	sh.log.Sync()
	sh.copyOutput()
	return err == nil
}

func (sh *pausingShell) resume() { _, _ = sh.resumed.WriteString("go\n") } // if it is dead, wait says so

func (sh *pausingShell) wait() error {
	<-sh.exited
	return sh.result
}

// close lets a shell that still waits run its traps and exit.
func (sh *pausingShell) close() {
	_, _ = sh.resumed.WriteString("\n")
	<-sh.exited
	sh.stopCopying(outputDelay)
	sh.log.Flush()
	sh.closeFiles()
}

func (sh *pausingShell) closeFiles() {
	sh.output.Close()
	for _, pipe := range []*os.File{sh.paused, sh.resumed} {
		if pipe != nil {
			pipe.Close()
			os.Remove(pipe.Name())
		}
	}
}
