package commands

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

func lintCommand() *cli.Command {
	return &cli.Command{
		Name:  "lint",
		Usage: "Check a config or a template, or show the pod that it gives",
		Description: `Lists every problem as FILE:LINE:COLUMN, and exits with 1 if there is any.
It writes nothing, and needs neither GitLab nor a cluster.

Examples:

   gitlab-runner lint --config config.toml
   gitlab-runner lint --pod --var KUBERNETES_CPU_LIMIT=2 --timeout 10m`,
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "pod", Usage: "print a sample job's pod for each runner, as YAML; problems then go to standard error", DisableDefaultText: true},
			&cli.StringFlag{Name: "name", Usage: "print only the pod of the runner with this `NAME`"},
			&cli.StringSliceFlag{Name: "var", Usage: "give the sample job a variable, as `NAME=VALUE`", KeepSpace: true},
			&cli.DurationFlag{Name: "timeout", Usage: "the sample job's timeout, a `DURATION`", Value: time.Hour},
		},
		Action: lint,
	}
}

func lint(c *cli.Context) error {
	variables, err := lintVariables(c)
	if err != nil {
		return usageError(c, err, true)
	}
	path, out := c.String("config"), c.App.Writer
	cfg, problems, err := config.Lint(path, func(runner *config.Runner) config.PodCheck {
		sample, err := samplePod(c, runner, variables)
		return config.PodCheck{Patches: sample.Patches, Pod: err}
	})
	if err != nil {
		return explainMissing(err)
	}
	if c.Bool("pod") {
		out = c.App.ErrWriter
	}
	for _, problem := range problems {
		fmt.Fprintln(out, problem)
	}
	if c.Bool("pod") && cfg != nil {
		if err := printPods(c, cfg, variables); err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return cli.Exit("", exitFailure)
	}
	if !c.Bool("pod") {
		fmt.Fprintln(out, path, "has no problems")
	}
	return nil
}

func lintVariables(c *cli.Context) (variables job.Variables, err error) {
	switch {
	case c.Args().Present():
		return nil, fmt.Errorf("unexpected argument %q: name the config with --config", c.Args().First())
	case c.Duration("timeout") < time.Second:
		return nil, errors.New("--timeout must be a second or more")
	}
	for _, assignment := range c.StringSlice("var") {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, errors.New("--var takes NAME=VALUE")
		}
		variables = append(variables, job.Variable{Key: name, Value: value, Public: true})
	}
	return variables, nil
}
