package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

func registerCommand() *cli.Command {
	return &cli.Command{
		Name:  "register",
		Usage: "Connect a runner to GitLab, and add it to the config",
		Description: `Asks for what the flags leave open, unless --non-interactive is given.
Flags win over their variables, and both over the template. A flag with "value..."
may repeat, and takes NAME:VALUE where its key is a table.
Exits with 3 if GitLab rejects the token, and with 4 if it cannot be reached.

Examples:

   gitlab-runner register
   CI_SERVER_TOKEN=glrt-... gitlab-runner register -n --url https://gitlab.example.com \
      --kubernetes-namespace ci --kubernetes-image alpine
   gitlab-runner register -n --template-config config.template.toml`,
		Flags: slices.Concat([]cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "non-interactive", Aliases: []string{"n"}, Usage: "ask nothing", EnvVars: []string{"REGISTER_NON_INTERACTIVE"}, DisableDefaultText: true},
			&cli.StringFlag{Name: "template-config", Usage: "a `FILE` with one [[runners]] entry to start from", EnvVars: []string{"TEMPLATE_CONFIG_FILE"}, TakesFile: true},
			&cli.StringFlag{Name: "registration-token", Aliases: []string{"r"}, Usage: "a `TOKEN` with which to make a new runner, in place of --token", EnvVars: []string{"REGISTRATION_TOKEN"}},
			&cli.BoolFlag{Name: "leave-runner", Usage: "keep that new runner in GitLab if the config cannot be saved", EnvVars: []string{"REGISTER_LEAVE_RUNNER"}, DisableDefaultText: true},
		}, registrationFlags(), settingFlags()),
		Action: register,
	}
}

// registrationFlags are kept by GitLab, not by the config.
func registrationFlags() []cli.Flag {
	const only = " (with --registration-token)"
	return []cli.Flag{
		&cli.StringFlag{Name: "tag-list", Usage: "the runner's `TAGS`, separated by commas" + only, EnvVars: []string{"RUNNER_TAG_LIST"}},
		&cli.BoolFlag{Name: "run-untagged", Usage: "take jobs that have no tags" + only, EnvVars: unlessEmpty("REGISTER_RUN_UNTAGGED"), DefaultText: "true with no tags"},
		&cli.BoolFlag{Name: "locked", Usage: "serve no other project" + only, EnvVars: unlessEmpty("REGISTER_LOCKED"), Value: true},
		&cli.BoolFlag{Name: "paused", Usage: "start paused" + only, EnvVars: []string{"REGISTER_PAUSED"}, DisableDefaultText: true},
		&cli.StringFlag{Name: "access-level", Usage: "not_protected or ref_protected" + only, EnvVars: []string{"REGISTER_ACCESS_LEVEL"}},
		&cli.IntFlag{Name: "maximum-timeout", Usage: "the most `SECONDS` that a job may take" + only, EnvVars: []string{"REGISTER_MAXIMUM_TIMEOUT"}, DefaultText: "the project's"},
		&cli.StringFlag{Name: "maintenance-note", Usage: "a `NOTE` for GitLab's administrators" + only, EnvVars: []string{"REGISTER_MAINTENANCE_NOTE"}},
	}
}

// unlessEmpty keeps a switch from a variable that a chart passes empty, which it would read as false.
func unlessEmpty(variable string) []string {
	if value, set := os.LookupEnv(variable); set && value == "" {
		return nil
	}
	return []string{variable}
}

// enrolment is a runner on its way into GitLab and the config.
type enrolment struct {
	c     *cli.Context
	path  string
	draft *config.Draft
	// registration has a Token only if GitLab is to make a new runner.
	registration gitlab.Registration
}

func register(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, errors.New("this command takes flags only, and a switch takes its value as in --locked=false"), true)
	}
	e := &enrolment{c: c, path: c.String("config"), draft: config.NewDraft()}
	runner, err := e.gather()
	if err != nil {
		return err
	}
	if err := config.CheckWritable(e.path); err != nil {
		return err
	}
	return withExitCode(askGitLab(e.path, logger(c), runner, func(client *gitlab.Client) error { return e.enrol(client, runner) }))
}

