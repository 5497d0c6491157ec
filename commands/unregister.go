package commands

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

func unregisterCommand() *cli.Command {
	return &cli.Command{
		Name:  "unregister",
		Usage: "Remove a runner from GitLab and from the config",
		Description: `A runner with a glrt- token stays in GitLab for its other replicas, and only
this one is removed. Any other runner is deleted.
Exits with 3 if GitLab rejects a token, and with 4 if it cannot be reached.

Examples:

   gitlab-runner unregister --name builds
   gitlab-runner unregister --all-runners`,
		Flags:  []cli.Flag{configFlag(), nameFlag(), urlFlag(), tokenFlag(), allRunnersFlag()},
		Action: unregister,
	}
}

func unregister(c *cli.Context) error {
	s, err := selectExplicitly(c, "--name, --token or --all-runners")
	if err != nil {
		return err
	}
	return s.each(func(runner *config.Runner) error {
		err := askGitLab(s.path, logger(c), runner, func(client *gitlab.Client) error {
			if madeInGitLab(runner.Token) {
				return client.UnregisterManager(c.Context, runner.Token)
			}
			return client.Unregister(c.Context, runner.Token)
		})
		if errors.Is(err, gitlab.ErrRejected) {
			return fmt.Errorf("%w. If the runner is gone from GitLab, 'gitlab-runner verify --delete' drops its entry", err)
		} else if err != nil {
			return err
		}
		if err := s.remove(runner); err != nil {
			return fmt.Errorf("it is unregistered, but its entry stays: %w", err)
		}
		fmt.Fprintln(c.App.Writer, describeRunner(runner), "is unregistered")
		return nil
	})
}
