package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/pod"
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
	cfg, problems, err := config.Lint(path, func(runner *config.Runner) config.Trial {
		return tryPod(c, runner, variables).Trial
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
		return nil, fmt.Errorf("%q is no flag, and the config is named with --config", c.Args().First())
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

// podTrial is the making of a sample job's pod.
type podTrial struct {
	config.Trial
	objects  *pod.Objects
	warnings []string
}

func tryPod(c *cli.Context, runner *config.Runner, variables job.Variables) (trial podTrial) {
	// A runner with no default image is fine: its jobs name theirs.
	sampled := *runner
	sampled.Kubernetes.Image = cmp.Or(runner.Kubernetes.Image, "the-image-of-the-job")
	payload := planner.Sample(variables, c.Duration("timeout"))
	planned, err := planner.Build(c.Context, planner.Input{Runner: &sampled, Payload: payload, Taken: time.Now()})
	if trial.Pod = err; err != nil {
		return trial
	}
	// A patch that cannot be read is an error of Build and CheckPatches too.
	files, _ := pod.ReadFiles(&sampled)
	trial.Patches = pod.CheckPatches(&sampled, planned.Spec, files)
	if trial.objects, trial.Pod = pod.Build(&sampled, planned.Spec, files); trial.Pod == nil {
		trial.warnings = slices.Concat(planned.Warnings, trial.objects.Warnings)
	}
	return trial
}

func printPods(c *cli.Context, cfg *config.Config, variables job.Variables) error {
	separator := ""
	for _, runner := range cfg.Runners {
		if cmp.Or(runner.Executor, "kubernetes") != "kubernetes" || cmp.Or(c.String("name"), runner.Name) != runner.Name {
			continue
		}
		trial := tryPod(c, runner, variables)
		if trial.Pod != nil {
			return fmt.Errorf("%s gives the job no pod: %w", describeRunner(runner), trial.Pod)
		}
		for _, warning := range trial.warnings {
			logger(c).Warn(warning)
		}
		sample := trial.objects.Named("sample").Pod
		sample.APIVersion, sample.Kind = "v1", "Pod"
		text, err := yaml.Marshal(sample)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.App.Writer, "%s%s", separator, text)
		separator = "---\n"
	}
	if separator == "" {
		return errors.New("no runner with the kubernetes executor matches: 'gitlab-runner list' shows the runners")
	}
	return nil
}
