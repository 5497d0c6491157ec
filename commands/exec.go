package commands

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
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
			&cli.StringSliceFlag{Name: "file-var", Usage: "set a file variable, as `NAME=PATH`", KeepSpace: true},
			&cli.StringSliceFlag{Name: "stage", Usage: "run the jobs of this `STAGE`, and what they need"},
			&cli.StringSliceFlag{Name: "play", Usage: "run this `JOB` too, though it is manual, delayed or has an environment"},
			&cli.StringSliceFlag{Name: "skip", Usage: "leave this `JOB` out, and go on without it"},
			&cli.BoolFlag{Name: "no-needs", Usage: "run only the named jobs, on the artifacts of earlier runs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "untracked", Usage: "send the files that git neither tracks nor ignores too", DisableDefaultText: true},
			&cli.BoolFlag{Name: "skip-missing-includes", Usage: "skip included files that cannot be fetched", DisableDefaultText: true},
			&cli.BoolFlag{Name: "verbose", Usage: "print every line of the jobs' logs", DisableDefaultText: true},
			&cli.BoolFlag{Name: "preview", Usage: "print the pipeline's files merged into one, and run no job", DisableDefaultText: true},
			&cli.BoolFlag{Name: "all", Usage: "with --list, add the jobs that rules leave out, and why", DisableDefaultText: true},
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
	if c.Bool("help") {
		// It stood after a job's name.
		return cli.ShowCommandHelp(c.Lineage()[1], c.Command.Name)
	}
	project, err := localexec.Open(c.Context, request)
	if err != nil {
		return err
	}
	defer project.Close()
	for _, note := range project.Notes {
		fmt.Fprintln(c.App.ErrWriter, note)
	}
	switch {
	case c.Bool("preview"):
		return project.Preview(c.App.Writer)
	case c.Bool("json"):
		return project.ListJSON(c.App.Writer, c.Bool("all"))
	case c.Bool("list"):
		return project.List(c.App.Writer, c.Bool("all"))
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

// execRunner stands in for a config. With no operator to set limits, a job's own sizes hold, and its log is whole.
func execRunner() *config.Runner {
	const unbounded = "1P"
	open := config.Resource{RequestOverwriteMaxAllowed: unbounded, LimitOverwriteMaxAllowed: unbounded}
	all := config.Resources{CPU: open, Memory: open, EphemeralStorage: open}
	return &config.Runner{Name: "exec", Executor: "kubernetes", OutputLimit: math.MaxInt32, Kubernetes: config.Kubernetes{
		Image: execImage, BuildResources: all, HelperResources: all, ServiceResources: all, PodResources: config.Resources{CPU: open, Memory: open},
	}}
}

// execSettings decides where the jobs run: by the flags, then the config, then the kubeconfig.
func execSettings(c *cli.Context) (localexec.Settings, error) {
	settings := localexec.Settings{
		NewExecutor: kubernetes.NewConstructor(), Limit: execConcurrent, DebugShell: c.Bool("debug-shell"),
		In: c.App.Reader, Out: c.App.Writer, Logger: logger(c),
		LeftoversOf: func(e executors.Executor) localexec.Leftovers { return kubernetes.LeftoversOf(e) },
		Runner:      execRunner(), Verbose: c.Bool("verbose"),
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
