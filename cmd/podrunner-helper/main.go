//go:build linux

// Command podrunner-helper runs a job inside its pod. The runner starts it;
// executors/kubernetes/internal/boot has the commands.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/shell"
	"github.com/podrunner/gitlab-runner/helpers/supervisor"
)

const usage = `usage: podrunner-helper COMMAND, where COMMAND is one of
  serve SCRIPTS LOGS PLAN   play the job, in the helper container
  agent SCRIPTS             run the job's scripts, in the build container
  shell SCRIPTS [WORD...]   run a shell or a command with the job's variables, in the build container
  relay LOGS                connect the standard streams to the serving helper
  is BUILD                  succeed if this is that build
  version                   print this build`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "podrunner-helper:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	is := func(command string, operands int) bool { return len(args) == operands+1 && args[0] == command }
	switch {
	case is("serve", 3):
		return supervisor.Serve(wire.Dirs{Scripts: args[1], Logs: args[2], Plan: args[3]})
	case is("agent", 1):
		return agent.Run(args[1])
	case len(args) >= 2 && args[0] == "shell":
		return shell.Run(args[1], args[2:])
	case is("relay", 1):
		return supervisor.Relay(args[1], os.Stdin, os.Stdout)
	case is("is", 1):
		if args[1] != wire.Build() {
			return fmt.Errorf("this is build %s", wire.Build())
		}
		return nil
	case is("version", 0):
		_, err := fmt.Println(wire.Build())
		return err
	}
	return errors.New(usage)
}
