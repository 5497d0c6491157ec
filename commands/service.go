package commands

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/manager"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	"github.com/podrunner/gitlab-runner/runner/sessions"
)

const defaultListenPort = "9252"

// service is what run and run-single share: a manager under the process's signals.
type service struct {
	log           *logrus.Logger
	gitlab        gitlab.Options
	metrics       *metrics.Metrics
	warning       error
	signals       chan os.Signal
	listenAddress string
	// reload, if set, gives the config to use after SIGHUP or a token in changed.
	reload  func() *config.Config
	changed <-chan struct{}
}

func newService(c *cli.Context) *service {
	dir := filepath.Dir(c.String("config"))
	systemID, warning := gitlab.SystemID(dir)
	s := &service{log: logger(c), gitlab: gitlab.Options{ConfigDir: dir, SystemID: systemID}, metrics: metrics.New(systemID), warning: warning}
	s.metrics.CountLog(s.log)
	// A signal that comes during the start must find the process listening.
	s.signals = make(chan os.Signal, 4)
	signal.Notify(s.signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGINT, syscall.SIGTERM)
	return s
}

func (s *service) close() { signal.Stop(s.signals) }

func (s *service) run(cfg *config.Config, options manager.Options) error {
	s.log.WithFields(logrus.Fields{"version": version.Version, "system_id": s.gitlab.SystemID, "pid": os.Getpid()}).Info("Podrunner starts")
	if s.warning != nil {
		s.log.Warn(s.warning)
	}
	// No job is taken by a process that is about to fail for its port.
	var listener net.Listener
	if s.listenAddress != "" {
		var err error
		if listener, err = net.Listen("tcp", withDefaultPort(s.listenAddress)); err != nil {
			return fmt.Errorf("listen_address: %w", err)
		}
		s.log.WithField("address", listener.Addr()).Info("Serving metrics and health")
	}

	if options.Sessions = s.serveTerminals(cfg.SessionServer); options.Sessions != nil {
		defer options.Sessions.Close()
		s.gitlab.Terminal = true
	}
	options.NewExecutor, options.GitLab, options.Log, options.Metrics = kubernetes.NewConstructor(), s.gitlab, s.log, s.metrics
	options.CheckEntry, options.ReadOrder = kubernetes.CheckEntry, new(kubernetes.Orders).Read
	jobs := manager.Start(cfg, options)
	if listener != nil {
		server := &http.Server{Handler: s.metrics.Handler(jobs.Status, cfg.EnableProfiling), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { _ = server.Serve(listener) }()
	}
	return s.supervise(jobs, cfg)
}

// serveTerminals returns nil if there are none. Jobs do not depend on them.
func (s *service) serveTerminals(settings config.SessionServer) *sessions.Server {
	if settings.ListenAddress == "" {
		return nil
	}
	server, err := sessions.Start(settings)
	if err != nil {
		s.log.Errorf("Jobs will have no web terminal: [session_server]: %v", err)
		return nil
	}
	s.log.WithField("address", server.Address()).Info("Serving web terminals")
	return server
}

func withDefaultPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), defaultListenPort)
}

func (s *service) supervise(jobs *manager.Manager, cfg *config.Config) error {
	stopped := make(chan error, 1)
	go func() { stopped <- jobs.Wait() }()
	reload := func() {
		if s.reload != nil {
			cfg = s.reload()
			jobs.Apply(cfg)
		}
	}
	for leaving := false; ; {
		select {
		case err := <-stopped:
			if err == nil {
				s.log.Info("Podrunner has stopped")
			}
			return err
		case <-s.changed:
			reload()
		case received := <-s.signals:
			switch {
			case received == syscall.SIGHUP:
				reload()
			case received == syscall.SIGQUIT:
				s.log.Info("SIGQUIT: taking no more jobs, and waiting for the running ones")
				jobs.Stop(manager.Drain)
			case leaving:
				return errors.New("exiting at once, on a second signal")
			case received == syscall.SIGTERM && !cfg.AbortOnSIGTERM:
				s.log.Info("SIGTERM: handing the running jobs to the next runner")
				jobs.Stop(manager.HandOver)
				leaving = true
			default:
				s.log.WithField("signal", received).Warn("Aborting the running jobs")
				jobs.Stop(manager.Abort)
				leaving = true
			}
		}
	}
}
