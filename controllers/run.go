package controllers

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/version"
)

// Run runs a command line until ctx ends, and returns the exit code: 2 for a bad setting, and 1
// for any other failure.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := &cli.App{
		Name:           "podrunner-controllers",
		Usage:          "look after the clusters that CI runs on",
		Version:        version.Version + " (" + version.Revision + ")",
		Commands:       []*cli.Command{runtimeCommand(), sidecarsCommand()},
		Writer:         stdout,
		ErrWriter:      stderr,
		OnUsageError:   onUsageError,
		ExitErrHandler: func(*cli.Context, error) {},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return usageError{fmt.Errorf("unknown command %q; use runtime or sidecars", c.Args().First())}
			}
			return cli.ShowAppHelp(c)
		},
	}
	err := app.RunContext(ctx, args)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", app.Name, err)
	if _, ok := errors.AsType[usageError](err); ok {
		return 2
	}
	return 1
}

type usageError struct{ error }

func onUsageError(_ *cli.Context, err error, _ bool) error { return usageError{err} }
