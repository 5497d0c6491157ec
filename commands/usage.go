package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
)

func usageCommand() *cli.Command {
	return &cli.Command{
		Name:  "usage",
		Usage: "Show what jobs request and what they use, largest waste first",
		Description: `Reads the history that runners keep in the cluster. Needs no running runner and no GitLab.

Examples:

   gitlab-runner usage
   gitlab-runner usage --json | jq '.[] | select(.memory_kills > 0)'`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(),
			&cli.BoolFlag{Name: "json", Usage: "print an array of objects, not a table", DisableDefaultText: true},
		},
		Action: showUsage,
	}
}

func showUsage(c *cli.Context) error {
	s, err := selectRunners(c)
	if err != nil {
		return err
	}
	rows := []sizing.Row{}
	var failures []error
	var read [][4]string
	for _, runner := range s.runners {
		k := &runner.Kubernetes
		// Entries with one GitLab and one namespace share their history.
		place := [...]string{runner.WebURL(), k.Host, k.Context, k.EffectiveNamespace()}
		if runner.Executor != "kubernetes" || slices.Contains(read, place) {
			continue
		}
		read = append(read, place)
		usage, err := kubernetes.ReadUsage(c.Context, k)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", describeRunner(runner), err))
		}
		if usage.Unreadable != nil {
			logger(c).Warnf("A part of the jobs' history is left out: %v", usage.Unreadable)
		}
		bounds := sizing.BoundsOf(k)
		for key, record := range usage.Records {
			if key.Server == runner.WebURL() {
				rows = append(rows, sizing.RowOf(key, record, bounds))
			}
		}
	}
	if len(failures) > 0 && len(rows) == 0 {
		return errors.Join(failures...)
	}
	sizing.Sort(rows)
	if c.Bool("json") {
		encoder := json.NewEncoder(c.App.Writer)
		encoder.SetIndent("", "  ")
		return errors.Join(append(failures, encoder.Encode(rows))...)
	}
	return errors.Join(append(failures, writeUsageTable(c.App.Writer, rows))...)
}

func writeUsageTable(out io.Writer, rows []sizing.Row) error {
	if len(rows) == 0 {
		_, err := fmt.Fprintln(out, "No job has been measured yet. A runner stores a job's figures within a minute of its end.")
		return err
	}
	memory := func(bytes int64) string { return orDash(bytes, sizing.Memory(sizing.RoundUp(bytes))) }
	cpu := func(milli int64) string { return orDash(milli, sizing.CPU(milli)) }
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "PROJECT\tID\tJOB\tRUNS\tTIME\tMEMORY REQUEST\tPEAK\tKILLS\tSUGGESTED\tCPU REQUEST\tUSE\tSUGGESTED")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\n", printable(r.Project), r.ProjectID, printable(r.Job), r.Runs, time.Duration(r.Seconds+0.5)*time.Second,
			memory(r.MemoryRequest), memory(r.MemoryPeak), r.MemoryKills, memory(r.MemorySuggested), cpu(r.CPURequest), cpu(r.CPUUse), cpu(r.CPUSuggested))
	}
	const gibibyteHour, coreHour = 1 << 30 * 3600, 1000 * 3600
	ofMemory, ofCPU := sizing.Savings(rows)
	fmt.Fprintln(table)
	if ofMemory.Added+ofCPU.Added > 0 {
		fmt.Fprintf(table, "Jobs that request too little would get %.2f GiB-hours and %.2f core-hours more.\n", ofMemory.Added/gibibyteHour, ofCPU.Added/coreHour)
	}
	fmt.Fprintf(table, "In total, sizing would free %.2f GiB-hours of memory (%.0f%% of the requests) and %.2f core-hours (%.0f%%).\n",
		ofMemory.Freed/gibibyteHour, 100*ofMemory.Freed/max(ofMemory.Requested, 1), ofCPU.Freed/coreHour, 100*ofCPU.Freed/max(ofCPU.Requested, 1))
	return table.Flush()
}

func orDash(amount int64, spelt fmt.Stringer) string {
	if amount == 0 {
		return "-"
	}
	return spelt.String()
}
