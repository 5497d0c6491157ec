package commands

import (
	"fmt"
	"net/url"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:  "list",
		Usage: "Show the runners in the config",
		Description: `Examples:

   gitlab-runner list
   gitlab-runner list --config ./config.toml --show-tokens`,
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "show-tokens", Usage: "show whole tokens, and not only the start that GitLab shows too", DisableDefaultText: true},
		},
		Action: list,
	}
}

func list(c *cli.Context) error {
	s, err := selectRunners(c)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	for _, runner := range s.runners {
		token, address := runner.ShortToken(), runner.URL
		if c.Bool("show-tokens") {
			token = runner.Token
		}
		if u, err := url.Parse(address); err == nil {
			address = u.Redacted()
		}
		fmt.Fprintf(table, "%s\tExecutor=%s\tToken=%s\tURL=%s\n", runner.Name, runner.Executor, token, address)
	}
	return table.Flush()
}
