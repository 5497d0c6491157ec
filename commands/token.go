package commands

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/rotation"
)

// Exit codes of the commands that ask GitLab about a token.
const (
	exitRejected    = 3
	exitUnreachable = 4
)

// withExitCode lets a script tell a bad token from a GitLab that is down.
func withExitCode(err error) error {
	switch {
	case errors.Is(err, gitlab.ErrRejected):
		return cli.Exit(err, exitRejected)
	case gitlab.Transient(err):
		return cli.Exit(err, exitUnreachable)
	}
	return err
}

// askGitLab makes calls for one runner, under the system id that `run` has with that config.
func askGitLab(configPath string, log logrus.FieldLogger, runner *config.Runner, ask func(*gitlab.Client) error) error {
	dir := filepath.Dir(configPath)
	systemID, warning := gitlab.SystemID(dir)
	if warning != nil {
		log.Warn(warning)
	}
	client, err := gitlab.New(runner, gitlab.Options{ConfigDir: dir, SystemID: systemID})
	if err != nil {
		return err
	}
	defer client.Close()
	return ask(client)
}

// newRotation returns the rotator of a config's tokens.
func newRotation(configPath string, log logrus.FieldLogger) *rotation.Rotator {
	return newRotationAs(configPath, log, "")
}

// newRotationAs resets tokens on the authority of a personal access token, if one is given.
func newRotationAs(configPath string, log logrus.FieldLogger, personalToken string) *rotation.Rotator {
	return rotation.New(configPath, log, func(ctx context.Context, runner *config.Runner) (config.Token, error) {
		var credentials gitlab.Credentials
		err := askGitLab(configPath, log, runner, func(client *gitlab.Client) (err error) {
			switch {
			case personalToken == "":
				credentials, err = client.ResetToken(ctx, runner.Token)
			case runner.ID == 0:
				err = fmt.Errorf("--pat needs the runner's id: add it to the entry in %s", configPath)
			default:
				credentials, err = client.ResetTokenAs(ctx, runner.ID, personalToken)
			}
			return err
		})
		if err == nil && credentials.Token == "" {
			err = errors.New("GitLab's answer holds no token")
		}
		return tokenOf(credentials), err
	}, kubernetes.TokenSecret{})
}

var errMayBeRotated = errors.New("it may have been rotated")

// withLatestToken calls with the runner's token and, if GitLab rejects that, with the one that has replaced it.
func withLatestToken(ctx context.Context, tokens *rotation.Rotator, runner *config.Runner, call func(token string) error) error {
	err := call(runner.Token)
	if !errors.Is(err, gitlab.ErrRejected) || runner.CheckExecutor() != nil {
		return err
	}
	token, found, doubt := tokens.Successor(ctx, runner)
	if found {
		err = call(token.Value)
	}
	if doubt != nil && errors.Is(err, gitlab.ErrRejected) {
		return fmt.Errorf("%w; %w, since %w", err, errMayBeRotated, doubt)
	}
	return err
}

func tokenOf(credentials gitlab.Credentials) config.Token {
	return config.Token{Value: credentials.Token, ObtainedAt: time.Now(), ExpiresAt: credentials.ExpiresAt}
}

// madeInGitLab tells the token of a runner that was made on GitLab's pages, and
// that replicas may share. An instance can put its own prefix first.
func madeInGitLab(token string) bool {
	return strings.HasPrefix(token, "glrt-") || strings.Contains(token, "-glrt-")
}
