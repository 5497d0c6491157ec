package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:  "verify",
		Usage: "Ask GitLab whether it still takes each runner's token",
		Description: `Exits with 3 if GitLab rejects a token, and with 4 if it cannot be reached.

Examples:

   gitlab-runner verify
   gitlab-runner verify --name builds
   gitlab-runner verify --delete`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(), urlFlag(), tokenFlag(),
			&cli.BoolFlag{Name: "delete", Usage: "remove from the config the runners that GitLab rejects", DisableDefaultText: true},
		},
		Action: verify,
	}
}

func verify(c *cli.Context) error {
	s, err := selectRunners(c)
	if err != nil {
		return err
	}
	if len(s.runners) == 0 && !c.Bool("delete") {
		return fmt.Errorf("%s has no runners: add one with 'gitlab-runner register'", s.path)
	}
	return s.each(func(runner *config.Runner) error {
		err := askGitLab(s.path, logger(c), runner, func(client *gitlab.Client) error {
			return withLatestToken(c.Context, s.rotator, runner, func(token string) error { return verifyPatiently(c.Context, client, token) })
		})
		// The probe of GitLab's chart looks for these two words.
		verdict := "is valid"
		if errors.Is(err, gitlab.ErrRejected) && c.Bool("delete") && !s.unlisted {
			if errors.Is(err, errMayBeRotated) {
				return fmt.Errorf("%w. Its entry stays, as only this token opens a rotated one: try again, or remove it from %s by hand", err, s.path)
			}
			verdict, err = "was rejected by GitLab, and is removed from "+s.path, s.remove(runner)
		}
		if err == nil {
			fmt.Fprintln(c.App.Writer, describeRunner(runner), verdict)
		}
		return err
	})
}

// verifyPatiently outlasts the probe of GitLab's chart, which forgives a timeout
// but restarts the runner on a failure.
func verifyPatiently(ctx context.Context, client *gitlab.Client, token string) error {
	pauses := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Steps: 5}
	for {
		_, err := client.Verify(ctx, token)
		if !gitlab.Transient(err) || pauses.Steps == 0 || !latch.Sleep(ctx, pauses.Step()) {
			return err
		}
	}
}
