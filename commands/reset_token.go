package commands

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/runner/rotation"
)

func resetTokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "reset-token",
		Usage: "Replace a runner's token, and save the new one",
		Description: `The old token ends at once, for every replica that uses it. GitLab is asked only
if the config can be written.
Exits with 3 if GitLab rejects a token, and with 4 if it cannot be reached.

Examples:

   gitlab-runner reset-token --name builds
   gitlab-runner reset-token --all-runners
   RUNNER_RESET_PAT=glpat-... gitlab-runner reset-token --url https://gitlab.example.com --id 42`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(), urlFlag(), allRunnersFlag(),
			&cli.Int64Flag{Name: "id", Usage: "only the runner with this `ID` in GitLab", DefaultText: "any"},
			&cli.StringFlag{Name: "pat", Usage: "a personal access `TOKEN` to ask with, when the runner's own has expired", EnvVars: []string{"RUNNER_RESET_PAT"}},
		},
		Action: resetToken,
	}
}

func resetToken(c *cli.Context) error {
	s, err := selectExplicitly(c, "--name, --id or --all-runners")
	if err != nil {
		return err
	}
	if err := config.CheckWritable(s.path); err != nil {
		return fmt.Errorf("no token was reset: %w", err)
	}
	return s.each(func(runner *config.Runner) error {
		token, err := s.rotator.Rotate(c.Context, runner)
		if errors.Is(err, rotation.ErrNotSaved) {
			fmt.Fprintln(c.App.Writer, describeRunner(runner), "has this new token:", token.Value)
		} else if err == nil {
			fmt.Fprintln(c.App.Writer, describeRunner(runner), "has a new token in", s.path)
		}
		return err
	})
}
