package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/localexec"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

const (
	exitCanceled = 130
	// These two apply where no config says otherwise.
	execImage      = "alpine"
	execConcurrent = 16
)

func execCommand() *cli.Command {
	return &cli.Command{
		Name:            "exec",
		Usage:           "run the working tree's .gitlab-ci.yml on a cluster, with no GitLab",
		ArgsUsage:       "[JOB...]",
		HideHelpCommand: true,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "config", Aliases: []string{"c"}, Usage: "make pods as this config `FILE` says", TakesFile: true},
			&cli.StringFlag{Name: "runner", Usage: "the `NAME` of the config's entry, if not the first for Kubernetes"},
			&cli.StringFlag{Name: "context", Usage: "the kubeconfig `CONTEXT`"},
			&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Usage: "the `NAMESPACE` for the pods"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, Usage: "the pipeline's `FILE`, if not .gitlab-ci.yml", TakesFile: true},
			&cli.StringFlag{Name: "branch", Usage: "act as if on this `BRANCH`"},
			&cli.StringFlag{Name: "tag", Usage: "act as if on this `TAG`"},
			&cli.StringFlag{Name: "source", Usage: "the `SOURCE` of the pipeline: " + strings.Join(pipeline.Sources(), ", "), Value: "push"},
			&cli.StringSliceFlag{Name: "var", Usage: "set a variable, as `NAME=VALUE`; NAME alone takes it from the environment, masked", KeepSpace: true},
			&cli.StringSliceFlag{Name: "input", Usage: "set one of the file's spec:inputs, as `NAME=VALUE`", KeepSpace: true},
			&cli.BoolFlag{Name: "list", Usage: "print the jobs, and run none", DisableDefaultText: true},
			&cli.BoolFlag{Name: "json", Usage: "with --list, print JSON", DisableDefaultText: true},
			&cli.BoolFlag{Name: "debug-shell", Usage: "open a shell in the container of a job that fails", DisableDefaultText: true},
		},
		Action: execPipeline,
	}
}

func execPipeline(c *cli.Context) error {
	request, err := execRequest(c)
	if err != nil {
		return usageError(c, err, true)
	}
	project, err := localexec.Open(c.Context, request)
	if err != nil {
		return err
	}
	for _, note := range project.Notes {
		fmt.Fprintln(c.App.ErrWriter, note)
	}
	switch {
	case c.Bool("json"):
		return project.ListJSON(c.App.Writer)
	case c.Bool("list"):
		return project.List(c.App.Writer)
	}

	settings, err := execSettings(c)
	if err != nil {
		return err
	}
	// A closed terminal or pipe must not leave pods behind either.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(interrupts)
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	settings.Interrupts = interrupts

	switch err := project.Run(c.Context, settings); {
	case errors.Is(err, localexec.ErrFailed):
		return cli.Exit("", exitFailure)
	case errors.Is(err, localexec.ErrCanceled):
		return cli.Exit("", exitCanceled)
	default:
		return err
	}
}

func execRequest(c *cli.Context) (request localexec.Request, err error) {
	request = localexec.Request{
		File: c.String("file"), Branch: c.String("branch"), Tag: c.String("tag"), Source: c.String("source"),
		Token: strings.TrimSpace(os.Getenv("GITLAB_TOKEN")), Jobs: c.Args().Slice(), Inputs: map[string]string{},
	}
	late := slices.IndexFunc(request.Jobs, func(name string) bool { return strings.HasPrefix(name, "--") })
	switch {
	case late >= 0:
		flag, _, _ := strings.Cut(request.Jobs[late], "=")
		return request, fmt.Errorf("put %s before the jobs' names", flag)
	case request.Branch != "" && request.Tag != "":
		return request, errors.New("give --branch or --tag, not both")
	case !slices.Contains(pipeline.Sources(), request.Source):
		return request, fmt.Errorf("--source %q is none of %s", request.Source, strings.Join(pipeline.Sources(), ", "))
	case request.Tag != "" && request.Source == pipeline.MergeRequest:
		return request, errors.New("a merge request has no --tag")
	case c.Bool("json") && !c.Bool("list"):
		return request, errors.New("--json goes with --list")
	}
	for _, input := range c.StringSlice("input") {
		name, value, ok := strings.Cut(input, "=")
		if !ok {
			return request, fmt.Errorf("write --input %s as NAME=VALUE", input)
		}
		request.Inputs[name] = value
	}
	if request.Variables, err = execVariables(c.StringSlice("var")); err != nil {
		return request, err
	}
	request.Dir, err = os.Getwd()
	return request, err
}

