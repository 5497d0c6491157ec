// Package gitindex reads the index of a repository whose config a job controls.
package gitindex

import (
	"context"
	"os"
	"os/exec"
)

// List gives a `git ls-files -z` that runs no program which the config names. A fetch of a missing object could run one.
func List(ctx context.Context, dir, flag string) *exec.Cmd {
	git := exec.CommandContext(ctx, "git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "ls-files", flag, "-z")
	// An older git knows only the second, which here allows no protocol.
	git.Dir, git.Env = dir, append(os.Environ(), "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=")
	return git
}
