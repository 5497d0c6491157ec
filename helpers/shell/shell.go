//go:build linux

// Package shell opens a shell in the build container, with the job's folder and variables.
// It gets them from the helper over a socket, so that they are in no command line and no file.
package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/internal/podsocket"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

const sendTimeout = 10 * time.Second

func addressFile(scriptsDir string) string { return filepath.Join(scriptsDir, "shell.address") }

// Place is where a script would run now. Env holds KEY=value entries.
type Place struct {
	Dir string
	Env []string
	// Account is nil until the agent has connected. A shell then keeps the container's user and environment.
	Account *agent.Account
	// Unset names the variables that a shell must not inherit from either.
	Unset []string
}

// message is a Place. It has bytes, because JSON would change strings that are not UTF-8.
type message struct {
	Dir     []byte
	Env     [][]byte
	Account *agent.Account
	Unset   []string
}

// Server is the helper's end of the socket.
type Server struct {
	listener *podsocket.Listener
	place    atomic.Pointer[message]
	known    latch.Latch
}

// Listen lets any user of the build container connect: its scripts have the same variables.
func Listen(scriptsDir string) (*Server, error) {
	listener, err := podsocket.Listen(addressFile(scriptsDir))
	if err != nil {
		return nil, err
	}
	return &Server{listener: listener, known: latch.New()}, nil
}

// Set changes what later shells get. Until its first call, they wait.
func (s *Server) Set(place Place) {
	m := message{Dir: []byte(place.Dir), Account: place.Account, Unset: place.Unset}
	for _, entry := range place.Env {
		m.Env = append(m.Env, []byte(entry))
	}
	s.place.Store(&m)
	s.known.Set()
}

// Serve calls opened for each shell, until Close.
func (s *Server) Serve(opened func()) {
	<-s.known.Done
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		opened()
		// The shell reports a failure at its end.
		_ = conn.SetWriteDeadline(time.Now().Add(sendTimeout))
		_ = json.NewEncoder(conn).Encode(s.place.Load())
		conn.Close()
	}
}

// Close ends Serve.
func (s *Server) Close() {
	s.listener.Close()
	s.known.Set()
}

// Run replaces this process with the command, or with a shell if there is none.
func Run(scriptsDir string, command []string) error {
	place, err := ask(scriptsDir)
	if err != nil {
		return fmt.Errorf("asking the helper container for the job's variables: %w", err)
	}
	if place.Account != nil {
		takeEnvironment(place.Account)
		if err := takeUser(place.Account); err != nil {
			fmt.Fprintf(os.Stderr, "Not the user of the job's scripts, %d:%d: %v\n", place.Account.UID, place.Account.GID, err)
		}
	}
	for _, key := range place.Unset {
		os.Unsetenv(key)
	}
	program, err := script.Find()
	if err != nil {
		return err
	}
	if err := os.Chdir(place.Dir); err != nil {
		fmt.Fprintln(os.Stderr, "Not in the project folder:", err)
	}
	args := []string{program}
	if len(command) > 0 {
		// The shell finds it on the job's PATH, and exits with 127 if it cannot.
		args = append([]string{program, "-c", `exec "$@"`, program}, command...)
	}
	return syscall.Exec(program, args, script.Overlay(os.Environ(), place.Env))
}

// takeEnvironment keeps only TERM, which the runtime sets for this shell's terminal.
func takeEnvironment(account *agent.Account) {
	terminal := os.Getenv("TERM")
	os.Clearenv()
	for _, entry := range account.Env {
		key, value, _ := strings.Cut(string(entry), "=")
		os.Setenv(key, value)
	}
	if terminal != "" {
		os.Setenv("TERM", terminal)
	}
}

// takeUser changes only what differs, since a user who is not root may set no groups at all.
func takeUser(account *agent.Account) (err error) {
	if groups, _ := os.Getgroups(); !slices.Equal(groups, account.Groups) {
		err = syscall.Setgroups(account.Groups)
	}
	if os.Getegid() != account.GID {
		err = errors.Join(err, syscall.Setgid(account.GID))
	}
	if os.Geteuid() != account.UID {
		err = errors.Join(err, syscall.Setuid(account.UID))
	}
	return err
}

func ask(scriptsDir string) (place Place, err error) {
	conn, err := podsocket.Dial(addressFile(scriptsDir))
	if err != nil {
		return place, err
	}
	defer conn.Close()
	var m message
	if err := json.NewDecoder(conn).Decode(&m); err != nil {
		return place, err
	}
	for _, entry := range m.Env {
		place.Env = append(place.Env, string(entry))
	}
	place.Dir, place.Account, place.Unset = string(m.Dir), m.Account, m.Unset
	return place, nil
}
