package commands

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	"github.com/podrunner/gitlab-runner/runner/rotation"
)

// configSource gives `run` its config: at the start, after each edit, and after a token's rotation.
type configSource struct {
	c       *cli.Context
	path    string
	metrics *metrics.Metrics
	tokens  *rotation.Rotator
	files   *tokenFiles
	// changed has a token in it when reload is due.
	changed chan struct{}
	rotated atomic.Bool
	stop    context.CancelFunc
	running sync.WaitGroup

	// good is the last file that loaded, with its tokens as they are written.
	good   *config.Config
	warned []string
	// faults are those of its entries that can take no jobs.
	faults []string
}

func watchConfig(c *cli.Context, counts *metrics.Metrics) *configSource {
	path := c.String("config")
	ctx, stop := context.WithCancel(c.Context)
	s := &configSource{
		c: c, path: path, metrics: counts, tokens: newRotation(path, logger(c)),
		changed: make(chan struct{}, 1), stop: stop, good: &config.Config{},
	}
	s.files = newTokenFiles(ctx, &s.running, s.notify, func(ctx context.Context, runner *config.Runner) (config.Token, error) {
		credentials, err := verifyLatest(ctx, c, s.tokens, runner)
		return tokenOf(credentials), err
	})
	s.running.Go(func() { config.Watch(ctx, path, s.notify) })
	s.running.Go(func() {
		s.tokens.Run(ctx, func() {
			s.rotated.Store(true)
			s.notify()
		})
	})
	return s
}

// close waits for a rotation that is under way, whose token would be lost.
func (s *configSource) close() {
	s.stop()
	s.running.Wait()
}

func (s *configSource) notify() { latch.Signal(s.changed) }

func (s *configSource) first() (*config.Config, error) {
	if err := s.load(false); errors.Is(err, fs.ErrNotExist) {
		logger(s.c).Warnf("There is no %s yet: make it with gitlab-runner register, and it is loaded then", s.path)
	} else if err != nil {
		return nil, err
	}
	// A token that was rotated long ago must not be the first that GitLab sees.
	s.current()
	s.files.await()
	return s.current(), nil
}

func (s *configSource) reload() *config.Config {
	log, before := logger(s.c), s.good
	if err := s.load(true); err != nil {
		log.Errorf("The old config stays in use: %v", err)
	} else {
		log.Info("Config reloaded")
	}
	if s.good.ListenAddress != before.ListenAddress || s.good.EnableProfiling != before.EnableProfiling || s.good.SessionServer != before.SessionServer {
		log.Warn("A change to listen_address, enable_profiling or [session_server] takes effect at the next start")
	}
	return s.current()
}

// load takes entries that can take no jobs only at the start, where they make the runner unready.
func (s *configSource) load(reloading bool) error {
	cfg, problems, err := config.Load(s.path)
	var faults []string
	if err == nil {
		faults = entryFaults(s.c.Context, cfg)
		if i := slices.IndexFunc(faults, func(fault string) bool { return !slices.Contains(s.faults, fault) }); reloading && i >= 0 {
			err = fmt.Errorf("%s: %s", s.path, faults[i])
		}
	}
	if err == nil {
		err = configureLog(s.c, cfg.LogLevel, cfg.LogFormat)
	}
	s.metrics.ConfigLoaded(err)
	if err != nil {
		return err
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
	s.good, s.warned, s.faults = cfg, warnings, faults
	return nil
}

func entryFaults(ctx context.Context, cfg *config.Config) (faults []string) {
	for _, runner := range cfg.Runners {
		if runner.CheckExecutor() != nil {
			continue
		}
		if runner.TokenFile != "" && runner.Token == "" {
			faults = append(faults, fmt.Sprintf("the token_file %s is missing or empty", runner.TokenFile))
		}
		if err := kubernetes.CheckEntry(ctx, runner); err != nil {
			faults = append(faults, fmt.Sprintf("the runner %q can take no jobs: %v", runner.Name, err))
		}
	}
	return faults
}

// current has the newest tokens, even while the file is broken or read-only.
func (s *configSource) current() *config.Config {
	cfg := *s.good
	cfg.Runners = nil
	for _, runner := range s.good.Runners {
		runner.ReadTokenFile()
		cfg.Runners = append(cfg.Runners, new(*runner))
	}
	s.files.complete(&cfg)
	s.tokens.Apply(&cfg)

	if s.rotated.Swap(false) {
		var err error
		if slices.ContainsFunc(cfg.Runners, func(r *config.Runner) bool { return r.TokenFile == "" && s.tokens.Written(r) != r.Token }) {
			err = rotation.ErrNotSaved
		}
		s.metrics.ConfigSaved(err)
	}
	return &cfg
}
