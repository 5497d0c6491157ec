package compose

import (
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// GitLab's limits.
const (
	maxExtendsLevels   = 11
	maxReferenceLevels = 10
)

// resolveExtends drops the jobs that extend an unknown one, if that may be in a file that was passed over.
func resolveExtends(report *tree.Report, root *tree.Node, incomplete bool) *tree.Node {
	e := extender{root: tree.Root(report, root), incomplete: incomplete, done: map[string]extended{}}
	var pairs []tree.Pair
	for _, pair := range root.Pairs {
		if pair.Key != "variables" && !report.Failed() {
			pair.Value = e.extend(pair.Key, nil).node
		}
		if pair.Value != nil {
			pairs = append(pairs, pair)
		}
	}
	return tree.NewMap(root.At, pairs)
}

type extender struct {
	root       tree.Value
	incomplete bool
	done       map[string]extended
	weight     int
}

// extended has no node if the job is dropped.
type extended struct {
	node   *tree.Node
	levels int
}

func (e *extender) extend(name string, path []string) extended {
	if done, ok := e.done[name]; ok {
		return done
	}
	own := e.root.Get(name)
	if _, extends := own.Lookup("extends"); !extends {
		return extended{node: own.Node}
	}
	path = append(path, name)
	var result extended
	var layers []*tree.Node
	for _, entry := range own.Get("extends").List() {
		parent := entry.Str()
		_, exists := e.root.Lookup(parent)
		switch {
		case !exists && e.incomplete:
			entry.Notef("%s is left out: it extends %s, which may be in a file that was passed over", name, parent)
			e.done[name] = extended{}
			return extended{}
		case !exists:
			entry.Failf("there is no job %q; %s", parent, tree.Advice(parent, e.root.Keys()))
		case e.root.Get(parent).Kind != tree.Map:
			entry.Failf("%q is %s, and only a map can be extended", parent, e.root.Get(parent).Kind)
		case slices.Contains(path, parent):
			entry.Failf("the jobs extend each other in a cycle: %s; remove one of these", tree.Cycle(path, parent))
		case len(path) > maxExtendsLevels:
			entry.Failf("extends is nested more than %d deep: flatten it", maxExtendsLevels)
		case e.weight > tree.MaxWeight:
			entry.Failf("with all extends written out, the configuration passes %d MiB: extend less", tree.MaxWeight>>20)
		}
		if entry.Failed() {
			break
		}
		base := e.extend(parent, path)
		if base.node == nil {
			entry.Notef("%s is left out with %s, which it extends", name, parent)
			e.done[name] = base
			return base
		}
		e.weight += base.node.Weight()
		layers, result.levels = append(layers, base.node), max(result.levels, base.levels+1)
		if result.levels > maxExtendsLevels {
			entry.Failf("extends is nested more than %d deep: flatten it", maxExtendsLevels)
		}
	}
	result.node = tree.Merge(append(layers, own.Without("extends"))...)
	e.done[name] = result
	return result
}

func resolveReferences(report *tree.Report, root *tree.Node) *tree.Node {
	r := referrer{report: report, root: root}
	r.Leaf = r.follow
	return r.Rewrite(root)
}

type referrer struct {
	tree.Rewriter
	report *tree.Report
	root   *tree.Node
	path   []string
}

func (r *referrer) follow(n *tree.Node) *tree.Node {
	if n.Kind != tree.Reference || r.report.Failed() {
		return n
	}
	steps := tree.Root(r.report, tree.NewList(n.At, n.Items)).Strings()
	name := "[" + strings.Join(steps, ", ") + "]"
	switch {
	case len(steps) == 0:
		r.report.Failf(n.At, "!reference names nothing: write it as !reference [.setup, script]")
	case slices.Contains(r.path, name):
		r.report.Failf(n.At, "!reference: the references form a cycle: %s; remove one of these", tree.Cycle(r.path, name))
	}
	r.checkLevels(n, name, len(r.path))
	r.path = append(r.path, name)
	defer func() { r.path = r.path[:len(r.path)-1] }()

	target := r.root
	for _, step := range steps {
		if target.Kind == tree.Reference && !r.report.Failed() {
			target = r.Rewrite(target)
		}
		pair, ok := target.Lookup(step)
		if !ok {
			r.report.Failf(n.At, "!reference %s: there is no %q; %s", name, step, tree.Advice(step, target.Keys()))
			break
		}
		target = pair.Value
	}
	if r.report.Failed() {
		return &tree.Node{At: n.At}
	}
	// A part of the chain may have been followed before, for another job.
	target, levels := r.Rewrite(target).Referenced()
	r.checkLevels(n, name, levels-1)
	return target
}

func (r *referrer) checkLevels(n *tree.Node, name string, levels int) {
	if levels > maxReferenceLevels {
		r.report.Failf(n.At, "!reference %s: references are nested more than %d deep: flatten them", name, maxReferenceLevels)
	}
}
