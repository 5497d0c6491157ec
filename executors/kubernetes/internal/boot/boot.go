// Package boot writes the shell commands that bring the helper binary to life
// in a pod whose images need not contain it.
package boot

import (
	"fmt"

	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// Words of the dialogue between RelayCommand and the runner, one to a line.
const (
	// NeedBinary is followed by `uname -m`, and by Gzip if the image has that. The runner
	// answers with the binary's size on a line, then the binary, compressed in that case.
	NeedBinary = "podrunner-need "
	Gzip       = " gzip"
	// GotBinary asks for one more line, which proves that the binary was not cut short.
	GotBinary = "podrunner-got"
)

// await returns once the program $b exists.
//   - A shell that is a container's first process ignores SIGTERM unless it traps it.
//   - It waits with read where the shell's has a timeout, since a sleep costs a process
//     and a burst has many pods waiting. Elsewhere those rounds pass at once.
//   - Some sleeps take no fractions, and an image may have none at all.
//   - In a warm pod, giveUp may end the wait: the runner is gone.
func await(giveUp string) string {
	return `trap 'exit 143' TERM; n=0; until [ -x "$b" ]; do n=$((n+1)); ` +
		`[ $n -lt 500 ] && { read -r -t 0.02 t 2>/dev/null || :; continue; }; ` +
		`[ -n "$` + wire.WarmVariable + `" ] && ` + giveUp + ` && exit 0; ` +
		`t=0.04; [ $n -gt 550 ] && t=0.2; sleep $t 2>/dev/null || sleep 1 2>/dev/null || :; done; `
}

// The helper container gives up after 40 to 50 s, and tells the build container, which may have waited for its image.
const (
	helperGivesUp = `[ $n -gt 740 ] && : >"$b.none"`
	buildGivesUp  = `[ -e "$b.none" ]`
)

// BuildScript waits for the helper's binary, and becomes its agent.
func BuildScript(dirs wire.Dirs) string {
	return fmt.Sprintf(`b=%s; %sexec "$b" agent %s`, shellquote.Word(dirs.Binary()), await(buildGivesUp), shellquote.Word(dirs.Scripts))
}

// BuildCommand is the command of the build container.
func BuildCommand(dirs wire.Dirs) []string {
	return []string{"sh", "-c", BuildScript(dirs)}
}

// HelperScript runs the image's own helper if that is of this build, and else waits for the one that the runner sends.
func HelperScript(dirs wire.Dirs) string {
	serve := fmt.Sprintf("serve %s %s %s", shellquote.Word(dirs.Scripts), shellquote.Word(dirs.Logs), shellquote.Word(dirs.Plan))
	return fmt.Sprintf(`%s && exec podrunner-helper %s; b=%s; %sexec "$b" %[2]s`,
		imageHasHelper(), serve, shellquote.Word(dirs.Binary()), await(helperGivesUp))
}

// HelperCommand is the command of the helper container.
func HelperCommand(dirs wire.Dirs) []string { return []string{"sh", "-c", HelperScript(dirs)} }

// RelayCommand connects its standard streams to the helper, and first asks for
// the binary if the pod has none.
func RelayCommand(dirs wire.Dirs) []string {
	relay := "relay " + shellquote.Word(dirs.Logs)
	return []string{"sh", "-c", fmt.Sprintf(`b=%s; [ -x "$b" ] && exec "$b" %s; %s && exec podrunner-helper %[2]s; `+
		`z=; command -v gzip >/dev/null && z="%[6]s"; echo "%[4]s$(uname -m)$z" && read -r size && `+
		`if [ -n "$z" ]; then head -c "$size" | gzip -d; else head -c "$size"; fi >"$b.$$" && echo %[5]s && read -r whole && `+
		`chmod 755 "$b.$$" && mv "$b.$$" "$b" && exec "$b" %[2]s`,
		shellquote.Word(dirs.Binary()), relay, imageHasHelper(), NeedBinary, GotBinary, Gzip)}
}

// ConfirmCommand is the helper's postStart hook, in a pod that starts its job by itself.
func ConfirmCommand(dirs wire.Dirs) []string {
	return []string{"sh", "-c", ": >" + shellquote.Word(dirs.ConfirmedFile())}
}

// StageCommand prints the stage that the job is in, or nothing before the first.
func StageCommand(dirs wire.Dirs) []string {
	return []string{"sh", "-c", fmt.Sprintf(`read -r stage <%s; echo "$stage"`, shellquote.Word(dirs.StageFile()))}
}

// ShellCommand runs a command, or else a shell, in the build container as the job's scripts run.
func ShellCommand(dirs wire.Dirs, command []string) []string {
	return append([]string{dirs.Binary(), "shell", dirs.Scripts}, command...)
}

// IdleCommand is for an init container that exists only because a patch names it.
func IdleCommand() []string { return []string{"sh", "-c", ":"} }

func imageHasHelper() string {
	return "podrunner-helper is " + shellquote.Word(wire.Build()) + " 2>/dev/null"
}
