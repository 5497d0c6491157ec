//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func shellIn(s *harness.Env, j *gitlab.Job, line string) (exitCode int, output string) {
	return s.RunToEnd(harness.Config{}, "shell", strconv.FormatInt(j.ID, 10), "--", "sh", "-c", line)
}

func TestAShellInARunningJob(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	team := s.TeamNamespace()
	s.Start(harness.Config{Kubernetes: `namespace_overwrite_allowed = "team-.*"`})
	j := s.Queue(gitlab.JobSpec{
		Checkout: true, Script: []string{gitlab.Mark("start"), "until [ -e go ]; do sleep 0.1; done"},
		Variables: job.Variables{{Key: "WORD", Value: "private"}, {Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: team}},
	}).Reached(t, "start")

	code, output := shellIn(s, j, `echo "$WORD $(cat README)"; exit 7`)
	assert.Equal(t, 7, code)
	assert.Equal(t, "private first\n", output)
	code, output = s.RunToEnd(harness.Config{}, "shell", "999999")
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "job 999999 has no pod")

	keyboard, terminal := openTerminal(t)
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	require.NoError(t, err)
	go io.Copy(screen, keyboard) //nolint:errcheck // it ends with the terminal
	await := func(text string) {
		harness.Await(t, text, func() bool { return strings.Contains(readText(t, screen.Name()), text) })
	}
	cmd := s.Command(s.TOML(harness.Config{}), "shell", strconv.FormatInt(j.ID, 10))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	shell := s.Launch(cmd)
	const sized = `until [ "$(stty size)" = '%s' ]; do sleep 0.1; done; echo size-$((%d))` + "\n"
	fmt.Fprintf(keyboard, sized, "40 100", 1)
	await("size-1")
	require.NoError(t, unix.IoctlSetWinsize(int(terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 120}))
	shell.Signal(syscall.SIGWINCH)
	fmt.Fprintf(keyboard, sized+"exit 3\n", "50 120", 2)
	await("size-2")
	assert.Equal(t, 3, shell.Wait())

	shellIn(s, j, "touch go")
	assert.Equal(t, "success", j.Wait(t).Outcome())
	assert.Equal(t, 3, strings.Count(j.Log(), "opened a shell"))
}

func readText(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestAFailedJobsPodIsHeld(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	config := harness.Config{Concurrent: 1, Kubernetes: "hold_on_failure_max = \"1h\"\nhold_on_failure_pods = 1"}
	fail := func(hold string) *gitlab.Job {
		j := s.Queue(gitlab.JobSpec{
			Checkout: true, Script: []string{"echo evidence > clue", "exit 4"},
			Variables: job.Variables{{Key: "PODRUNNER_HOLD", Value: hold}, {Key: "KEY", Value: "a key", File: true}},
		}).Wait(t)
		require.Equal(t, 4, j.ExitCode())
		return j
	}
	lastLine := func(j *gitlab.Job) string { return j.Lines()[len(j.Lines())-1] }
	runner := s.Start(config)
	held := fail("2h")
	assert.True(t, strings.HasSuffix(lastLine(held), fmt.Sprint("gitlab-runner shell ", held.ID)), lastLine(held))
	assert.Contains(t, lastLine(fail("2h")), "hold_on_failure_pods allows (1)", "the slot is free, and the number is bounded")

	runner.Signal(syscall.SIGTERM)
	require.Zero(t, runner.Wait())
	runner = s.Start(config)
	runner.AwaitLog("Holding the failed job's pod")
	_, output := shellIn(s, held, `cat clue "$KEY"; echo "[$CI_JOB_TOKEN]"; grep -rl `+held.Token+` . "$PWD.tmp/"`)
	assert.Equal(t, "evidence\na key[]\n", output)
	_, output = s.RunToEnd(config, "jobs")
	assert.Regexp(t, fmt.Sprintf(`(?m)^%d .* held `, held.ID), output)
	runner.Signal(syscall.SIGQUIT)
	require.Zero(t, runner.Wait())
	s.AwaitClean()

	runner = s.Start(config)
	fail("10s")
	harness.Await(t, "the hold to begin", func() bool {
		_, output = s.RunToEnd(config, "jobs")
		return strings.Contains(output, " held ") || len(s.Pods()) == 0
	})
	runner.Kill()
	harness.Await(t, "the pod to end with no runner", func() bool {
		pods := s.Pods()
		return len(pods) == 0 || pods[0].Status.Phase == corev1.PodSucceeded
	})
	s.Start(config)
	s.AwaitClean()
}

func TestTheWebTerminal(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	runner := s.Start(harness.Config{Global: fmt.Sprintf("[session_server]\nlisten_address = %q", listener.Addr())})
	j := s.Queue(gitlab.JobSpec{
		Script: []string{"until [ -e go ]; do sleep 0.1; done"}, Variables: job.Variables{{Key: "WORD", Value: "private"}},
	})
	runner.AwaitLog("Job assigned to a pod")

	terminal, err := j.OpenTerminal()
	require.NoError(t, err)
	defer terminal.Close()
	run := func(line, want string) {
		require.NoError(t, terminal.WriteMessage(websocket.BinaryMessage, []byte(line+"\r")))
		for screen := ""; !strings.Contains(screen, want); {
			_, data, err := terminal.ReadMessage()
			require.NoError(t, err, screen)
			screen += string(data)
		}
	}
	run(`test -t 0 && touch go && echo "[$WORD]"`, "[private]")
	s.AwaitLog(j, "waits until the web terminal is closed")
	run("echo still-$((1+1))", "still-2")
	assert.Equal(t, "running", j.Status())

	require.NoError(t, terminal.Close())
	assert.Equal(t, "success", j.Wait(t).Outcome())
	s.AwaitClean()
}
