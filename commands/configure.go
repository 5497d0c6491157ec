package commands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
)

func configureCommand() *cli.Command {
	return &cli.Command{
		Name:  "configure",
		Usage: "Write the config's entries from a template and variables, with no call to GitLab",
		Description: `This is register for a pod's start. It replaces the config's entries with those of the
template, or with no template completes the config's own. It takes the flags and variables
of register's settings, and they win over the entries. But the entries of a config, or of a
template with several, keep their own name, url and token.

Example:

   gitlab-runner configure --template-config template.toml \
      --url https://gitlab.example.com --token-file /secrets/runner-token`,
		Flags: append([]cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "template-config", Usage: "a `FILE` with [[runners]] entries", TakesFile: true},
			&cli.StringFlag{Name: "token-file", Usage: "the `FILE` that holds the token; it wins over --token", TakesFile: true},
			&cli.StringFlag{Name: "default-namespace", Usage: "the jobs' `NAMESPACE` for entries that name none"},
		}, settingFlags()...),
		Action: configure,
	}
}

func configure(c *cli.Context) error {
	if c.Args().Present() {
		return usageError(c, errors.New("this command takes flags only"), true)
	}
	path, template := c.String("config"), c.String("template-config")
	drafts, globals, err := config.Drafts(cmp.Or(template, path))
	if err != nil {
		return err
	}
	if template != "" {
		for _, problem := range globals {
			logger(c).Warn(problem)
		}
	}
	if len(drafts) == 0 {
		drafts = append(drafts, config.NewDraft())
	}
	for i, draft := range drafts {
		if err := completeDraft(c, draft, template == "" || len(drafts) > 1); err != nil {
			return err
		}
		if err := moveTokenToFile(draft, path, i+1); err != nil {
			return fmt.Errorf("[[runners]] entry %d: %w", i+1, err)
		}
	}
	if err := config.RemoveAll(path); err != nil {
		return err
	}
	for _, draft := range drafts {
		if err := config.Append(path, draft); err != nil {
			return err
		}
	}
	return nil
}

// completeDraft applies the flags. With keepIdentity, they only fill in who the runner is.
func completeDraft(c *cli.Context, draft *config.Draft, keepIdentity bool) error {
	name, url, executor, token, tokenFile := draft.Text("name"), draft.Text("url"), draft.Text("executor"), draft.Text("token"), draft.Text("token_file")
	if strings.Trim(token, "${}") == "CI_SERVER_TOKEN" {
		token = "" // GitLab's chart sets it from the token's file.
	}
	draft.Unset("token", "token_file")
	if err := applySettings(c, draft); err != nil {
		return err
	}
	givenToken, givenFile := draft.Text("token"), c.String("token-file")
	if token+tokenFile == "" || !keepIdentity && givenToken+givenFile != "" {
		draft.Unset("id", "token_obtained_at", "token_expires_at") // They describe another token.
		if token, tokenFile = givenToken, givenFile; givenFile != "" {
			token = ""
		}
	}
	draft.SetText("token", token)
	draft.SetText("token_file", tokenFile)
	if keepIdentity {
		draft.SetText("name", cmp.Or(name, draft.Text("name")))
		draft.SetText("url", cmp.Or(url, draft.Text("url")))
		draft.SetText("executor", cmp.Or(executor, draft.Text("executor")))
	}
	if host, _ := os.Hostname(); draft.Text("name") == "" {
		draft.SetText("name", host)
	}
	if namespace := c.String("default-namespace"); namespace != "" {
		draft.DefaultNamespace(namespace)
	}
	return nil
}

// moveTokenToFile has `run` ask GitLab when the token expires, as it does for each token_file.
func moveTokenToFile(draft *config.Draft, configPath string, number int) error {
	cfg, _, err := draft.Config(configPath)
	if err != nil {
		return err
	}
	draft.Unset("token")
	switch runner := cfg.Runners[0]; {
	case runner.URL == "":
		return errors.New("GitLab's address is missing: give it as url, --url or $CI_SERVER_URL")
	case runner.Token == "":
		return errors.New("the token is missing: give the glrt-... token from the runner's page in GitLab. A registration token will not do, " +
			"as each start would make another runner, unable to take over the jobs of the last")
	case runner.TokenFile != "":
		return nil
	default:
		file, err := filepath.Abs(filepath.Join(filepath.Dir(configPath), fmt.Sprint("token-", number)))
		draft.SetText("token_file", file)
		return cmp.Or(err, os.WriteFile(file, []byte(runner.Token), 0o600))
	}
}