var execVariableName = regexp.MustCompile(`^\w+$`)

func execVariables(assignments []string) (job.Variables, error) {
	var variables job.Variables
	for i, assignment := range assignments {
		key, value, given := strings.Cut(assignment, "=")
		if !execVariableName.MatchString(key) {
			return nil, fmt.Errorf("--var number %d is not NAME=VALUE with a name of letters, digits and _", i+1)
		}
		if given {
			variables = append(variables, job.Variable{Key: key, Value: value})
			continue
		}
		secret, ok := os.LookupEnv(key)
		if !ok {
			return nil, fmt.Errorf("--var %s has no value, and the environment has no %[1]s", key)
		}
		variables = append(variables, job.Variable{Key: key, Value: secret, Masked: true, Raw: true})
	}
	return variables, nil
}

// execSettings decides where the jobs run: by the flags, then the config, then the kubeconfig.
func execSettings(c *cli.Context) (localexec.Settings, error) {
	settings := localexec.Settings{
		NewExecutor: kubernetes.NewConstructor(), Limit: execConcurrent, DebugShell: c.Bool("debug-shell"),
		In: c.App.Reader, Out: c.App.Writer, Logger: logger(c),
		Runner: &config.Runner{Name: "exec", Executor: "kubernetes", Kubernetes: config.Kubernetes{Image: execImage}},
	}
	if path := c.String("config"); path != "" {
		cfg, warnings, err := config.Load(path)
		for _, warning := range warnings {
			logger(c).Warn(warning)
		}
		if err != nil {
			return settings, err
		}
		i := slices.IndexFunc(cfg.Runners, func(r *config.Runner) bool {
			return r.Executor == "kubernetes" && (!c.IsSet("runner") || r.Name == c.String("runner"))
		})
		if i < 0 {
			return settings, fmt.Errorf(`%s has no [[runners]] entry with executor = "kubernetes"%s: add one, or leave --config out`, path, execNamed(c))
		}
		settings.Runner = cfg.Runners[i]
		settings.Runner.Kubernetes.Namespace = settings.Runner.Kubernetes.EffectiveNamespace()
		if cfg.Concurrent > 0 {
			settings.Limit = cfg.Concurrent
		}
		if settings.Runner.Limit > 0 {
			settings.Limit = min(settings.Limit, settings.Runner.Limit)
		}
	} else if c.IsSet("runner") {
		return settings, usageError(c, errors.New("--runner goes with --config"), true)
	}

	var err error
	settings.Place, err = execPlace(c, &settings.Runner.Kubernetes)
	return settings, err
}

func execNamed(c *cli.Context) string {
	if !c.IsSet("runner") {
		return ""
	}
	return fmt.Sprintf(" and name = %q", c.String("runner"))
}

// execPlace applies --context and --namespace, and says where that leads.
func execPlace(c *cli.Context, k *config.Kubernetes) (string, error) {
	if c.IsSet("context") {
		// The config's credentials are for its own cluster.
		k.Context, k.Host, k.BearerToken, k.CertFile, k.KeyFile, k.CAFile = c.String("context"), "", "", "", "", ""
	}
	context, namespace, err := kubernetes.Target(k)
	if err != nil {
		return "", err
	}
	k.Namespace = cmp.Or(c.String("namespace"), k.Namespace, namespace)
	k.NamespacePerJob = k.NamespacePerJob && !c.IsSet("namespace")
	cluster, where := "in the context "+context, "namespace "+k.Namespace
	if k.Host != "" {
		cluster = "on " + k.Host
	}
	if k.NamespacePerJob {
		where = "a namespace for each job"
	}
	return cluster + ", " + where, nil
}
