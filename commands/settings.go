package commands

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
)

// settingFlags has a flag for each key of a [[runners]] entry.
func settingFlags() []cli.Flag {
	var flags []cli.Flag
	for _, setting := range config.Settings() {
		name, aliases := setting.Flags[0], setting.Flags[1:]
		var flag describedFlag = &cli.StringFlag{Name: name, Aliases: aliases}
		if setting.Switch {
			flag = &cli.BoolFlag{Name: name, Aliases: aliases}
		} else if setting.Repeats {
			flag = &cli.StringSliceFlag{Name: name, Aliases: aliases, KeepSpace: true}
		}
		flags = append(flags, settingFlag{flag, setting})
	}
	return flags
}

type describedFlag interface {
	cli.DocGenerationFlag
	IsVisible() bool
}

// settingFlag keeps the help short: it leaves out the spellings with underscores.
type settingFlag struct {
	describedFlag
	setting config.Setting
}

func (f settingFlag) String() string {
	names := "--" + f.setting.Flags[0]
	if last := f.setting.Flags[len(f.setting.Flags)-1]; len(last) == 1 {
		names += ", -" + last
	}
	if f.setting.Repeats {
		names += " value..."
	} else if !f.setting.Switch {
		names += " value"
	}
	return fmt.Sprintf("%s\t%s [$%s]", names, f.setting.Doc, f.setting.Env)
}

// applySettings puts the setting flags and their variables over what the draft holds.
func applySettings(c *cli.Context, draft *config.Draft) error {
	for _, setting := range config.Settings() {
		name := setting.Flags[0]
		source, values := "--"+name, []string{c.String(name)}
		switch {
		case !c.IsSet(name):
			source, values = "$"+setting.Env, []string{os.Getenv(setting.Env)}
		case setting.Switch:
			values = []string{strconv.FormatBool(c.Bool(name))}
		case setting.Repeats:
			values = c.StringSlice(name)
		}
		// Charts pass what their user left out as empty.
		if cmp.Or(values...) == "" {
			continue
		}
		if err := draft.Set(setting, values...); err != nil {
			return usageError(c, fmt.Errorf("%s %w", source, err), true)
		}
	}
	if draft.Text("executor") == "" {
		draft.SetText("executor", "kubernetes")
	}
	return nil
}

// singleRunnerConfig returns a config with one runner: the file's of that name,
// if one is given, under the setting flags.
func singleRunnerConfig(c *cli.Context, configPath, runnerName string) (*config.Config, []config.Problem, error) {
	draft, placed := config.NewDraft(), []config.Problem(nil)
	if runnerName != "" {
		var err error
		if draft, placed, err = config.DraftFromConfig(configPath, runnerName); err != nil {
			return nil, nil, err
		}
	}
	if err := applySettings(c, draft); err != nil {
		return nil, nil, err
	}
	cfg, unplaced, err := draft.Config(configPath)
	return cfg, mergeProblems(placed, unplaced), err
}

// mergeProblems adds a draft's problems to those of the file that it came from, each once.
func mergeProblems(placed, unplaced []config.Problem) []config.Problem {
	known := map[string]bool{}
	for _, problem := range placed {
		known[problem.Message] = true
	}
	for _, problem := range unplaced {
		if !known[problem.Message] {
			placed = append(placed, problem)
		}
	}
	return placed
}
