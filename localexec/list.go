package localexec

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// listed is a job in the output of --list --json.
type listed struct {
	Name         string        `json:"name"`
	Stage        string        `json:"stage"`
	When         pipeline.When `json:"when"`
	AllowFailure bool          `json:"allow_failure"`
	// Needs is nil for a job that waits by stage.
	Needs       []string `json:"needs,omitzero"`
	Skipped     string   `json:"skipped,omitempty"`
	Environment string   `json:"environment,omitempty"`
	// LeftOut is why the job is not in the pipeline.
	LeftOut string `json:"left_out,omitempty"`
}

func newListed(j *pipeline.Job) listed {
	entry := listed{Name: j.Name, Stage: j.Stage, When: j.When, AllowFailure: j.AllowFailure, Skipped: j.Unsupported, Environment: j.Environment}
	if j.WhyLeftOut != "" {
		return listed{Name: j.Name, Stage: j.Stage, When: "never", LeftOut: j.WhyLeftOut}
	}
	if j.HasNeeds {
		entry.Needs = names(j.After)
	}
	return entry
}

func names(jobs []*pipeline.Job) []string {
	list := make([]string, len(jobs))
	for i, j := range jobs {
		list[i] = j.Name
	}
	return list
}

// listedJobs gives, with all, the jobs that are not in the pipeline too.
func (p *Project) listedJobs(all bool) []*pipeline.Job {
	jobs := slices.DeleteFunc(slices.Clone(p.selection.Jobs), func(j *pipeline.Job) bool { return p.selection.Skipped[j] })
	if all {
		jobs = append(jobs, p.pipeline.LeftOut...)
	}
	return jobs
}

// Preview writes the pipeline's files as one.
func (p *Project) Preview(w io.Writer) error { return p.pipeline.WriteYAML(w) }

// ListJSON writes the jobs as an array, in the order of the file. With all, those that are left out follow.
func (p *Project) ListJSON(w io.Writer, all bool) error {
	jobs := p.listedJobs(all)
	list := make([]listed, len(jobs))
	for i, j := range jobs {
		list[i] = newListed(j)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(list)
}

// List writes the jobs as a table, by stage.
func (p *Project) List(w io.Writer, all bool) error {
	jobs := p.listedJobs(all)
	if len(jobs) == 0 {
		return p.sayEmpty(w)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STAGE\tJOB\tWHEN\tNOTES")
	for _, j := range byStage(p.pipeline, jobs) {
		entry := newListed(j)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", entry.Stage, entry.Name, entry.When, entry.notes())
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimSpace(line)); err != nil {
			return err
		}
	}
	return nil
}

func (l listed) notes() string {
	var notes []string
	if l.LeftOut != "" {
		notes = append(notes, "left out: "+l.LeftOut)
	}
	if l.Skipped != "" {
		notes = append(notes, "cannot run for "+l.Skipped)
	}
	if l.Environment != "" {
		notes = append(notes, "runs only when named, for its environment "+l.Environment)
	}
	if l.AllowFailure {
		notes = append(notes, "may fail")
	}
	if len(l.Needs) > 0 {
		notes = append(notes, "needs "+strings.Join(l.Needs, ", "))
	} else if l.Needs != nil {
		notes = append(notes, "starts at once")
	}
	return strings.Join(notes, "; ")
}

func byStage(p *pipeline.Pipeline, jobs []*pipeline.Job) []*pipeline.Job {
	order := map[string]int{}
	for i, stage := range p.Stages {
		order[stage] = i
	}
	return slices.SortedStableFunc(slices.Values(jobs), func(a, b *pipeline.Job) int { return order[a.Stage] - order[b.Stage] })
}

func (p *Project) sayEmpty(w io.Writer) error {
	_, err := fmt.Fprintf(w, "No job runs for %s. See why with --list --all, and try --branch, --tag, --source or --var.\n", p.describeEvent())
	return err
}

// describeEvent names the event, as in "a push of the branch main".
func (p *Project) describeEvent() string {
	ref := "the branch " + p.event.Branch
	if p.event.Tag != "" {
		ref = "the tag " + p.event.Tag
	}
	switch p.event.Source {
	case "push":
		return "a push of " + ref
	case pipeline.MergeRequest:
		return "a merge request from " + ref + " to " + p.event.DefaultBranch
	}
	return "the source " + p.event.Source + " on " + ref
}