// gather completes the draft from the template, the flags and the user, and checks it.
func (e *enrolment) gather() (runner *config.Runner, err error) {
	c := e.c
	var placed []config.Problem
	if template := c.String("template-config"); template != "" {
		if e.draft, placed, err = config.DraftFromTemplate(template); err != nil {
			return nil, err
		}
	}
	if err := applySettings(c, e.draft); err != nil {
		return nil, err
	}
	if host, _ := os.Hostname(); e.draft.Text("name") == "" {
		e.draft.SetText("name", host)
	}
	e.registration = gitlab.Registration{
		Tags: splitList(c.String("tag-list")), MaintenanceNote: c.String("maintenance-note"), Paused: c.Bool("paused"),
		Locked: c.Bool("locked"), AccessLevel: c.String("access-level"), MaximumTimeout: c.Int("maximum-timeout"),
	}
	if token := strings.TrimSpace(c.String("registration-token")); token != "" && !madeInGitLab(e.draft.Text("token")) {
		e.takeToken(token)
	}
	if !c.Bool("non-interactive") {
		if err := e.interview(); err != nil {
			return nil, usageError(c, err, true)
		}
	}
	cfg, unplaced, err := e.draft.Config(e.path)
	if err != nil {
		return nil, err
	}
	for _, problem := range mergeProblems(placed, unplaced) {
		logger(c).Warn(problem)
	}
	if err := e.check(cfg.Runners[0]); err != nil {
		return nil, usageError(c, err, true)
	}
	return cfg.Runners[0], nil
}

// takeToken files a token that may be of either kind.
func (e *enrolment) takeToken(token string) {
	if e.registration.Token = token; madeInGitLab(token) {
		e.registration.Token = ""
		e.draft.SetText("token", token)
	}
}

func (e *enrolment) check(runner *config.Runner) error {
	r := e.registration
	switch {
	case runner.URL == "":
		return errors.New("GitLab's address is missing: give --url or $CI_SERVER_URL")
	case runner.Token == "" && r.Token == "":
		return errors.New("the token is missing: give --token or $CI_SERVER_TOKEN")
	case runner.Executor != "kubernetes":
		return fmt.Errorf("the executor %q is not supported: use --executor kubernetes", runner.Executor)
	case !slices.Contains([]string{"", "not_protected", "ref_protected"}, r.AccessLevel):
		return errors.New("--access-level takes not_protected or ref_protected")
	case r.Token != "":
		return nil
	case len(r.Tags) == 0 && r.Locked && !r.Paused && !e.c.Bool("run-untagged") && r.AccessLevel+r.MaintenanceNote == "" && r.MaximumTimeout == 0:
		return nil
	}
	const decided = "this runner exists already, so its tags, lock, pause, access level, timeout and note are set on its page in GitLab"
	// Older charts pass every token as a registration token, along with those flags.
	if runner.Token == strings.TrimSpace(e.c.String("registration-token")) {
		logger(e.c).Warn("Some flags are ignored: " + decided)
		return nil
	}
	return errors.New(decided + ": drop those flags")
}

func (e *enrolment) enrol(client *gitlab.Client, runner *config.Runner) (err error) {
	c := e.c
	var credentials gitlab.Credentials
	if r := e.registration; r.Token != "" {
		r.Description, r.RunUntagged = runner.Name, c.Bool("run-untagged") || !c.IsSet("run-untagged") && len(r.Tags) == 0
		credentials, err = client.Register(c.Context, r)
	} else {
		err = withLatestToken(c.Context, newRotation(e.path, logger(c)), runner, func(token string) (err error) {
			credentials, err = client.Verify(c.Context, token)
			credentials.Token = cmp.Or(credentials.Token, token)
			return err
		})
	}
	if err != nil {
		return err
	}
	runner.Token = credentials.Token
	if cfg, _, err := config.Load(e.path); err == nil && slices.ContainsFunc(cfg.Runners, func(r *config.Runner) bool { return r.Token == runner.Token }) {
		logger(c).Warnf("%s already has a runner with this token, and gets a second entry for it", e.path)
	}
	e.draft.SetIdentity(credentials.ID, tokenOf(credentials))
	if err := config.Append(e.path, e.draft); err != nil {
		if e.registration.Token != "" && !c.Bool("leave-runner") {
			err = errors.Join(err, client.Unregister(c.Context, runner.Token))
		}
		return err
	}
	fmt.Fprintln(c.App.Writer, describeRunner(runner), "registered successfully, and saved in", e.path)
	return nil
}

func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
