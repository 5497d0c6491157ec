package tomldoc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/BurntSushi/toml"
)

// Document is a text and its tree.
type Document struct {
	Root *Node

	text       []byte
	lineStarts []int
}

// SyntaxError says where a text stops being TOML.
type SyntaxError struct {
	Line, Column int
	Message      string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// Parse reads UTF-8 with LF line ends. An error is a *SyntaxError.
//
// It takes two libraries. BurntSushi's decides what the text means, as it does
// for GitLab Runner, but keeps positions to itself. Pelletier's gives those.
func Parse(text []byte) (*Document, error) {
	doc := &Document{Root: &Node{Kind: Table}, text: text, lineStarts: []int{0}}
	for i, b := range text {
		if b == '\n' {
			doc.lineStarts = append(doc.lineStarts, i+1)
		}
	}
	if err := (&outliner{doc: doc, named: map[childKey]*Node{}}).outline(); err != nil {
		return nil, err
	}
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		if parseErr, ok := errors.AsType[toml.ParseError](err); ok {
			return nil, doc.errorAt(parseErr.Position.Start, parseErr.Message)
		}
		return nil, doc.errorAt(0, err.Error())
	}
	if twice := fill(doc.Root, values); twice != nil {
		return nil, doc.errorAt(twice.Offset, fmt.Sprintf("%q is defined twice", twice.Name))
	}
	return doc, nil
}

// Position returns the line and the column of an offset, both from 1.
func (d *Document) Position(offset int) (line, column int) {
	offset = min(max(offset, 0), len(d.text))
	line, _ = slices.BinarySearch(d.lineStarts, offset+1)
	return line, utf8.RuneCount(d.text[d.lineStarts[line-1]:offset]) + 1
}

func (d *Document) errorAt(offset int, message string) error {
	line, column := d.Position(offset)
	return &SyntaxError{line, column, message}
}

// fill gives the tree its values. It returns a node on whose shape the parsers disagree.
func fill(node *Node, value any) *Node {
	var child func(i int) any
	size, kind := 0, Array
	switch v := value.(type) {
	case map[string]any:
		size, kind, child = len(v), Table, func(i int) any { return v[node.Children[i].Name] }
	case []map[string]any:
		size, child = len(v), func(i int) any { return v[i] }
	case []any:
		size, child = len(v), func(i int) any { return v[i] }
	default:
		if node.Kind != "" || kindOf(v) == "" {
			return node
		}
		node.Kind, node.Scalar = kindOf(v), v
		return nil
	}
	if node.Kind != kind || len(node.Children) != size {
		return node
	}
	for i, n := range node.Children {
		if odd := fill(n, child(i)); odd != nil {
			return odd
		}
	}
	return nil
}

const filler = " \t\r\n,"

// skip returns the next offset that is in no comment and holds none of the characters.
func (d *Document) skip(offset int, characters string) int {
	for {
		offset = len(d.text) - len(bytes.TrimLeft(d.text[offset:], characters))
		if offset == len(d.text) || d.text[offset] != '#' {
			return offset
		}
		offset = d.lineEnd(offset)
	}
}

func (d *Document) lineStart(offset int) int { return bytes.LastIndexByte(d.text[:offset], '\n') + 1 }

// lineEnd returns the offset of the next newline, or of the text's end.
func (d *Document) lineEnd(offset int) int {
	if i := bytes.IndexByte(d.text[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(d.text)
}
