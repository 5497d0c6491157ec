package worktree

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// git runs the real git in one folder.
type git struct {
	dir string
	env []string
	// flags stand before the subcommand.
	flags []string
}

// redirections are set in a git hook, and would point each command at the hook's repository.
var redirections = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

// isolated is git as a pod has it, without the user's config.
func isolated(dir string) git {
	return git{dir: dir, env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS="}}
}

func (g git) with(env ...string) git {
	g.env = slices.Concat(g.env, env)
	return g
}

func (g git) stream(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.flags, args)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, in, out, &complaint
	// After a cancel, an ssh that git started may still hold the pipes.
	cmd.WaitDelay = 5 * time.Second
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(redirections, name)
	})
	cmd.Env = slices.Concat(inherited, []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1"}, g.env)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %.1000s", args[0], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return nil
}

func (g git) feed(ctx context.Context, input string, args ...string) (string, error) {
	var output strings.Builder
	if err := g.stream(ctx, strings.NewReader(input), &output, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(output.String(), "\n"), nil
}

func (g git) run(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, "", args...)
}

func (g git) runEach(ctx context.Context, commands ...[]string) error {
	for _, args := range commands {
		if _, err := g.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// paths is for a command that has -z.
func (g git) paths(ctx context.Context, args ...string) ([]string, error) {
	output, err := g.run(ctx, args...)
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 }), err
}

// joined ends each item with the separator.
func joined(items []string, separator string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, separator) + separator
}
