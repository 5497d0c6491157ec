package commands

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/manager"
)

func jobsCommand() *cli.Command {
	return &cli.Command{
		Name:  "jobs",
		Usage: "List the running jobs, as the cluster shows them",
		Description: `Needs no running runner and no GitLab.

Examples:

   gitlab-runner jobs
   gitlab-runner jobs --json | jq -r '.[].pod'`,
		Flags: []cli.Flag{
			configFlag(), nameFlag(), previousNamespacesFlag(),
			&cli.BoolFlag{Name: "json", Usage: "print an array of objects, not a table", DisableDefaultText: true},
		},
		Action: listJobs,
	}
}

func listJobs(c *cli.Context) error {
	s, err := selectRunners(c)
	if err != nil {
		return err
	}
	var jobs []kubernetes.Job
	var failures []error
	for _, runner := range s.runners {
		if runner.CheckExecutor() != nil {
			continue
		}
		for _, variant := range manager.WithPrevious(runner, previousNamespaces(c)) {
			found, err := kubernetes.Jobs(c.Context, &variant.Kubernetes)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", describeRunner(runner), err))
			}
			jobs = addJobs(jobs, found)
		}
	}
	write := writeJobTable
	if c.Bool("json") {
		write = writeJobJSON
	}
	return errors.Join(append(failures, write(c.App.Writer, jobs, time.Now()))...)
}

// addJobs lists a job once, though entries may share a namespace.
func addJobs(jobs, found []kubernetes.Job) []kubernetes.Job {
	for _, job := range found {
		if !slices.ContainsFunc(jobs, func(j kubernetes.Job) bool { return j.ID == job.ID && j.Pod == job.Pod }) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func writeJobTable(out io.Writer, jobs []kubernetes.Job, now time.Time) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "JOB\tNAME\tPROJECT\tSTAGE\tPOD\tNODE\tAGE\tLEFT")
	for _, job := range jobs {
		age, left := jobTimes(job, now)
		cells := []string{strconv.FormatInt(job.ID, 10), job.Name, job.Project, job.Stage, job.Pod, job.Node, age.String(), left.String()}
		for i, cell := range cells {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func writeJobJSON(out io.Writer, jobs []kubernetes.Job, now time.Time) error {
	type row struct {
		kubernetes.Job
		AgeSeconds  int64 `json:"age_seconds"`
		LeftSeconds int64 `json:"left_seconds"`
	}
	rows := make([]row, len(jobs))
	for i, job := range jobs {
		age, left := jobTimes(job, now)
		rows[i] = row{job, int64(age.Seconds()), int64(left.Seconds())}
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(rows)
}

func jobTimes(job kubernetes.Job, now time.Time) (age, left time.Duration) {
	return now.Sub(job.Taken).Round(time.Second), max(job.Deadline.Sub(now), 0).Round(time.Second)
}

// printable keeps a user's text from steering the terminal, or breaking a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
