package tree

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podrunner/gitlab-runner/common/textfile"
)

const (
	// MaxFileSize is GitLab's limit on one file.
	MaxFileSize = 2 << 20
	// MaxWeight bounds a whole configuration, with all that it reuses written out.
	MaxWeight = 256 << 20

	maxDepth    = 100
	valueWeight = 64
)

// Parse reads the documents of a file, less the empty ones.
func Parse(report *Report, file string, data []byte) []*Node {
	whole := Position{File: file}
	if len(data) > MaxFileSize {
		report.Failf(whole, "the file is larger than %d MiB: split it, and include the parts", MaxFileSize>>20)
		return nil
	}
	text := textfile.Decode(data)
	findPasteErrors(report, file, text)
	p := parser{report: report, file: file, anchored: map[*yaml.Node]*Node{}}
	decoder := yaml.NewDecoder(strings.NewReader(disguise(text)))
	var documents []*Node
	for !report.Failed() {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil {
			p.failSyntax(err, text)
		} else if root := p.convert(document.Content[0]); root.Kind != Null {
			documents = append(documents, root)
		}
	}
	return nil
}

// pasteErrors are used only to explain an error, because most of them are valid inside a script.
var pasteErrors = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	// To a pattern, a byte that is not UTF-8 is U+FFFD.
	{regexp.MustCompile(`[\x00\x{fffd}]`), "is not in UTF-8: save the file as UTF-8"},
	{regexp.MustCompile("\\A\\s*```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^ *(- )?([\w.-]+:|-)?\x{a0}`), "has a no-break space: type a plain one"},
	{regexp.MustCompile(`(?m)^ {0,3}\t`), "is indented with a tab: use spaces"},
}

func findPasteErrors(report *Report, file string, text []byte) {
	for _, mistake := range pasteErrors {
		if found := mistake.pattern.FindIndex(text); found != nil && report.suspicion == "" {
			report.suspicion = Position{file, lineAt(text, found[1])}.String() + " " + mistake.advice
		}
	}
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }

// CheckSize fails the report if reuse has made the node too large or too deep.
func CheckSize(report *Report, n *Node) {
	switch {
	case n.Weight() > MaxWeight:
		report.Failf(n.At, "with its aliases and references written out, the configuration passes %d MiB: nest fewer of them", MaxWeight>>20)
	case n.depth > maxDepth:
		report.Failf(n.At, "values are nested more than %d deep: flatten them", maxDepth)
	}
}

type parser struct {
	report *Report
	file   string
	// anchored holds nil for an anchor whose value is still being read.
	anchored map[*yaml.Node]*Node
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func (p *parser) failSyntax(err error, text []byte) {
	at, message := Position{File: p.file, Line: 1}, err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		line, _ := strconv.Atoi(parts[1])
		at.Line, message = max(line, 1), parts[2]
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		at.Line = lineAt(text, bytes.Index(text, []byte("*"+anchor[1])))
		p.report.Failf(at, "there is no anchor &%s above this line: anchors do not cross files, use extends or !reference for that", anchor[1])
		return
	}
	p.report.Failf(at, "invalid YAML: %s; check the quotes and the indentation from this line on", message)
}

func (p *parser) position(source *yaml.Node) Position { return Position{p.file, source.Line} }

func (p *parser) convert(source *yaml.Node) *Node {
	at := p.position(source)
	if p.report.Failed() {
		return &Node{At: at}
	}
	if source.Kind == yaml.AliasNode {
		if target := p.anchored[source.Alias]; target != nil {
			return target
		}
		p.report.Failf(at, "the alias *%s is inside its own anchor: move it out", source.Value)
		return &Node{At: at}
	}
	n := p.value(source)
	CheckSize(p.report, n)
	if source.Anchor != "" {
		p.anchored[source] = n
	}
	return n
}

func (p *parser) value(source *yaml.Node) *Node {
	at := p.position(source)
	isReference := source.Tag == "!reference"
	switch {
	case isReference && source.Kind != yaml.SequenceNode:
		p.report.Failf(at, "!reference takes a list, as in !reference [.setup, script]")
	case !isReference && len(source.Tag) > 1 && !strings.HasPrefix(source.Tag, "!!"):
		p.report.Failf(at, "unknown tag %s: the only tag is !reference; put quotes around text that starts with !", source.Tag)
	}
	switch source.Kind {
	case yaml.MappingNode:
		return p.mapping(source)
	case yaml.SequenceNode:
		items := make([]*Node, len(source.Content))
		for i, item := range source.Content {
			items[i] = p.convert(item)
		}
		list := NewList(at, items)
		if isReference {
			list.Kind = Reference
		}
		return list
	}
	text := textOf(source)
	if source.Style != 0 && source.Tag == "!!str" {
		return &Node{Kind: String, At: at, Text: text}
	}
	return &Node{Kind: kindOfPlain(text), At: at, Text: text}
}

func (p *parser) mapping(source *yaml.Node) *Node {
	var pairs []Pair
	written := map[string]Position{}
	weight := 0
	for entry := range slices.Chunk(source.Content, 2) {
		key, value := p.convert(entry[0]), p.convert(entry[1])
		if weight += value.Weight(); weight > MaxWeight {
			CheckSize(p.report, &Node{At: p.position(source), nested: weight})
			break
		}
		if entry[0].Tag == "!!merge" {
			pairs = append(pairs, p.merged(value, written)...)
			continue
		}
		if key.Kind >= List {
			p.report.Failf(key.At, "a key must be text, not %s: put quotes around text that starts with { or [", key.Kind)
		}
		if first, ok := written[key.Text]; ok {
			p.report.Notef(key.At, "%q is written twice, and replaces the one on line %d", key.Text, first.Line)
		}
		written[key.Text] = key.At
		pairs = append(pairs, Pair{key.Text, key.At, value})
	}
	return NewMap(p.position(source), pairs)
}

// merged lists what a << key brings in. Of a list of maps, the first one wins. In
// GitLab, unlike in YAML's specification, it also wins over the keys above it.
func (p *parser) merged(value *Node, written map[string]Position) []Pair {
	sources := []*Node{value}
	if value.Kind == List {
		sources = value.Items
	}
	var pairs []Pair
	for _, source := range slices.Backward(sources) {
		if source.Kind != Map {
			p.report.Failf(source.At, "<< merges maps, and this is %s", source.Kind)
		}
		for _, pair := range source.Pairs {
			if at, ok := written[pair.Key]; ok {
				p.report.Notef(at, "the << below also sets %q, and in GitLab it wins: move << to the top", pair.Key)
			}
			pairs = append(pairs, pair)
		}
	}
	return pairs
}
