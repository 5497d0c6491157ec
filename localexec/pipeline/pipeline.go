// Package pipeline reads a .gitlab-ci.yml as GitLab does, and makes of it the
// jobs that one event would start.
package pipeline

import (
	"cmp"
	"context"
	"io"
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
	Open(name string) (io.ReadCloser, error)
	// Files lists, in order, those that a push would carry.
	Files() ([]string, error)
	// Changed lists, in order, the files that differ from a ref or, with none, that the event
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
	// PassOver lets the pipeline go without the included files that the Server cannot give.
	PassOver bool
	// Private names the variables that may reach only the addresses for which Named is true.
	Private []string
	Named   func(address string) bool
}

// Pipeline is the jobs that an event starts.
type Pipeline struct {
	// Jobs are in the order of the file.
	Jobs   []*Job
	Stages []string
	// Notes name what was passed over, each thing once.
	Notes []string
	// LeftOut holds the jobs that the file has, and this pipeline has not.
	LeftOut []*Job
	// PassedOver names the included files that could not be had.
	PassedOver []string

	source Source
	event  Event
	parent *Pipeline
	merged *tree.Node
	byName index
}

// Load reads the configuration. Its error gives the file, the line and the keyword.
func Load(ctx context.Context, source Source, event Event) (*Pipeline, error) {
	p := &Pipeline{source: source, event: event}
	return p.load(ctx, func(report *tree.Report, sources compose.Sources) compose.Result {
		return compose.Compose(ctx, report, sources, source.Name, source.File, event.Inputs)
	})
}

func (p *Pipeline) load(ctx context.Context, composer func(*tree.Report, compose.Sources) compose.Result) (*Pipeline, error) {
	report := &tree.Report{}
	server := &compose.Guard{Server: p.source.Server, Address: p.event.ServerURL, Private: p.source.Private, Named: p.source.Named}
	r := reader{
		Pipeline: p, files: newFiles(ctx, p.source.Repository, server), digests: map[string]string{},
		predefined: p.event.variables(p.source.Name), given: p.event.given(""),
	}
	result := composer(report, compose.Sources{
		Open: p.source.Repository.Open, Server: server, Files: r.files,
		Variables: slices.Concat(r.predefined, r.given), PassOver: p.source.PassOver,
	})
	r.root, p.merged, p.PassedOver = result.Root, result.Root.Node, result.PassedOver
	if len(server.Private) > 0 {
		server.DependsOn = server.Private[0] // A job's rules can ask the server too, and any variable may reach them.
	}
	r.read()
	if err := report.Err(); err != nil {
		return nil, err
	}
	p.Notes = report.Notes()
	return p, nil
}

// WriteYAML writes the configuration with its includes, extends and references resolved.
func (p *Pipeline) WriteYAML(w io.Writer) error { return p.merged.WriteYAML(w) }

func newFiles(ctx context.Context, repository Repository, server Server) *rules.Files {
	listed := map[rules.Project][]string{}
	return &rules.Files{Changed: repository.Changed, List: func(project rules.Project) (files []string, err error) {
		if files, ok := listed[project]; ok {
			return files, nil
		}
		if project.Path == "" {
			files, err = repository.Files()
		} else {
			files, err = server.Files(ctx, project.Path, project.Ref)
			slices.Sort(files)
		}
		if err == nil {
			listed[project] = files
		}
		return files, err
	}}
}

// reader turns the composed document into a Pipeline.
type reader struct {
	*Pipeline
	files *rules.Files
	root  tree.Value

	defaults                   []tree.Pair
	predefined, globals, given job.Variables
	// digests remembers cache keys that were computed from files.
	digests map[string]string
	// entries counts the values that were read for jobs, each time that they were.
	entries int
}

