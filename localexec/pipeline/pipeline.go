// Package pipeline reads a .gitlab-ci.yml as GitLab does, and makes of it the
// jobs that one event would start.
package pipeline

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/compose"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// Repository is the project's working tree. Paths start at its root, and have slashes.
type Repository interface {
	fs.FS
	// Files lists those that a push would carry.
	Files() ([]string, error)
	// Changed lists the files that differ from a ref or, with none, that the event
	// changes. When there is nothing to compare with, known is false.
	Changed(compareTo string) (paths []string, known bool, err error)
}

// Server holds the included files that are not in the Repository.
type Server = compose.Server

// Source is a pipeline's main file, and where the rest is.
type Source struct {
	Name       string
	File       io.Reader
	Repository Repository
	Server     Server
}

// Pipeline is the jobs that an event starts.
type Pipeline struct {
	// Jobs are in the order of the file.
	Jobs   []*Job
	Stages []string
	// Notes name what was passed over, each thing once.
	Notes []string

	// omitted names the jobs that the file has, and this pipeline has not.
	omitted []string
}

// Load reads the configuration. Its error gives the file, the line and the keyword.
func Load(ctx context.Context, source Source, event Event) (*Pipeline, error) {
	report := &tree.Report{}
	r := reader{event: event, repository: source.Repository, predefined: event.variables(source.Name), digests: map[string]string{}}
	r.files = newFiles(ctx, source)
	r.root = compose.Compose(ctx, report, compose.Sources{
		Tree:      source.Repository,
		Server:    source.Server,
		Files:     r.files,
		Variables: slices.Concat(r.predefined, event.Variables),
	}, source.Name, source.File, event.Inputs)

	p := r.pipeline()
	if err := report.Err(); err != nil {
		return nil, err
	}
	p.Notes = report.Notes()
	return p, nil
}

func newFiles(ctx context.Context, source Source) *rules.Files {
	listed := map[rules.Project][]string{}
	return &rules.Files{Changed: source.Repository.Changed, List: func(project rules.Project) (files []string, err error) {
		if files, ok := listed[project]; ok {
			return files, nil
		}
		if project.Path == "" {
			files, err = source.Repository.Files()
		} else {
			files, err = source.Server.Files(ctx, project.Path, project.Ref)
		}
		listed[project] = files
		return files, err
	}}
}

// reader turns the composed document into a Pipeline.
type reader struct {
	event      Event
	repository Repository
	files      *rules.Files
	root       tree.Value

	stages     []string
	defaults   []tree.Pair
	predefined job.Variables
	globals    job.Variables
	// digests remembers cache keys that were computed from files.
	digests map[string]string
	// entries counts the values that were read for jobs, each time that they were.
	entries int
}

func (r *reader) pipeline() *Pipeline {
	r.stages = readStages(r.root.Get("stages"))
	r.defaults = r.readDefaults()
	r.globals = variables.Read(r.root.Get("variables"))
	starts := r.readWorkflow(r.global("workflow"))

	// Jobs are read even if none will run, as their mistakes count all the same.
	var all []*Job
	for name, definition := range r.root.Entries() {
		if strings.HasPrefix(name, ".") || isGlobal(name, definition) {
			continue
		}
		if all = append(all, r.readJobs(name, definition)...); len(all) > maxJobs {
			definition.Failf("the pipeline has more than %d jobs: make its matrices smaller", maxJobs)
		}
	}
	if len(all) == 0 {
		r.root.Failf("there is no job: add one whose name does not start with a dot, with a script")
	}
	if starts && onlyInOuterStages(all) {
		r.root.Notef("GitLab starts no pipeline whose jobs are all in .pre and .post")
		starts = false
	}
	p := &Pipeline{Stages: r.stages}
	for _, j := range all {
		if j.included = j.included && starts; j.included {
			p.Jobs = append(p.Jobs, j)
		} else {
			p.omitted = append(p.omitted, j.Name, j.group)
		}
	}
	link(all)
	for _, j := range p.Jobs {
		j.check()
	}
	return p
}

func readStages(v tree.Value) []string {
	names := []string{"build", "test", "deploy"}
	if v.IsSet() {
		names = v.Strings()
	}
	if len(names) > maxStages {
		v.Failf("there are more than %d stages: merge some, and order their jobs with needs", maxStages)
		return nil
	}
	stages := []string{".pre"}
	for _, name := range names {
		if !slices.Contains(stages, name) && name != ".post" {
			stages = append(stages, name)
		}
	}
	return append(stages, ".post")
}

func onlyInOuterStages(all []*Job) bool {
	included := func(j *Job) bool { return j.included }
	inner := func(j *Job) bool { return j.included && j.Stage != ".pre" && j.Stage != ".post" }
	return slices.ContainsFunc(all, included) && !slices.ContainsFunc(all, inner)
}

// readWorkflow reports whether the event starts a pipeline.
func (r *reader) readWorkflow(workflow tree.Value) bool {
	workflow.Allow("rules", "name", "auto_cancel")
	noteIgnored(workflow, "name", "auto_cancel")
	list := workflow.Get("rules")
	if !list.IsSet() {
		return true
	}
	candidates := rules.Read(list, "when", "variables", "auto_cancel", "start_in", "allow_failure", "needs")
	for _, rule := range candidates {
		rule.Get("when").OneOf("always", "never", "on_success")
		noteIgnored(rule.Value, "auto_cancel")
	}
	rule, ok := rules.First(candidates, rules.Facts{Variables: slices.Concat(r.predefined, r.globals, r.event.Variables), Files: r.files})
	if !ok {
		list.Notef("workflow:rules start no pipeline for this event")
		return false
	}
	r.globals = variables.Override(r.globals, variables.Read(rule.Get("variables")))
	return true
}
