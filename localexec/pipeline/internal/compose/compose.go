// Package compose makes one document of a pipeline's files. As in GitLab, inputs
// are filled in first, then includes merged, then extends, then !reference.
package compose

import (
	"context"
	"io"
	"io/fs"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

const maxIncludes = 150

// Server holds the files that are not in the working tree. An empty ref is the default branch.
type Server interface {
	Remote(ctx context.Context, url string) ([]byte, error)
	Template(ctx context.Context, name string) ([]byte, error)
	// File returns an error that wraps fs.ErrNotExist if there is no such file.
	File(ctx context.Context, project, ref, path string) ([]byte, error)
	Files(ctx context.Context, project, ref string) ([]string, error)
	Commit(ctx context.Context, project, ref string) (sha string, err error)
	Releases(ctx context.Context, project string) (tags []string, err error)
}

// Sources is where the files come from.
type Sources struct {
	Tree   fs.FS
	Server Server
	Files  *rules.Files
	// Variables are those that includes may use.
	Variables job.Variables
}

// Compose reads the main file, and all that it includes. The inputs are for its header.
func Compose(ctx context.Context, report *tree.Report, sources Sources, name string, content io.Reader, inputs map[string]string) tree.Value {
	c := composer{Sources: sources, report: report}
	data, err := readLimited(content)
	if err != nil {
		report.Failf(tree.Position{File: name}, "%w", err)
	}
	main := file{name: name, data: data, typedInputs: inputs}
	root := c.load(ctx, main, tree.Root(report, &tree.Node{At: tree.Position{File: name}}))
	for _, step := range []func(*tree.Report, *tree.Node) *tree.Node{resolveExtends, resolveReferences} {
		if !report.Failed() {
			root = step(report, root)
			tree.CheckSize(report, root)
		}
	}
	if report.Failed() {
		root = tree.NewMap(root.At, nil)
	}
	return tree.Root(report, root)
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
}

type composer struct {
	Sources
	report   *tree.Report
	chain    []string
	includes int
	weight   int
}

// load returns the file laid over all that it includes.
func (c *composer) load(ctx context.Context, f file, include tree.Value) *tree.Node {
	if slices.Contains(c.chain, f.name) {
		include.Failf("the files include each other in a cycle: %s; remove one of these includes", tree.Cycle(c.chain, f.name))
	}
	c.chain = append(c.chain, f.name)
	defer func() { c.chain = c.chain[:len(c.chain)-1] }()

	own := c.document(ctx, f, include)
	var merged *tree.Node
	for _, entry := range tree.Root(c.report, own).Get("include").List() {
		for included := range c.resolve(ctx, entry, f) {
			merged = tree.Merge(merged, c.load(ctx, included, entry))
		}
	}
	return tree.Merge(merged, own.Without("include"))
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
		c.report.Notef(documents[1].At, "GitLab passes over what follows the --- in %s: remove that line to make it count", f.name)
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
