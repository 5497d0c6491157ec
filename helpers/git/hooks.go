//go:build linux

package git

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// runHook runs commands in the helper container. What they export holds for
// git and for the next hook, as if all shared one shell.
func (s *Sources) runHook(ctx context.Context, name string, commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	program, err := script.Find()
	if err != nil {
		return fmt.Errorf("running %s: %w", name, err)
	}
	path, exports := filepath.Join(s.Home, name), filepath.Join(s.Home, name+".env")
	defer os.Remove(exports)
	hook := jobenv.Script(s.Job, name, commands, script.NewEnvironment(s.Variables).Locals)
	// A child's environment is exactly what is exported, and not every env has -0.
	hook.Finally = "command -p cat /proc/self/environ >|" + shellquote.Word(exports)
	if err := os.WriteFile(path, hook.Text(), 0o600); err != nil {
		return err
	}
	if failure, err := s.run(ctx, name, s.command(ctx, program, path)); failure != nil {
		return failure
	} else if err != nil {
		return err
	}
	if exported, _ := os.ReadFile(exports); len(exported) > 0 {
		s.env = strings.Split(strings.TrimSuffix(string(exported), "\x00"), "\x00")
	}
	// The hook may have removed the folder, to start from nothing.
	return os.MkdirAll(s.dir, 0o777)
}
