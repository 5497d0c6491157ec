//go:build linux

package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

const (
	hookBefore = "pre_get_sources_script"
	hookAfter  = "post_get_sources_script"

	exportsFile = "exports"
)

// leaveRemovedFolder lets a hook remove the project folder, in which it starts: git does not run in a folder that is gone.
const leaveRemovedFolder = `rm() { command rm "$@" || return; [ -d "$PWD" ] || cd /; }
rmdir() { command rmdir "$@" || return; [ -d "$PWD" ] || cd /; }`

// betweenHooks runs both hooks in one shell, which waits while work runs with what the first has exported.
func (s *Sources) betweenHooks(ctx context.Context, before []string, work func() error) error {
	if len(before)+len(s.Plan.Sources.After) == 0 {
		return work()
	}
	defer os.Remove(s.private(exportsFile))
	shell, err := s.startHooks(ctx, before)
	if err != nil {
		return fmt.Errorf("starting the hooks: %w", err)
	}
	defer shell.close()
	paused := shell.awaitPause()
	if !paused {
		if err := hookResult(ctx, hookBefore, shell.wait()); err != nil {
			return err
		}
	}
	if err := s.adoptExports(ctx); err != nil {
		return err
	}
	if !paused && len(before) > 0 {
		// The hook ran `exit 0`. Without the checkout, the job could pass on an earlier job's files.
		return s.betweenHooks(ctx, nil, work)
	}
	if err := work(); err != nil {
		return err
	}
	shell.resume()
	return hookResult(ctx, hookAfter, shell.wait())
}

func (s *Sources) startHooks(ctx context.Context, commands []string) (*pausingShell, error) {
	before := jobenv.Script(s.Job, hookBefore, commands, script.NewEnvironment(s.Variables).Locals)
	after := jobenv.Script(s.Job, hookAfter, s.Plan.Sources.After, nil)
	// A child's environment is exactly what is exported, and not every env has -0.
	before.Finally = "command -p cat /proc/self/environ >|" + shellquote.Word(s.private(exportsFile))
	after.Finally = ":"
	err := errors.Join(os.WriteFile(s.private(hookBefore), before.Text(), 0o600), os.WriteFile(s.private(hookAfter), after.Text(), 0o600))
	if err != nil {
		return nil, err
	}
	// The trap is for `exit 0`, and the last line for a syntax error after `set +e`.
	first := strings.Join([]string{
		leaveRemovedFolder,
		"trap " + shellquote.Word(before.Finally+" || :") + " EXIT",
		". " + shellquote.Word(s.private(hookBefore)),
		`_status=$?; [ "$_status" -eq 0 ] || exit "$_status"`,
	}, "\n")
	return s.startShell(ctx, first, ". "+shellquote.Word(s.private(hookAfter)))
}

func (s *Sources) adoptExports(ctx context.Context) error {
	if exported, _ := os.ReadFile(s.private(exportsFile)); len(exported) > 0 {
		s.env = strings.Split(strings.TrimSuffix(string(exported), "\x00"), "\x00")
	}
	// The hook may have removed the folder, to start from nothing.
	if err := os.MkdirAll(s.dir, 0o777); err != nil {
		return err
	}
	return s.connect(trust{chosen: s.chosenCAs(ctx)})
}

func hookResult(ctx context.Context, name string, waited error) error {
	switch code, err := exitCode(ctx, waited); code {
	case 0:
		return err
	case killedExitCode:
		return failed(name, code, noMemory)
	default:
		return failed(name, code, unknown)
	}
}
