package commands

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/runner/manager"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "Take jobs from GitLab and run them, for all runners in the config",
		Description: `SIGHUP, or a change to the file, reloads the config. SIGQUIT waits for the running
jobs, SIGTERM hands them to the next runner, and SIGINT aborts them.

Example:

   gitlab-runner run --config config.toml --listen-address :9252`,
		Flags: []cli.Flag{
			configFlag(), previousNamespacesFlag(), releaseFlag(),
			&cli.StringFlag{Name: "listen-address", Usage: "serve metrics and health at `HOST:PORT`", EnvVars: []string{"LISTEN_ADDRESS"}},
			&cli.StringFlag{Name: "working-directory", Aliases: []string{"d"}, Usage: "resolve relative paths from `DIR`", TakesFile: true},
			&cli.StringFlag{Name: "user", Aliases: []string{"u"}, Usage: "not needed: jobs never run on this host"},
			&cli.StringFlag{Name: "service", Aliases: []string{"n"}, Usage: "not needed: no system service is managed"},
			&cli.BoolFlag{Name: "syslog", Usage: "not supported: the log goes to standard error", EnvVars: []string{"LOG_SYSLOG"}, DisableDefaultText: true},
		},
		Action: runRunners,
	}
}

func previousNamespacesFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "previous-namespaces", EnvVars: []string{"PREVIOUS_NAMESPACES"},
		Usage: "`NAMES`, separated by commas, of namespaces that the config named before, and where jobs may still run",
	}
}

func releaseFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "release", EnvVars: []string{"PODRUNNER_RELEASE"},
		Usage: "`NAME` of this installation, so that drain --uninstall leaves alone any other that serves the same runner",
	}
}

func previousNamespaces(c *cli.Context) []string { return splitList(c.String("previous-namespaces")) }

// gcPercent trades a little CPU for memory: most of the heap is running jobs, which last.
const gcPercent = 40

func runRunners(c *cli.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if c.Args().Present() {
		return usageError(c, fmt.Errorf("unexpected argument %q: name the config with --config", c.Args().First()), true)
	}
	applyServiceFlags(c)
	service := newService(c)
	defer service.close()
	source := watchConfig(c, service.metrics)
	defer source.close()
	service.gitlab.OnRejected = source.tokens.Suspect

	cfg, err := source.first()
	if err != nil {
		return err
	}
	service.listenAddress = cmp.Or(c.String("listen-address"), cfg.ListenAddress)
	service.changed, service.reload = source.changed, source.reload
	return service.run(cfg, manager.Options{PreviousNamespaces: previousNamespaces(c), Release: c.String("release")})
}

func applyServiceFlags(c *cli.Context) {
	if dir := c.String("working-directory"); dir != "" {
		if err := os.Chdir(dir); err != nil {
			logger(c).Warnf("Staying in the current directory: --working-directory: %v", err)
		}
	}
	if c.Bool("syslog") {
		logger(c).Warn("--syslog is not supported: the log goes to standard error")
	}
}
