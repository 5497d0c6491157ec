//go:build linux

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/cgroup"
	"github.com/podrunner/gitlab-runner/helpers/internal/podsocket"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

const (
	// killTimeout bounds the wait for processes that SIGKILL cannot end, such as another user's.
	killTimeout  = time.Second
	pollInterval = 20 * time.Millisecond
)

type agent struct {
	requests chan request
	events   *json.Encoder
	children chan os.Signal
	stdin    *os.File
	outputs  chan int // each arrives before its runRequest
	cgroup   cgroup.Files
	tree     tree

	script   int   // the running script's pid, or 0
	oomKills int64 // when that script started

	meter      *Meter           // from the first script on
	nextSample <-chan time.Time // nil while no script can be running
}

// Run is the agent. It takes over the process's signals and children, and
// returns when the helper has gone and the job's processes have ended.
func Run(scriptsDir string) error {
	// Caught, not ignored: scripts would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1))
	a := &agent{requests: make(chan request, 1), outputs: make(chan int, 1), children: make(chan os.Signal, 1), cgroup: findCgroup("/")}
	signal.Notify(a.children, syscall.SIGCHLD)
	// Under an entrypoint, or in a shared PID namespace, orphans would go to another process.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil && os.Getpid() != 1 {
		return fmt.Errorf("becoming the parent of the job's orphans: %w", err)
	}
	a.tree = newTree()

	var err error
	if a.stdin, err = os.Open(os.DevNull); err != nil {
		return err
	}
	defer a.stdin.Close()
	conn, err := dial(addressFile(scriptsDir))
	if errors.Is(err, podsocket.ErrClosed) {
		fmt.Fprintln(os.Stderr, "Cannot connect to the helper: the job is over, another process has connected, or an entrypoint has left the pod's network")
		return nil
	} else if err != nil {
		return fmt.Errorf("connecting to the helper: %w", err)
	}
	defer conn.Close()
	a.events = json.NewEncoder(conn)
	go decode(descriptorReader{conn, a.outputs}, a.requests)
	a.serve()
	return nil
}

// dial waits for the socket, since both containers may start at once.
func dial(file string) (*net.UnixConn, error) {
	pauses := backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 1.5, MaxInterval: 100 * time.Millisecond}
	for {
		conn, err := podsocket.Dial(file)
		if !errors.Is(err, os.ErrNotExist) {
			return conn, err
		}
		time.Sleep(pauses.NextBackOff())
	}
}

// decode passes on messages until the peer goes, and then closes the channel.
func decode[T request | event](from io.Reader, to chan<- T) {
	defer close(to)
	for decoder := json.NewDecoder(from); ; {
		var message T
		if decoder.Decode(&message) != nil {
			return
		}
		to <- message
	}
}

func (a *agent) serve() {
	for {
		select {
		case <-a.children:
			a.reap()
		case <-a.nextSample:
			a.sample()
		case r, connected := <-a.requests:
			switch {
			case !connected:
				a.stop(0)
				return
			case r.Run != nil:
				if err := a.start(r.Run); err != nil {
					a.send(event{Error: err.Error()})
				}
			case r.Stop != nil:
				a.stop(r.Stop.Grace)
				a.sample()
				a.nextSample = nil
				a.send(event{Stopped: true})
			case r.List:
				a.send(event{Listed: new(describe(a.tree.processes()))})
			case r.Who:
				a.send(event{Account: ownAccount()})
			}
		}
	}
}

func ownAccount() *Account {
	account := &Account{UID: os.Geteuid(), GID: os.Getegid()}
	account.Groups, _ = os.Getgroups() // It fails only for a bad argument.
	for _, entry := range os.Environ() {
		account.Env = append(account.Env, []byte(entry))
	}
	return account
}

// send fails only when the helper has gone, which serve learns by reading.
func (a *agent) send(e event) { _ = a.events.Encode(e) }

// sample tells the helper at once, since a kill for memory may end this process too.
func (a *agent) sample() {
	if a.meter != nil {
		a.send(event{Sample: new(a.meter.Sample())})
		a.nextSample = time.After(a.meter.Pause())
	}
}

func (a *agent) start(r *runRequest) error {
	output := <-a.outputs
	defer syscall.Close(output)
	program, err := script.Find()
	if err != nil {
		return err
	}
	env := make([]string, len(r.Env))
	for i, entry := range r.Env {
		env[i] = string(entry)
	}
	a.oomKills = a.cgroup.Kills()
	if a.meter == nil {
		a.meter = NewMeter()
	}
	a.sample()
	// os/exec would compete with reap for the script's status.
	a.script, err = syscall.ForkExec(program, []string{program, r.Path}, &syscall.ProcAttr{
		Env:   script.Overlay(os.Environ(), env),
		Files: []uintptr{a.stdin.Fd(), uintptr(output), uintptr(output)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", program, err)
	}
	return nil
}

// reap collects all children that have ended, and reports the script if it is one.
func (a *agent) reap() {
	for {
		var status syscall.WaitStatus
		switch pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case pid <= 0:
			return
		case pid == a.script:
			a.script = 0
			a.sample()
			a.send(event{Exit: &Exit{Code: script.ExitCode(status), OutOfMemory: a.cgroup.Kills() > a.oomKills, Filters: a.tree.hasFilter()}})
		}
	}
}

// stop ends all of the job's processes: by SIGTERM if they get any grace, then by SIGKILL.
func (a *agent) stop(grace time.Duration) {
	if grace > 0 {
		a.tree.signal(syscall.SIGTERM)
		a.tree.signal(syscall.SIGCONT)
		// A further request means that the helper will not wait.
		a.await(grace, func() bool { return len(a.requests) > 0 || len(a.tree.processes()) == 0 })
	}
	// Each pass catches what was forked during the one before.
	a.await(killTimeout, func() bool { return a.tree.signal(syscall.SIGKILL) == 0 })
	a.reap()
	a.script = 0
}

func (a *agent) await(limit time.Duration, done func() bool) {
	for deadline := time.Now().Add(limit); !done() && time.Now().Before(deadline); a.reap() {
		select {
		case <-a.children:
		case <-a.nextSample:
			a.sample()
		case <-time.After(pollInterval):
		}
	}
}
