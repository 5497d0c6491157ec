//go:build linux

package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A filter that outlives its script has this long to finish, unless it stays silent.
const (
	filterTimeout = 5 * time.Second
	filterSilence = time.Second
)

// Output takes what one script and its background processes print.
type Output interface {
	io.Writer
	// Sync is called when a script has ended, and more may come.
	Sync()
	// Flush is called when no more can.
	Flush()
}

// pipe copies a script's output. Background processes keep its write end open,
// so a script's end is marked by drain, never by the end of the file.
type pipe struct {
	file *os.File
	raw  syscall.RawConn
	done chan struct{}

	mu     sync.Mutex // held from a read until its bytes are written
	dst    Output
	buffer []byte
	copied atomic.Int64
}

func newPipe(dst Output, uid int) (p *pipe, writeEnd int, err error) {
	ends, err := pipeFor(uid)
	if err != nil {
		return nil, 0, err
	}
	blocking := syscall.SetNonblock(ends[0], true)
	p = &pipe{file: os.NewFile(uintptr(ends[0]), "output"), done: make(chan struct{}), dst: dst, buffer: make([]byte, 64<<10)}
	p.raw, err = p.file.SyscallConn()
	if err := errors.Join(blocking, err); err != nil {
		p.file.Close()
		syscall.Close(ends[1])
		return nil, 0, err
	}
	go p.pump()
	return p, ends[1], nil
}

// pipeFor makes a pipe that the user can open again, as a script's >/dev/stdout does.
func pipeFor(uid int) (ends [2]int, err error) {
	// Under gVisor only its maker can, so this thread acts as that user if it may.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if os.Geteuid() == 0 && setThreadUser(uid) {
		defer setThreadUser(0)
	}
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return ends, err
	}
	_ = syscall.Fchmod(ends[1], 0o666) // gVisor refuses
	return ends, nil
}

// setThreadUser changes only the effective uid, so the way back stays open.
func setThreadUser(uid int) bool {
	const unchanged = ^uintptr(0)
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETRESUID, unchanged, uintptr(uid), unchanged)
	return errno == 0
}

func (p *pipe) pump() {
	defer close(p.done)
	ended := false
	step := func(fd uintptr) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		n, err := p.copy(int(fd))
		if errors.Is(err, syscall.EAGAIN) {
			return false
		}
		if ended = n <= 0; ended {
			p.dst.Flush()
		}
		return true
	}
	for p.raw.Read(step) == nil {
		if ended {
			return
		}
	}
}

func (p *pipe) copy(fd int) (int, error) {
	n, err := syscall.Read(fd, p.buffer)
	if n > 0 {
		_, _ = p.dst.Write(p.buffer[:n]) // To stop reading would stall the job.
		p.copied.Add(int64(n))
	}
	return n, err
}

// drain copies what is in the pipe now, and does not wait for a writer that keeps filling it.
func (p *pipe) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.raw.Control(func(fd uintptr) { // fails only once the pipe is closed
		pending, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for n := 1; pending > 0 && n > 0; pending -= n {
			n, _ = p.copy(int(fd))
		}
		if n, err := p.copy(int(fd)); n == 0 && err == nil {
			p.dst.Flush()
		} else {
			p.dst.Sync()
		}
	})
}

// awaitEnd lets the filters of a script that has ended pass on its last lines, which often hold the error.
// One that a daemon feeds never ends.
func (p *pipe) awaitEnd(ctx context.Context) {
	defer p.drain()
	ctx, stop := context.WithTimeout(ctx, filterTimeout)
	defer stop()
	for before := int64(-1); before != p.copied.Load(); {
		before = p.copied.Load()
		select {
		case <-time.After(filterSilence):
		case <-p.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (p *pipe) close() {
	p.drain()
	p.file.Close()
	<-p.done
	p.dst.Flush()
}