func (r *reader) read() {
	r.Stages = readStages(r.root.Get("stages"))
	r.defaults = r.readDefaults()
	r.globals = variables.Read(r.root.Get("variables"), "value", "expand", "description", "options")
	whyNone := r.readWorkflow(r.global("workflow"))

	// Jobs are read even if none will run, as their mistakes count all the same.
	var all []*Job
	for name, definition := range r.root.Entries() {
		if strings.HasPrefix(name, ".") || isGlobal(name, definition) {
			continue
		}
		if len(r.PassedOver) > 0 && definition.Kind == tree.Map && !isJob(definition) {
			definition.Notef("%s is left out: its script may be in a file that was passed over", name)
			continue
		}
		if all = append(all, r.readJobs(name, definition)...); len(all) > maxJobs {
			definition.Failf("the pipeline has more than %d jobs: make its matrices smaller", maxJobs)
		}
	}
	if len(all) == 0 {
		r.root.Failf("there is no job: add one whose name does not start with a dot, with a script")
	}
	if whyNone == "" && onlyInOuterStages(all) {
		whyNone = "GitLab starts no pipeline whose jobs are all in .pre and .post"
		r.root.Notef("%s", whyNone)
	}
	for _, j := range all {
		if j.WhyLeftOut = cmp.Or(whyNone, j.WhyLeftOut); j.included() {
			r.Jobs = append(r.Jobs, j)
		} else {
			r.LeftOut = append(r.LeftOut, j)
		}
	}
	r.byName = newIndex(r.Jobs)
	r.link(all)
	r.checkVariables()
}

// checkVariables finds the mistakes that GitLab would find when it makes the pipeline.
func (r *reader) checkVariables() {
	added := 0
	for _, j := range r.Jobs {
		if r.root.Failed() {
			return
		}
		written := slices.Concat(j.own, j.given)
		expanded, err := variables.Expand(written)
		for i, v := range expanded {
			added += len(v.Value) - len(written[i].Value)
		}
		if err != nil {
			j.definition.Get("variables").Failf("%w", err)
		} else if added > maxExpansion {
			j.definition.Failf("expansion adds more than %d MiB to the variables of all jobs: nest fewer of them", maxExpansion>>20)
		}
	}
}

func readStages(v tree.Value) []string {
	names := []string{"build", "test", "deploy"}
	if v.IsSet() {
		v.Sequence()
		names = v.Strings()
	}
	if len(names) > maxStages {
		v.Failf("there are more than %d stages: merge some, and order their jobs with needs", maxStages)
		return nil
	}
	stages := []string{".pre"}
	for _, name := range names {
		if len(name) > maxNameLength {
			v.Failf("the name %.40q... has more than %d characters: shorten it", name, maxNameLength)
		}
		if !slices.Contains(stages, name) && name != ".post" {
			stages = append(stages, name)
		}
	}
	return append(stages, ".post")
}

func onlyInOuterStages(all []*Job) bool {
	inner := func(j *Job) bool { return j.included() && j.Stage != ".pre" && j.Stage != ".post" }
	return slices.ContainsFunc(all, (*Job).included) && !slices.ContainsFunc(all, inner)
}

// readWorkflow says why the event starts no pipeline, if it starts none.
func (r *reader) readWorkflow(workflow tree.Value) (whyNone string) {
	workflow.Allow("rules", "name", "auto_cancel")
	noteIgnored(workflow, "auto_cancel")
	checkAutoCancel(workflow.Get("auto_cancel"))
	list := workflow.Get("rules")
	candidates := rules.Read(list, "when", "variables", "auto_cancel", "start_in", "allow_failure", "needs")
	for _, rule := range candidates {
		rule.Get("when").OneOf("always", "never")
		variables.Read(rule.Get("variables"))
		noteIgnored(rule.Value, "auto_cancel")
		checkAutoCancel(rule.Get("auto_cancel"))
	}
	facts := rules.Facts{Variables: slices.Concat(r.predefined, r.globals, r.given), Files: r.files}
	if rule, ok := rules.First(candidates, facts); ok {
		r.globals = variables.Override(r.globals, variables.Read(rule.Get("variables")))
	} else if list.IsSet() {
		list.Notef("workflow:rules start no pipeline for this event")
		return "by the workflow, " + rules.Explain(list, candidates, facts)
	}
	if name := workflow.Get("name").Str(); name != "" {
		r.predefined = append(r.predefined, job.Variable{Key: "CI_PIPELINE_NAME", Value: strings.TrimSpace(name), Public: true})
	}
	return ""
}
