//go:build linux

package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// patience says how long, and how often, git is run again during an outage.
type patience struct{ limit, firstPause time.Duration }

// usualPatience outlasts a restart of GitLab, and a service mesh whose proxy starts after the helper.
var usualPatience = patience{limit: 90 * time.Second, firstPause: 250 * time.Millisecond}

// git runs git in the project folder.
func (s *Sources) git(ctx context.Context, args ...string) error {
	return s.persist(ctx, func() error { return s.gitOnce(ctx, nil, nil, args) })
}

// ask returns what git prints. In a partial clone, any command may need the server.
func (s *Sources) ask(ctx context.Context, args ...string) (string, error) {
	var answer strings.Builder
	err := s.persist(ctx, func() error {
		answer.Reset()
		return s.gitOnce(ctx, nil, &answer, args)
	})
	return answer.String(), err
}

func (s *Sources) persist(ctx context.Context, try func() error) error {
	err := try()
	deadline := time.Now().Add(s.patience.limit)
	pauses := backoff.ExponentialBackOff{InitialInterval: s.patience.firstPause, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: 5 * time.Second}
	for faultOf(err) == outage && time.Now().Before(deadline) {
		pause := pauses.NextBackOff().Round(10 * time.Millisecond)
		s.Log.Warnf("Git's server failed, or could not be reached. Trying again in %s.", pause)
		if !latch.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
		err = try()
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

// gitOnce sends git's standard output to the log, unless stdout is set.
func (s *Sources) gitOnce(ctx context.Context, stdin io.Reader, stdout io.Writer, args []string) error {
	if s.Plan.DebugTrace {
		s.Log.Printf("+ git %s", strings.Join(args, " "))
	}
	var said tail
	cmd := s.command(ctx, "git", args...)
	// The ceiling keeps git in a broken checkout from working on a repository above it.
	cmd.Env = s.env.with(s.asTheJob(), "LC_ALL=C", "GIT_CEILING_DIRECTORIES="+filepath.Dir(s.dir), "GIT_NO_REPLACE_OBJECTS=1")
	cmd.Stdin, cmd.Stderr = stdin, io.MultiWriter(s.Log, &said)
	if cmd.Stdout = stdout; stdout == nil {
		cmd.Stdout = cmd.Stderr
	}
	code, err := exitCode(ctx, cmd.Run())
	s.Log.Flush()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return job.Failf(job.ConfigurationError, "the helper image has no git; set helper_image to an image that has it")
	case code != 0:
		return failed("git "+subcommand(args), code, diagnose(code, string(said)))
	}
	return err
}

func (s *Sources) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(s.find(program), program), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error {
		if s.BeforeKill != nil {
			s.BeforeKill(cmd.Process.Pid)
		}
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	cmd.WaitDelay = outputDelay
	return cmd
}

// find looks on the PATH of the job and its hooks, which may have installed the program. It is empty if there is none.
func (s *Sources) find(program string) string {
	for _, dir := range filepath.SplitList(s.env.get("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(dir) && !filepath.IsAbs(program) {
			return path
		}
	}
	return ""
}

// outputDelay bounds the wait for a background process that keeps a command's output open.
const outputDelay = time.Second

// exitCode reads the error of a command's Run or Wait. It gives an error if the command could not run or finish.
func exitCode(ctx context.Context, err error) (int, error) {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return 0, nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case !exited:
		return 0, err
	}
	return script.ExitCode(exit.Sys().(syscall.WaitStatus)), nil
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
	*t = (*t)[max(0, len(*t)-(16<<10)):]
	return len(p), nil
}
