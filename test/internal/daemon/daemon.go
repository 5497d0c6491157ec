//go:build linux

// Package daemon runs servers in the background, so that another process can find and stop them.
package daemon

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	patience = 3 * time.Minute
	interval = 100 * time.Millisecond
)

// A Daemon works in Dir, and keeps its process id and its output there.
type Daemon struct {
	Name string
	Dir  string
	// Detached lets it outlive the process that starts it.
	Detached bool
}

// Start runs the command, and does not wait for it to be ready.
func (d Daemon) Start(program string, args ...string) error {
	log, err := os.OpenFile(d.file(".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = d.Dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if !d.Detached {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting %s: %w", d.Name, err)
	}
	go func() { _ = cmd.Wait() }() // Await reports an early exit.
	return os.WriteFile(d.file(".pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
}

// Await polls ready until it passes. It gives up as soon as the daemon exits.
func (d Daemon) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !d.Running() {
			return fmt.Errorf("%s did not get ready: %w; its log ends:\n%s", d.Name, err, d.tail())
		}
		time.Sleep(interval)
	}
}

// Running reports whether the process that Start made still lives.
func (d Daemon) Running() bool { return d.pid() != 0 }

// Stop kills the daemon, as a crash would, and waits until it has let go of its ports.
func (d Daemon) Stop() error {
	pid := d.pid()
	if pid == 0 {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return fmt.Errorf("stopping %s: %w", d.Name, err)
	}
	// Its files stay open until its last thread is gone. A zombie still counts as one.
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(interval / 5) {
		if threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)); len(threads) <= 1 && !d.Running() {
			return nil
		}
	}
	return fmt.Errorf("%s (process %d) does not stop", d.Name, pid)
}

// pid is 0 unless the recorded process works in Dir, as its number may have been reused.
func (d Daemon) pid() int {
	text, _ := os.ReadFile(d.file(".pid"))
	pid, _ := strconv.Atoi(string(text))
	cwd, _ := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid))
	dir, _ := os.Stat(d.Dir)
	if !os.SameFile(cwd, dir) {
		return 0
	}
	return pid
}

func (d Daemon) tail() string {
	text, _ := os.ReadFile(d.file(".log"))
	lines := strings.Split(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}

func (d Daemon) file(extension string) string { return filepath.Join(d.Dir, d.Name+extension) }
