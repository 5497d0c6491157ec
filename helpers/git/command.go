//go:build linux

package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// connectPatience covers a service mesh whose proxy starts after the helper.
const connectPatience = 30 * time.Second

// Git exits with 128 for nearly everything, so only its words tell causes apart.
var (
	connectionErrors = []string{
		"failed to connect", "couldn't connect", "could not connect", "could not resolve", "connection refused",
		"connection reset", "timed out", "empty reply from server", "recv failure", "network is unreachable",
		"no route to host", "ssl_error_syscall", "non-properly terminated", "unexpected eof while reading",
		"returned error: 429", "returned error: 502", "returned error: 503", "returned error: 504",
		"rpc failed; http 502", "rpc failed; http 503", "rpc failed; http 504",
	}
	refusals = []string{
		"unable to access", "authentication failed", "could not read username", "couldn't find remote ref",
		"not our ref", "remote: ", "' not found", "rpc failed",
	}
)

// gitError is a failed git, with the end of what it said.
type gitError struct {
	*job.Failure
	output []byte
}

func (e *gitError) Unwrap() error { return e.Failure }

func says(err error, phrases []string) bool {
	failed, ok := errors.AsType[*gitError](err)
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool {
		return bytes.Contains(bytes.ToLower(failed.output), []byte(phrase))
	})
}

// blamesRemote reports whether a fresh repository would fail alike.
func blamesRemote(err error) bool { return says(err, connectionErrors) || says(err, refusals) }

// git runs git in the project folder, and again while it cannot connect.
func (s *Sources) git(ctx context.Context, args ...string) error {
	err := s.gitOnce(ctx, nil, nil, args)
	deadline := time.Now().Add(connectPatience)
	pauses := backoff.ExponentialBackOff{InitialInterval: 250 * time.Millisecond, Multiplier: 2, MaxInterval: 4 * time.Second}
	for says(err, connectionErrors) && time.Now().Before(deadline) {
		pause := pauses.NextBackOff()
		s.Log.Warnf("Git could not reach its server. Trying again in %s.", pause)
		if !latch.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
		err = s.gitOnce(ctx, nil, nil, args)
	}
	return err
}

func (s *Sources) gitEach(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if err := s.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// ask returns what git prints.
func (s *Sources) ask(ctx context.Context, args ...string) (string, error) {
	var answer strings.Builder
	err := s.gitOnce(ctx, nil, &answer, args)
	return answer.String(), err
}

// gitOnce sends git's standard output to the log, unless stdout is set.
func (s *Sources) gitOnce(ctx context.Context, stdin io.Reader, stdout io.Writer, args []string) error {
	if s.Plan.DebugTrace {
		s.Log.Printf("+ git %s", strings.Join(args, " "))
	}
	var said tail
	cmd := s.command(ctx, "git", args...)
	// The ceiling keeps git in a broken checkout from working on a repository above it.
	cmd.Env = script.Overlay(s.env, []string{"LC_ALL=C", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(s.dir)})
	cmd.Stdin, cmd.Stderr = stdin, io.MultiWriter(s.Log, &said)
	if cmd.Stdout = stdout; stdout == nil {
		cmd.Stdout = cmd.Stderr
	}
	failure, err := s.run(ctx, "git "+subcommand(args), cmd)
	if failure != nil {
		if failure.ExitCode == 128+int(syscall.SIGKILL) || bytes.Contains(said, []byte("died of signal 9")) {
			failure.Message += " (git was killed: if the helper container ran out of memory, raise helper_memory_limit)"
		}
		return &gitError{failure, said}
	}
	if errors.Is(err, exec.ErrNotFound) {
		return job.Failf(job.ConfigurationError, "the helper image has no git; name one that has in helper_image")
	}
	return err
}

func (s *Sources) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, s.Log, s.Log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A hook's background process keeps the output open.
	cmd.WaitDelay = time.Second
	return cmd
}

// run returns a Failure if the command ran and failed, and an error if it could not run or finish.
func (s *Sources) run(ctx context.Context, name string, cmd *exec.Cmd) (*job.Failure, error) {
	err := cmd.Run()
	s.Log.Flush()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !exited:
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	code := script.ExitCode(exit.Sys().(syscall.WaitStatus))
	return &job.Failure{Reason: job.ScriptFailure, ExitCode: code, Message: fmt.Sprintf("%s: exit code %d", name, code)}, nil
}

func subcommand(args []string) string {
	for len(args) > 2 && strings.HasPrefix(args[0], "-") {
		args = args[2:]
	}
	return args[0]
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-4096):]
	return len(p), nil
}
