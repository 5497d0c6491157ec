package commands

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/runner/rotation"
)

// selection is the runners that a command's flags name.
type selection struct {
	path    string
	rotator *rotation.Rotator
	runners []*config.Runner
	// unlisted marks a runner that --url and --token describe, and the config lacks.
	unlisted bool
}

func nameFlag() cli.Flag {
	return &cli.StringFlag{Name: "name", Aliases: []string{"n"}, Usage: "only the runner with this `NAME`", EnvVars: []string{"RUNNER_NAME"}}
}

func urlFlag() cli.Flag {
	return &cli.StringFlag{Name: "url", Aliases: []string{"u"}, Usage: "only runners of the GitLab at this `URL`", EnvVars: []string{"CI_SERVER_URL"}}
}

func tokenFlag() cli.Flag {
	return &cli.StringFlag{Name: "token", Aliases: []string{"t"}, Usage: "only the runner with this `TOKEN`; with --url, it need not be in the config", EnvVars: []string{"CI_SERVER_TOKEN"}}
}

func allRunnersFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all-runners", Usage: "every runner in the config", DisableDefaultText: true}
}

// selectRunners returns the runners that pass all of the flags above that the command has.
func selectRunners(c *cli.Context) (*selection, error) {
	if c.Args().Present() {
		return nil, usageError(c, errors.New("this command takes flags only"), true)
	}
	s := &selection{path: c.String("config")}
	s.rotator = newRotationAs(s.path, logger(c), c.String("pat"))
	name, url, token, id := c.String("name"), c.String("url"), strings.TrimSpace(c.String("token")), c.Int64("id")
	if c.Bool("all-runners") {
		name, url, token, id = "", "", "", 0
	}
	described := &config.Runner{URL: url, Token: token, Executor: "kubernetes"}
	complete := url != "" && token != ""

	cfg, _, err := config.Load(s.path)
	if errors.Is(err, fs.ErrNotExist) && complete {
		cfg = &config.Config{}
	} else if err != nil {
		return nil, explainMissing(err)
	}
	s.rotator.Apply(cfg)
	s.runners = slices.DeleteFunc(cfg.Runners, func(r *config.Runner) bool {
		return name != "" && name != r.Name || url != "" && described.WebURL() != r.WebURL() ||
			token != "" && token != r.Token && token != s.rotator.Written(r) || id != 0 && id != r.ID
	})
	switch {
	case len(s.runners) > 0:
	case complete && name == "":
		s.runners, s.unlisted = []*config.Runner{described}, true
	case name != "" || url != "" || token != "" || id != 0:
		return nil, fmt.Errorf("no runner in %s matches: 'gitlab-runner list' shows them", s.path)
	}
	return s, nil
}

// selectExplicitly is selectRunners for commands that change things, where no flag must not mean all.
func selectExplicitly(c *cli.Context, ways string) (*selection, error) {
	all := c.Bool("all-runners")
	if !all && c.String("name") == "" && c.String("token") == "" && c.Int64("id") == 0 {
		return nil, usageError(c, errors.New("say which runner, with "+ways), true)
	}
	s, err := selectRunners(c)
	if err == nil && !all && len(s.distinct()) > 1 {
		return nil, fmt.Errorf("%d runners in %s match: add --url, or use %s", len(s.runners), s.path, ways)
	}
	return s, err
}

// distinct leaves out entries that repeat a token: GitLab knows them as one runner.
func (s *selection) distinct() []*config.Runner {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(s.runners), func(r *config.Runner) bool {
		repeated := seen[r.Token] && r.Token != ""
		seen[r.Token] = true
		return repeated
	})
}

// each goes on after a failure, and exits as the first one asks.
func (s *selection) each(do func(*config.Runner) error) error {
	var failures []error
	for _, runner := range s.distinct() {
		err := errors.New("its token is empty: set token, or the variable that it names")
		if runner.Token != "" {
			err = do(runner)
		}
		if err != nil {
			failures = append(failures, withExitCode(fmt.Errorf("%s: %w", describeRunner(runner), err)))
		}
	}
	return errors.Join(failures...)
}

func (s *selection) remove(runner *config.Runner) error {
	if s.unlisted {
		return nil
	}
	return config.Remove(s.path, s.rotator.Written(runner))
}

func describeRunner(runner *config.Runner) string {
	if runner.Name == "" {
		return "Runner " + runner.ShortToken()
	}
	return fmt.Sprintf("Runner %q (%s)", runner.Name, runner.ShortToken())
}

func explainMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: name the config with --config, or make one with 'gitlab-runner register'", err)
	}
	return err
}
