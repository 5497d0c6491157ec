//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/images"
)

// Config is what a test adds to a config.toml with one runner. Its text fields are lines of TOML.
type Config struct {
	// Concurrent is 4 if zero, Token is gitlab.RunnerToken if empty, and Image is images.Alpine.
	Concurrent   int
	Token, Image string
	// Global goes at the top, Runner ends [[runners]], and Kubernetes ends [runners.kubernetes].
	Global, Runner, Kubernetes string
}

// TOML is the whole config.toml for this Env.
func (s *Env) TOML(c Config) string {
	helper := ""
	if s.HelperImage != "" {
		helper = fmt.Sprintf("helper_image = %q", s.HelperImage)
	}
	return fmt.Sprintf(`concurrent = %d
check_interval = 1
%s
[[runners]]
name = "e2e"
url = %q
token = %q
executor = "kubernetes"
%s
[runners.kubernetes]
namespace = %q
image = %q
%s
%s
`, cmp.Or(c.Concurrent, 4), c.Global, s.GitLab.URL, cmp.Or(c.Token, gitlab.RunnerToken), c.Runner,
		s.Namespace, cmp.Or(c.Image, images.Alpine), helper, c.Kubernetes)
}

// Start starts `gitlab-runner run` on an empty disk. Call it again for a replica or a replacement.
func (s *Env) Start(c Config) *Runner {
	s.t.Helper()
	return s.Launch(s.Command(s.TOML(c), "run"))
}

// RunToEnd runs a command of the runner, such as doctor, and waits for it.
func (s *Env) RunToEnd(c Config, args ...string) (exitCode int, output string) {
	s.t.Helper()
	process := s.Launch(s.Command(s.TOML(c), args...))
	return process.Wait(), process.Log()
}

// Command prepares the runner with these arguments, in a new folder that is also its home and holds
// its config.toml. The test may change the command before it hands it to Launch.
func (s *Env) Command(config string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.Command(s.binary, args...)
	cmd.Dir = s.t.TempDir()
	file := filepath.Join(cmd.Dir, "config.toml")
	require.NoError(s.t, os.WriteFile(file, []byte(config), 0o600))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "KUBECONFIG=" + s.Kubeconfig, "CONFIG_FILE=" + file}
	return cmd
}

// A Runner is a process of the runner, which is killed when the test ends.
type Runner struct {
	PID        int
	ConfigFile string

	env     *Env
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// Launch starts the command, and gathers the output that the test has not asked for in its Log.
func (s *Env) Launch(cmd *exec.Cmd) *Runner {
	s.t.Helper()
	log, err := os.CreateTemp(filepath.Dir(s.Kubeconfig), "runner-*.log")
	require.NoError(s.t, err)
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, cmd.Start())
	r := &Runner{
		PID: cmd.Process.Pid, ConfigFile: filepath.Join(cmd.Dir, "config.toml"),
		env: s, cmd: cmd, logFile: log.Name(), exited: make(chan struct{}),
	}
	go func() {
		_ = cmd.Wait() // Runner.Wait reports how it ended.
		close(r.exited)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runners = append(s.runners, r)
	return r
}

// Signal sends the process a signal, if it still lives.
func (r *Runner) Signal(signal syscall.Signal) {
	if err := r.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		r.env.t.Error(err)
	}
}

// Kill ends the process at once, and waits until it is gone.
func (r *Runner) Kill() {
	r.Signal(syscall.SIGKILL)
	<-r.exited
}

// Exited reports whether the process has ended.
func (r *Runner) Exited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit code: -1 if a signal ended it.
func (r *Runner) Wait() int {
	r.env.t.Helper()
	Await(r.env.t, "the runner to exit", r.Exited)
	return r.cmd.ProcessState.ExitCode()
}

// Log is what the process has printed so far.
func (r *Runner) Log() string {
	text, err := os.ReadFile(r.logFile)
	if err != nil {
		r.env.t.Error(err)
	}
	return string(text)
}

// AwaitLog waits until the process has printed text.
func (r *Runner) AwaitLog(text string) {
	r.env.t.Helper()
	Await(r.env.t, fmt.Sprintf("the runner to print %q", text), func() bool { return strings.Contains(r.Log(), text) })
}
