// Package commands is the command line of gitlab-runner, one file per command.
package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/commands/internal/logging"
	"github.com/podrunner/gitlab-runner/common/version"
)

// Exit codes. A command picks another by returning cli.Exit.
const (
	exitFailure = 1
	exitUsage   = 2
)

func commands() []*cli.Command {
	return []*cli.Command{
		runCommand(),
		runSingleCommand(),
		execCommand(),
		registerCommand(),
		configureCommand(),
		verifyCommand(),
		unregisterCommand(),
		listCommand(),
		resetTokenCommand(),
		lintCommand(),
		doctorCommand(),
		jobsCommand(),
		usageCommand(),
		workspacesCommand(),
		shellCommand(),
		drainCommand(),
		completionCommand(),
	}
}

// Main runs the command line, and returns the process's exit code.
func Main(args []string) int {
	return execute(args, os.Stdin, os.Stdout, os.Stderr)
}

func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	log := logging.New(stderr)
	app := newApp(log)
	app.Reader, app.Writer, app.ErrWriter = stdin, stdout, stderr

	err := app.Run(args)
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		log.Log(logrus.FatalLevel, err)
	}
	var exit cli.ExitCoder
	if errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return exitFailure
}

func newApp(log *logrus.Logger) *cli.App {
	app := &cli.App{
		Name:                      "gitlab-runner",
		Usage:                     "Podrunner, a GitLab Runner for Kubernetes",
		HideVersion:               true,
		EnableBashCompletion:      true,
		DisableSliceFlagSeparator: true,
		Commands:                  commands(),
		Metadata:                  map[string]any{loggerKey: log},
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "debug", Usage: "the same as --log-level debug", EnvVars: []string{"RUNNER_DEBUG"}, DisableDefaultText: true},
			&cli.StringFlag{Name: "log-level", Aliases: []string{"l"}, Usage: "debug, info, warn, error, fatal or panic", EnvVars: []string{"LOG_LEVEL"}},
			&cli.StringFlag{Name: "log-format", Usage: "runner, text or json", EnvVars: []string{"LOG_FORMAT"}},
			&cli.BoolFlag{Name: "version", Aliases: []string{"v"}, Usage: "print the version", DisableDefaultText: true},
		},
		Before:         func(c *cli.Context) error { return configureLog(c, "", "") },
		Action:         withoutCommand,
		OnUsageError:   usageError,
		ExitErrHandler: func(*cli.Context, error) {},
	}
	for _, command := range app.Commands {
		command.OnUsageError = usageError
	}
	return app
}

func withoutCommand(c *cli.Context) error {
	switch {
	case c.Bool("version"):
		_, err := fmt.Fprintf(c.App.Writer, "Version:      %s (Podrunner, in place of GitLab Runner %s)\nGit revision: %s\nGO version:   %s\nOS/Arch:      %s/%s\n",
			version.Version, version.GitLabRunner, version.Revision, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	case c.Args().Present():
		return usageError(c, fmt.Errorf("there is no command %q", c.Args().First()), false)
	default:
		return cli.ShowAppHelp(c)
	}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return cli.Exit(fmt.Sprintf("%v: see %s --help", err, c.Command.HelpName), exitUsage)
}

const loggerKey = "logger"

// logger returns the program's own log, which goes to standard error.
func logger(c *cli.Context) *logrus.Logger {
	return c.App.Metadata[loggerKey].(*logrus.Logger)
}

// configureLog applies a config's log_level and log_format, where the command line names none.
func configureLog(c *cli.Context, level, format string) error {
	if flag := c.String("log-level"); flag != "" {
		level = flag
	}
	if c.Bool("debug") {
		level = "debug"
	}
	if flag := c.String("log-format"); flag != "" {
		format = flag
	}
	return logging.Configure(logger(c), level, format)
}

// configFlag is --config, which a command reads with c.String("config").
func configFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "config", Aliases: []string{"c"}, Usage: "the config `FILE`",
		EnvVars: []string{"CONFIG_FILE"}, Value: defaultConfigPath(), TakesFile: true,
	}
}

func defaultConfigPath() string {
	if os.Getuid() == 0 {
		return "/etc/gitlab-runner/config.toml"
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "config.toml"
	}
	return filepath.Join(home, ".gitlab-runner", "config.toml")
}
