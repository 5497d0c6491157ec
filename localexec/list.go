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
	Needs   []string `json:"needs,omitzero"`
	Skipped string   `json:"skipped,omitempty"`
}

func newListed(j *pipeline.Job) listed {
	entry := listed{Name: j.Name, Stage: j.Stage, When: j.When, AllowFailure: j.AllowFailure, Skipped: j.Unsupported}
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

// ListJSON writes the jobs as an array, in the order of the file.
func (p *Project) ListJSON(w io.Writer) error {
	list := make([]listed, len(p.selection.Jobs))
	for i, j := range p.selection.Jobs {
		list[i] = newListed(j)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(list)
}

// List writes the jobs as a table, by stage.
func (p *Project) List(w io.Writer) error {
	if len(p.selection.Jobs) == 0 {
		return p.sayEmpty(w)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STAGE\tJOB\tWHEN\tNOTES")
	for _, j := range p.byStage() {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", j.Stage, j.Name, j.When, newListed(j).notes())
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
	if l.Skipped != "" {
		notes = append(notes, "skipped for "+l.Skipped)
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

func (p *Project) byStage() []*pipeline.Job {
	return slices.SortedStableFunc(slices.Values(p.selection.Jobs), func(a, b *pipeline.Job) int {
		return slices.Index(p.pipeline.Stages, a.Stage) - slices.Index(p.pipeline.Stages, b.Stage)
	})
}

func (p *Project) sayEmpty(w io.Writer) error {
	_, err := fmt.Fprintf(w, "No job runs for %s. Try --branch, --tag, --source or --var.\n", p.describeEvent())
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
