package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/manager"
)

func runSingleCommand() *cli.Command {
	return &cli.Command{
		Name:  "run-single",
		Usage: "Run one runner's jobs, one at a time, with its settings in flags",
		Description: `The config file is read only with --runner. Keep the token off the command line:

   CI_SERVER_TOKEN=glrt-... gitlab-runner run-single --url https://gitlab.example.com \
      --kubernetes-image alpine --max-builds 1`,
		Flags: append([]cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "runner", Aliases: []string{"r"}, Usage: "start from the config's entry of this `NAME`"},
			&cli.UintFlag{Name: "max-builds", Usage: "exit after `N` jobs", DefaultText: "no limit"},
			&cli.UintFlag{Name: "wait-timeout", Usage: "exit after `SECONDS` without a job", DefaultText: "no limit"},
		}, settingFlags()...),
		Action: runSingle,
	}
}

func runSingle(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, errors.New("run-single takes flags only"), true)
	}
	cfg, problems, err := singleRunnerConfig(c, c.String("config"), c.String("runner"))
	if err != nil {
		return err
	}
	if err := configureLog(c, cfg.LogLevel, cfg.LogFormat); err != nil {
		return err
	}
	for _, problem := range problems {
		logger(c).Warn(problem)
	}
	runner := cfg.Runners[0]
	if runner.URL == "" || runner.Token == "" {
		return usageError(c, errors.New("give --url and --token, or --runner"), true)
	}
	if err := runner.CheckExecutor(); err != nil {
		return usageError(c, err, true)
	}
	if err := kubernetes.CheckEntry(c.Context, runner); err != nil {
		return fmt.Errorf("no job can be taken with these settings: %w", err)
	}
	newRotation(c.String("config"), logger(c)).Apply(cfg)

	service := newService(c)
	defer service.close()
	// There is no reload here, so a lasting fault ends the command.
	if err := refuseDeadToken(c, service, cfg.Runners[0]); err != nil {
		return withExitCode(err)
	}
	// No successor is expected to take a job over.
	cfg.Concurrent, cfg.AbortOnSIGTERM = 1, true
	return service.run(cfg, manager.Options{MaxJobs: int(c.Uint("max-builds")), MaxIdle: time.Duration(c.Uint("wait-timeout")) * time.Second})
}

func refuseDeadToken(c *cli.Context, service *service, runner *config.Runner) error {
	client, err := gitlab.New(runner, service.gitlab)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.Context, 5*time.Second)
	defer cancel()
	if _, err := client.Verify(ctx, runner.Token); errors.Is(err, gitlab.ErrRejected) {
		return err
	}
	return nil
}
