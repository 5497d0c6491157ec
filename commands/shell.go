package commands

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/executors/tty"
	"github.com/podrunner/gitlab-runner/runner/manager"
)

func shellCommand() *cli.Command {
	return &cli.Command{
		Name:      "shell",
		Usage:     "Open a shell, or run a command, in a job that is running or held",
		ArgsUsage: "JOB_ID [-- COMMAND...]",
		Description: `It has the job's folder, user, variables and git login, and exits with the
command's status. Needs no running runner and no GitLab.

Examples:

   gitlab-runner shell 4711
   gitlab-runner shell --config config.toml 4711 -- cat test.log`,
		Flags:  []cli.Flag{configFlag(), nameFlag(), previousNamespacesFlag()},
		Action: openShell,
	}
}

func openShell(c *cli.Context) error {
	id, command, err := shellArguments(c.Args().Slice())
	if err != nil {
		return usageError(c, err, true)
	}
	shell, err := findShell(c, id, command)
	if err != nil {
		return err
	}
	_, typed := tty.Descriptor(c.App.Reader)
	if _, shown := tty.Descriptor(c.App.Writer); typed && shown {
		err = (&tty.Console{In: c.App.Reader, Out: c.App.Writer}).Attach(c.Context, shell)
	} else {
		err = shell(c.Context, executors.Terminal{In: c.App.Reader, Out: c.App.Writer, Err: c.App.ErrWriter})
	}
	if status, exited := errors.AsType[executors.ExitStatus](err); exited {
		return cli.Exit("", int(status))
	}
	return err
}

func shellArguments(args []string) (id int64, command []string, err error) {
	if len(args) == 0 {
		return 0, nil, errors.New("name the job by its id, which 'gitlab-runner jobs' shows")
	}
	// GitLab shows an id as #4711.
	if id, err = strconv.ParseInt(strings.TrimPrefix(args[0], "#"), 10, 64); err != nil || id <= 0 {
		return 0, nil, fmt.Errorf("%q is not a job's id, which is a number", args[0])
	}
	switch rest := args[1:]; {
	case len(rest) == 0:
		return id, nil, nil
	case rest[0] != "--":
		return 0, nil, fmt.Errorf("%q follows the job's id: put flags before that, and a command after --", rest[0])
	default:
		return id, rest[1:], nil
	}
}

// findShell tries each runner, since they may use several namespaces and clusters.
func findShell(c *cli.Context, id int64, command []string) (executors.Shell, error) {
	cfg, _, err := config.Load(c.String("config"))
	if err != nil {
		return nil, explainMissing(err)
	}
	name := c.String("name")
	runners := slices.DeleteFunc(cfg.Runners, func(r *config.Runner) bool { return r.Executor != "kubernetes" || name != "" && name != r.Name })
	if len(runners) == 0 {
		return nil, fmt.Errorf("no Kubernetes runner in %s matches: 'gitlab-runner list' shows them", c.String("config"))
	}
	for _, runner := range runners {
		runners = append(runners, manager.WithPrevious(runner, previousNamespaces(c))[1:]...)
	}
	var failures []error
	for _, runner := range runners {
		switch shell, err := kubernetes.FindShell(c.Context, &runner.Kubernetes, id, command); {
		case err == nil:
			return shell, nil
		case !errors.Is(err, kubernetes.ErrNoSuchJob):
			failures = append(failures, fmt.Errorf("%s: %w", describeRunner(runner), err))
		}
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	return nil, fmt.Errorf("job %d has no pod: 'gitlab-runner jobs' lists those that are running or held", id)
}
