package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/commands/internal/logging"
	"github.com/podrunner/gitlab-runner/commands/internal/probe"
	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/providers/cache"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Check the config, GitLab, the cluster and the runner's rights",
		Description: `Prints one line per check, with the cure for each failure, and exits with 1 if
any check fails. Without --pod it changes nothing in the cluster.

Examples:

   gitlab-runner doctor
   gitlab-runner doctor --pod --image alpine`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(),
			&cli.BoolFlag{Name: "pod", Usage: "also run a real job, to test the images and the cache", DisableDefaultText: true},
			&cli.StringFlag{Name: "image", Usage: "the `IMAGE` of the sample job", DefaultText: "the runner's image, else alpine"},
		},
		Action: doctor,
	}
}

// checklist prints findings as they come.
type checklist struct {
	out      io.Writer
	failures int
}

func (l *checklist) note(finding kubernetes.Finding) {
	mark, text := "ok  ", finding.Subject
	if finding.Problem != nil {
		mark, text = "warn", text+": "+finding.Problem.Error()
		if finding.Optional {
			mark = "note"
		} else if !finding.Tolerable {
			mark = "FAIL"
			l.failures++
		}
	}
	fmt.Fprintln(l.out, mark, printable(text))
}

func (l *checklist) check(subject string, problem error) {
	l.note(kubernetes.Finding{Subject: subject, Problem: problem})
}

func doctor(c *cli.Context) error {
	list, path := &checklist{out: c.App.Writer}, c.String("config")
	cfg, warnings, err := config.Load(path)
	if err == nil && len(cfg.Runners) == 0 {
		err = errors.New("it has no runners: add one with 'gitlab-runner register'")
	}
	list.check("config "+path, explainMissing(err))
	for _, warning := range warnings {
		list.note(kubernetes.Finding{Subject: "config", Problem: errors.New(warning.String()), Tolerable: true})
	}
	if err == nil {
		s, err := selectRunners(c)
		if err != nil {
			return err
		}
		for _, runner := range s.runners {
			fmt.Fprintf(list.out, "\n%s\n", printable(describeRunner(runner)))
			examineRunner(c, list, runner)
		}
	}
	if list.failures > 0 {
		return cli.Exit("", exitFailure)
	}
	return nil
}

func examineRunner(c *cli.Context, list *checklist, runner *config.Runner) {
	// The checks say all that the executor would log.
	options := executors.Options{Runner: runner, Logger: logrus.NewEntry(logging.New(io.Discard))}
	if err := runner.CheckExecutor(); err != nil {
		list.check("executor", err)
		return
	}
	list.check("GitLab and the token", askGitLab(c.String("config"), logger(c), runner, func(client *gitlab.Client) error {
		return withLatestToken(c.Context, newRotation(c.String("config"), logger(c)), runner, func(token string) error {
			_, err := client.Verify(c.Context, token)
			return err
		})
	}))

	failuresBefore := list.failures
	store, err := cache.New(runner)
	list.check("cache settings", err)
	// The sample's image stands for the runner's, which allowed_images does not govern.
	runner.Kubernetes.Image = cmp.Or(c.String("image"), runner.Kubernetes.Image, "alpine")
	for _, finding := range kubernetes.Examine(c.Context, options) {
		list.note(finding)
	}
	if !c.Bool("pod") || list.failures > failuresBefore {
		return
	}

	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	executor, err := kubernetes.NewConstructor()(options)
	if err != nil {
		list.check("executor", err)
		return
	}
	defer executor.Close(c.Context)
	prober := probe.Prober{Runner: runner, Executor: executor, Cache: store}
	err = prober.Images(ctx)
	subject := "a real job, with git in the helper image and a shell in " + runner.Kubernetes.Image
	if runner.Kubernetes.Workspaces.Enabled() {
		subject += ", but with no workspace"
	}
	list.check(subject, err)
	if err == nil && runner.Cache.Type != "" {
		list.check("a cache saved by one job and restored by the next", prober.CacheRoundTrip(ctx))
	}
}
