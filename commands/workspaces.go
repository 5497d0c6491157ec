package commands

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/executors/kubernetes"
)

func workspacesCommand() *cli.Command {
	return &cli.Command{
		Name:  "workspaces",
		Usage: "List the workspaces in the cluster, or remove some",
		Description: `Covers all runners' workspaces in the config's namespaces. Needs no running runner and no GitLab.
A workspace that a job is using is never removed.

Examples:

   gitlab-runner workspaces
   gitlab-runner workspaces --remove group/app
   gitlab-runner workspaces --remove-all`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(),
			&cli.BoolFlag{Name: "json", Usage: "print an array of objects, not a table", DisableDefaultText: true},
			&cli.StringSliceFlag{Name: "remove", Usage: "remove the workspace of this `NAME`, or those of the project with this path"},
			&cli.BoolFlag{Name: "remove-all", Usage: "remove them all", DisableDefaultText: true},
		},
		Action: manageWorkspaces,
	}
}

func manageWorkspaces(c *cli.Context) error {
	names, all := c.StringSlice("remove"), c.Bool("remove-all")
	if removes := len(names) > 0; removes && all || (removes || all) && c.Bool("json") {
		return usageError(c, errors.New("give only one of --json, --remove and --remove-all"), true)
	}
	found, unlisted := findWorkspaces(c)
	switch {
	case unlisted != nil && len(found) == 0:
		return unlisted
	case all || len(names) > 0:
		return errors.Join(unlisted, removeWorkspaces(c, found, names))
	case c.Bool("json"):
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		return errors.Join(unlisted, encoder.Encode(found))
	}
	return errors.Join(unlisted, writeWorkspaceTable(c.App.Writer, found, time.Now()))
}

func findWorkspaces(c *cli.Context) ([]kubernetes.Workspace, error) {
	s, err := selectRunners(c)
	if err != nil {
		return nil, err
	}
	found := []kubernetes.Workspace{}
	var failures []error
	var read [][3]string
	for _, runner := range s.runners {
		k := &runner.Kubernetes
		place := [...]string{k.Host, k.Context, k.EffectiveNamespace()}
		if runner.Executor != "kubernetes" || slices.Contains(read, place) {
			continue
		}
		read = append(read, place)
		listed, err := kubernetes.Workspaces(c.Context, k)
		if found = append(found, listed...); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", describeRunner(runner), err))
		}
	}
	slices.SortStableFunc(found, func(a, b kubernetes.Workspace) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Level, b.Level))
	})
	return found, errors.Join(failures...)
}

// removeWorkspaces removes them all if there are no names.
func removeWorkspaces(c *cli.Context, found []kubernetes.Workspace, names []string) error {
	goesBy := func(w kubernetes.Workspace, name string) bool {
		return name != "" && (w.Name == name || strings.EqualFold(w.Project, name))
	}
	for _, name := range names {
		if !slices.ContainsFunc(found, func(w kubernetes.Workspace) bool { return goesBy(w, name) }) {
			return fmt.Errorf("no workspace has the name or the project %q, so nothing is removed: 'gitlab-runner workspaces' lists them", name)
		}
	}
	var failures []error
	for _, w := range found {
		if len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return goesBy(w, name) }) {
			continue
		}
		if err := w.Remove(c.Context); err != nil {
			failures = append(failures, fmt.Errorf("%s is not removed: %w", w.Name, err))
		} else {
			fmt.Fprintf(c.App.Writer, "Removed %s of %s\n", w.Name, printable(w.Project))
		}
	}
	return errors.Join(failures...)
}

func writeWorkspaceTable(out io.Writer, found []kubernetes.Workspace, now time.Time) error {
	if len(found) == 0 {
		_, err := fmt.Fprintln(out, "There are no workspaces.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tPROJECT\tLEVEL\tSIZE\tSTATE\tIDLE\tPOD")
	for _, w := range found {
		idle := "-"
		if w.State == kubernetes.WorkspaceFree {
			idle = max(now.Sub(w.Used), 0).Round(time.Second).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", w.Name, printable(cmp.Or(w.Project, "-")), printable(cmp.Or(w.Level, "-")), w.Size, w.State, idle, printable(cmp.Or(w.Pod, "-")))
	}
	return table.Flush()
}
