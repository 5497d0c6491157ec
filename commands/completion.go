package commands

import (
	"errors"
	"io"

	"github.com/urfave/cli/v2"
)

// The script asks the binary for its words, so it never goes stale.
const bashCompletion = `_gitlab_runner() {
  local word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:0:COMP_CWORD}")
  [[ " ${before[*]} " == *" -- "* ]] && return # After "--", the command would run.
  [[ $word == -* ]] && before+=(-)
  COMPREPLY=($(compgen -W "$(SHELL=bash "${before[@]}" --generate-bash-completion 2>/dev/null)" -- "$word"))
}
complete -o default -F _gitlab_runner gitlab-runner
`

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "Print the completion script for bash, zsh or fish",
		ArgsUsage:   "SHELL",
		Description: "Example:\n\n   source <(gitlab-runner completion bash)",
		Action:      printCompletion,
	}
}

func printCompletion(c *cli.Context) (err error) {
	var script string
	switch c.Args().First() {
	case "bash":
		script = bashCompletion
	case "zsh":
		script = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion
	case "fish":
		if script, err = c.App.ToFishCompletion(); err != nil {
			return err
		}
	default:
		return usageError(c, errors.New("name a shell: bash, zsh or fish"), true)
	}
	_, err = io.WriteString(c.App.Writer, script)
	return err
}
