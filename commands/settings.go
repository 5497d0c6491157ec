package commands

import (
	"cmp"
	"flag"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
)

// settingFlags has a flag for each key of a [[runners]] entry.
func settingFlags() []cli.Flag {
	var flags []cli.Flag
	for _, setting := range config.Settings() {
		flags = append(flags, &settingFlag{Setting: setting})
	}
	return flags
}

// settingFlag is both a cli.Flag and its flag.Value. It only gathers text,
// which the config reads by the key's type.
type settingFlag struct {
	config.Setting
	values []string
}

func (f *settingFlag) Apply(set *flag.FlagSet) error {
	for _, name := range f.Flags {
		set.Var(f, name, f.Doc)
	}
	return nil
}

func (f *settingFlag) Set(value string) error {
	f.values = append(f.values, value)
	return nil
}

func (f *settingFlag) Names() []string  { return f.Flags[:1] }
func (f *settingFlag) IsSet() bool      { return f.values != nil }
func (f *settingFlag) IsVisible() bool  { return true }
func (f *settingFlag) IsBoolFlag() bool { return f.Switch }

// String is the flag's help, which leaves out the spellings with underscores.
func (f *settingFlag) String() string {
	usage := "--" + f.Flags[0]
	if last := f.Flags[len(f.Flags)-1]; len(last) == 1 {
		usage += ", -" + last
	}
	if f.Repeats {
		usage += " value..."
	} else if !f.Switch {
		usage += " value"
	}
	return fmt.Sprintf("%s [$%s]\n%s", usage, f.Env, f.Doc)
}

// applySettings puts the setting flags and their variables over what the draft holds.
func applySettings(c *cli.Context, draft *config.Draft) error {
	for _, known := range c.Command.Flags {
		f, ok := known.(*settingFlag)
		if !ok {
			continue
		}
		source, values := "--"+f.Flags[0], f.values
		if !f.IsSet() {
			source, values = "$"+f.Env, []string{os.Getenv(f.Env)}
		}
		// Charts pass what their user left out as empty.
		if cmp.Or(values...) == "" {
			continue
		}
		if err := draft.Set(f.Setting, values...); err != nil {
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
