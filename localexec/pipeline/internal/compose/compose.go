// Package compose makes one document of a pipeline's files. As in GitLab, inputs
// are filled in first, then includes merged, then extends, then !reference.
package compose

import (
	"context"
	"io"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const maxIncludes = 150

// Server holds the files that are not in the working tree. An empty ref is the default branch.
type Server interface {
	Remote(ctx context.Context, url string) ([]byte, error)
	// Template returns an error that wraps errors.ErrUnsupported if the server has no way to give it.
	Template(ctx context.Context, name string) ([]byte, error)
	// File returns an error that wraps fs.ErrNotExist if there is no such file.
	File(ctx context.Context, project, ref, path string) ([]byte, error)
	Files(ctx context.Context, project, ref string) ([]string, error)
	Commit(ctx context.Context, project, ref string) (sha string, err error)
	Releases(ctx context.Context, project string) (tags []string, err error)
}

// Sources is where the files come from.
type Sources struct {
	// Open opens a file of the working tree.
	Open   func(name string) (io.ReadCloser, error)
	Server *Guard
	Files  *rules.Files
	// Variables are those that includes may use.
	Variables job.Variables
	// PassOver lets the pipeline go without the files that the Server cannot give.
	PassOver bool

	// Artifact and TriggerVariables are for the entries of a trigger's include.
	Artifact         func(job, path string) (io.ReadCloser, error)
	TriggerVariables job.Variables
}

// Result is the one document.
type Result struct {
	Root tree.Value
	// PassedOver names the included files that it lacks.
	PassedOver []string
}

// Compose reads the main file, and all that it includes. The inputs are for its header.
func Compose(ctx context.Context, report *tree.Report, sources Sources, name string, content io.Reader, inputs map[string]string) Result {
	c := composer{Sources: sources, report: report}
	data, err := readLimited(content)
	if err != nil {
		report.Failf(tree.Position{File: name}, "%w", err)
	}
	main := file{name: name, data: data, typedInputs: inputs}
	return c.finish(c.load(ctx, main, tree.Root(report, &tree.Node{At: tree.Position{File: name}})))
}

// Child reads the files that a trigger includes.
func Child(ctx context.Context, report *tree.Report, sources Sources, include tree.Value) Result {
	c := composer{Sources: sources, report: report}
	return c.finish(c.over(ctx, tree.NewMap(include.Place(), nil), include.In(report), file{isTrigger: true}))
}

func (c *composer) finish(root *tree.Node) Result {
	if !c.report.Failed() {
		root = resolveExtends(c.report, root, len(c.passedOver) > 0)
		tree.CheckSize(c.report, root)
	}
	if !c.report.Failed() {
		root = resolveReferences(c.report, root)
		tree.CheckSize(c.report, root)
	}
	if c.report.Failed() {
		root = tree.NewMap(root.At, nil)
	}
	return Result{tree.Root(c.report, root), c.passedOver}
}

// readLimited reads no more than the parser needs to refuse a file that is too large.
func readLimited(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, tree.MaxFileSize+1))
}

// file is one YAML file, fetched.
type file struct {
	name string
	data []byte
	// project is where the file's own local includes are.
	project   rules.Project
	component *component
	// typedInputs are inputs from the command line, whose type the header decides.
	typedInputs map[string]string
	// isTrigger marks the stand-in for a file that holds only the include of a trigger.
	isTrigger bool
	// isLocal is true of a file that needs no server, and isRemote of one that a URL names.
	isLocal, isRemote bool
}

type composer struct {
	Sources
	report       *tree.Report
	chain        []string
	includes     int
	weight       int
	functionWork int
	passedOver   []string
}

// load returns the file laid over all that it includes.
func (c *composer) load(ctx context.Context, f file, include tree.Value) *tree.Node {
	if slices.Contains(c.chain, f.name) {
		include.Failf("the files include each other in a cycle: %s; remove one of these includes", tree.Cycle(c.chain, f.name))
	}
	c.chain = append(c.chain, f.name)
	defer func() { c.chain = c.chain[:len(c.chain)-1] }()

	own := c.document(ctx, f, include)
	return c.over(ctx, own.Without("include"), tree.Root(c.report, own).Get("include"), f)
}

// over lays a document over the files that include names.
func (c *composer) over(ctx context.Context, own *tree.Node, include tree.Value, parent file) *tree.Node {
	var layers []*tree.Node
	inherited := c.Server.DependsOn
	for _, entry := range include.List() {
		for included := range c.resolve(ctx, entry, parent) {
			layers = append(layers, c.load(ctx, included, entry))
		}
		c.Server.DependsOn = inherited
	}
	return tree.Merge(append(layers, own)...)
}

// document parses the file, and fills in its inputs. It returns a map, whatever happens.
func (c *composer) document(ctx context.Context, f file, include tree.Value) *tree.Node {
	documents := tree.Parse(c.report, f.name, f.data)
	header := tree.Root(c.report, &tree.Node{})
	if len(documents) > 1 {
		if _, ok := documents[0].Lookup("spec"); ok {
			header, documents = tree.Root(c.report, documents[0]).Allow("spec").Get("spec"), documents[1:]
		}
	}
	empty := tree.NewMap(tree.Position{File: f.name}, nil)
	switch {
	case len(documents) == 0:
		c.report.Notef(empty.At, "%s is empty", f.name)
		return empty
	case documents[0].Kind != tree.Map:
		c.report.Failf(documents[0].At, "want a map of jobs and keywords, found %s", documents[0].Kind)
		return empty
	case len(documents) > 1:
		c.report.Notef(documents[1].At, "GitLab ignores what follows the --- in %s: remove that line to make it count", f.name)
	}
	body := documents[0]
	if header.IsSet() {
		body = c.interpolate(ctx, f, header, include, body)
	} else if len(include.Get("inputs").Pairs)+len(f.typedInputs) > 0 {
		include.Failf("%s takes no inputs: give it a spec:inputs header, followed by ---", f.name)
	}
	if c.weight += body.Weight(); c.weight > tree.MaxWeight {
		include.Failf("with their aliases written out, the included files pass %d MiB: include fewer", tree.MaxWeight>>20)
	}
	if c.report.Failed() {
		return empty
	}
	return body
}
