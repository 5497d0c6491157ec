package compose

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// GitLab's limits.
const (
	maxFunctions        = 3
	maxBlockSize        = 1 << 10
	maxInterpolatedSize = 1 << 20
)

// maxFunctionWork bounds the text that the functions of all files read and make.
const maxFunctionWork = 32 << 20

var (
	block       = regexp.MustCompile(`\$\[\[\s*(.*?\]*)\s*\]\]`)
	pathStep    = regexp.MustCompile(`[^.\[\]]+`)
	pipeSegment = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^|])+`)
	truncation  = regexp.MustCompile(`^truncate\(\s*(\d{1,9})\s*,\s*(\d{1,9})\s*\)$`)
	splitting   = regexp.MustCompile(`^split\(\s*['"](.+)['"]\s*\)$`)
	shellActive = regexp.MustCompile(`[^A-Za-z0-9_.,:+/@\n-]`)
)

// interpolate replaces each $[[ ]] in the body of a file that has a header.
func (c *composer) interpolate(ctx context.Context, f file, header, include tree.Value, body *tree.Node) *tree.Node {
	header.Allow("inputs", "include", "component", "description")
	var facts []tree.Pair
	for _, field := range header.Get("component").List() {
		fact, err := c.componentFact(ctx, f, field.OneOf("name", "version", "sha", "reference"))
		if err != nil {
			field.Failf("%w", err)
		}
		facts = append(facts, tree.Pair{Key: field.Text, Value: &tree.Node{Kind: tree.String, Text: fact}})
	}
	in := interpolator{report: c.report, variables: c.Variables, guard: c.Server, work: &c.functionWork, scope: tree.NewMap(header.At, []tree.Pair{
		{Key: "inputs", Value: c.inputs(ctx, f, header, include)},
		{Key: "component", Value: tree.NewMap(header.At, facts)},
	})}
	rewriter := tree.Rewriter{Key: func(p tree.Pair) string { return in.inText(p.Key, p.At) }}
	rewriter.Leaf = func(n *tree.Node) *tree.Node {
		if n.Kind != tree.Reference {
			return in.inScalar(n)
		}
		reference := rewriter.Rewrite(tree.NewList(n.At, n.Items))
		reference.Kind = tree.Reference
		return reference
	}
	return rewriter.Rewrite(body)
}

type interpolator struct {
	report    *tree.Report
	variables job.Variables
	guard     *Guard
	scope     *tree.Node
	added     int
	work      *int
}

// inScalar keeps the input's type when the block is the whole value.
func (in *interpolator) inScalar(n *tree.Node) *tree.Node {
	if n.Kind != tree.String || !strings.Contains(n.Text, "$[[") {
		return n
	}
	if block.FindString(n.Text) == n.Text {
		value := *in.evaluate(n.Text, n.At)
		value.At = n.At
		return &value
	}
	return &tree.Node{Kind: tree.String, At: n.At, Text: in.inText(n.Text, n.At)}
}

func (in *interpolator) inText(text string, at tree.Position) string {
	if !strings.Contains(text, "$[[") {
		return text
	}
	size := 0
	return block.ReplaceAllStringFunc(text, func(written string) string {
		value := in.evaluate(written, at)
		if size += value.Weight(); size > maxInterpolatedSize || in.added > tree.MaxWeight {
			in.report.Failf(at, "its inputs make this text larger than %d MiB: pass smaller ones", maxInterpolatedSize>>20)
			return ""
		}
		return asText(value)
	})
}

func (in *interpolator) evaluate(written string, at tree.Position) *tree.Node {
	segments := pipeSegment.FindAllString(block.FindStringSubmatch(written)[1], -1)
	// Those of a matrix are filled in when its jobs are made.
	if in.report.Failed() || len(segments) == 0 || strings.HasPrefix(segments[0], "matrix.") {
		return &tree.Node{Kind: tree.String, Text: written}
	}
	value, err := in.lookup(strings.TrimSpace(segments[0]))
	if len(segments) > 1+maxFunctions {
		err = fmt.Errorf("use at most %d functions", maxFunctions)
	}
	if len(written) > maxBlockSize {
		written, err = written[:40]+"...", fmt.Errorf("write at most %d bytes in a block", maxBlockSize)
	}
	for _, function := range segments[1:] {
		if err == nil {
			value, err = in.applyWithinLimit(strings.TrimSpace(function), value)
		}
	}
	if err != nil {
		in.report.Failf(at, "%s: %w", written, err)
		return &tree.Node{}
	}
	in.added += value.Weight()
	return value
}

func (in *interpolator) lookup(path string) (*tree.Node, error) {
	value := in.scope
	for _, step := range pathStep.FindAllString(path, -1) {
		if value.Kind == tree.List {
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(value.Items) {
				return nil, fmt.Errorf("there is no item %s in a list of %d", step, len(value.Items))
			}
			value = value.Items[i]
			continue
		}
		pair, ok := value.Lookup(step)
		if !ok {
			return nil, fmt.Errorf("the header declares no %q; %s", step, tree.Advice(step, value.Keys()))
		}
		value = pair.Value
	}
	return value, nil
}

func (in *interpolator) applyWithinLimit(function string, value *tree.Node) (*tree.Node, error) {
	result, err := in.apply(function, value)
	if err != nil {
		return nil, err
	}
	if *in.work += value.Weight() + result.Weight(); *in.work > maxFunctionWork {
		return nil, fmt.Errorf("the functions work on more than %d MiB in all: pass smaller inputs, or call fewer", maxFunctionWork>>20)
	}
	return result, nil
}

func (in *interpolator) apply(function string, value *tree.Node) (*tree.Node, error) {
	if value.Kind >= tree.List {
		return nil, errors.New("functions work on text only")
	}
	text := value.Canonical()
	bounds, separator := truncation.FindStringSubmatch(function), splitting.FindStringSubmatch(function)
	switch {
	case function == "expand_vars":
		size := 0
		text = variables.Substitute(text, func(name string) (string, bool) {
			value, ok := in.unmasked(name)
			size += len(value)
			return value, ok && size-len(value) <= maxFunctionWork
		})
	case function == "posix_escape" && text == "":
		text = "''"
	case function == "posix_escape":
		text = strings.ReplaceAll(shellActive.ReplaceAllString(text, `\$0`), "\n", "'\n'")
	case bounds != nil:
		offset, _ := strconv.Atoi(bounds[1])
		length, _ := strconv.Atoi(bounds[2])
		runes := []rune(text)
		text = string(runes[min(offset, len(runes)):min(offset+length, len(runes))])
	case separator != nil:
		var items []*tree.Node
		for part := range strings.SplitSeq(text, separator[1]) {
			if part = strings.TrimSpace(part); part != "" {
				items = append(items, &tree.Node{Kind: tree.String, At: value.At, Text: part})
			}
		}
		return tree.NewList(value.At, items), nil
	default:
		return nil, fmt.Errorf("unknown function %q; %s", function,
			tree.Advice(function, []string{"expand_vars", "posix_escape", "truncate(OFFSET,LENGTH)", "split('SEPARATOR')"}))
	}
	return &tree.Node{Kind: tree.String, Text: text}, nil
}

func (in *interpolator) unmasked(name string) (string, bool) {
	for _, v := range in.variables {
		if v.Key == name && v.Masked {
			return "", false
		}
	}
	in.guard.noteVariable(name)
	return in.variables.Lookup(name)
}

// asText writes a value that stands inside a longer text.
func asText(n *tree.Node) string {
	if n.Kind >= tree.List {
		return n.JSON()
	}
	return n.Canonical()
}
