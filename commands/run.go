package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/manager"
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
			configFlag(),
			&cli.StringFlag{Name: "listen-address", Usage: "serve metrics and health at `HOST:PORT`", EnvVars: []string{"LISTEN_ADDRESS"}},
			&cli.StringFlag{Name: "working-directory", Aliases: []string{"d"}, Usage: "resolve relative paths from `DIR`", TakesFile: true},
			&cli.StringFlag{Name: "user", Aliases: []string{"u"}, Usage: "not needed: jobs never run on this host"},
			&cli.StringFlag{Name: "service", Aliases: []string{"n"}, Usage: "not needed: no system service is managed"},
			&cli.BoolFlag{Name: "syslog", Usage: "not supported: the log goes to standard error", EnvVars: []string{"LOG_SYSLOG"}, DisableDefaultText: true},
		},
		Action: runRunners,
	}
}

func runRunners(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, fmt.Errorf("%q is no flag, and the config is named with --config", c.Args().First()), true)
	}
	// A signal that comes during the start must find the process listening.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGINT, syscall.SIGTERM)
	defer signal.Stop(signals)
	applyServiceFlags(c)

	service := newService(c)
	source := &configSource{c: c, service: service, path: c.String("config")}
	ctx, cancel := context.WithCancel(c.Context)
	defer cancel()
	changed := make(chan struct{}, 1)
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	go config.Watch(ctx, source.path, notify)

	cfg, err := source.load()
	if errors.Is(err, fs.ErrNotExist) {
		logger(c).Warnf("There is no %s yet: make it with gitlab-runner register, and it is loaded then", source.path)
		cfg, err = &config.Config{}, nil
	}
	if err != nil {
		return err
	}
	source.listenAddress = cfg.ListenAddress
	service.listenAddress = cmp.Or(c.String("listen-address"), cfg.ListenAddress)
	service.changed, service.reload = changed, source.reload
	return service.run(cfg, manager.Options{}, signals)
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

// configSource loads the config file, at the start and after each change.
type configSource struct {
	c             *cli.Context
	service       *service
	path          string
	listenAddress string
	warned        []string
}

func (s *configSource) load() (*config.Config, error) {
	cfg, problems, err := config.Load(s.path)
	if err == nil {
		err = configureLog(s.c, cfg.LogLevel, cfg.LogFormat)
	}
	s.service.metrics.ConfigLoaded(err)
	if err != nil {
		return nil, err
	}
	var warnings []string
	for _, problem := range problems {
		warnings = append(warnings, problem.String())
	}
	if len(cfg.Runners) == 0 {
		warnings = append(warnings, s.path+" has no [[runners]]: add one with gitlab-runner register")
	}
	for _, warning := range warnings {
		if !slices.Contains(s.warned, warning) {
			logger(s.c).Warn(warning)
		}
	}
	s.warned = warnings
	return cfg, nil
}

// reload returns nil if the old config must stay.
func (s *configSource) reload() *config.Config {
	log := logger(s.c)
	cfg, err := s.load()
	if err != nil {
		log.Errorf("The old config stays in use: %v", err)
		return nil
	}
	if cfg.ListenAddress != s.listenAddress {
		log.Warn("The change to listen_address takes effect at the next start")
		s.listenAddress = cfg.ListenAddress
	}
	log.Info("Config reloaded")
	return cfg
}
