package tomldoc

import (
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
)

// These limits are far above real use. They are checked before the second
// parser runs, whose work grows with the number of keys times their length.
const (
	maxDepth      = 32
	maxPathLength = 1024
	maxValues     = 200_000
)

// outliner builds a tree without values.
type outliner struct {
	doc    *Document
	parser unstable.Parser
	named  map[childKey]*Node
	count  int
}

type childKey struct {
	parent *Node
	name   string
}

func (o *outliner) outline() error {
	o.parser.Reset(o.doc.text)
	section := o.doc.Root
	for o.parser.NextExpression() {
		var err error
		if expression := o.parser.Expression(); expression.Kind == unstable.KeyValue {
			err = o.keyValue(section, expression, false)
			section.span.end = end(expression.Raw)
		} else {
			section, err = o.header(expression)
		}
		if err != nil {
			return err
		}
	}
	if parseErr, ok := errors.AsType[*unstable.ParserError](o.parser.Error()); ok {
		return o.doc.errorAt(int(o.parser.Range(parseErr.Highlight).Offset), parseErr.Message)
	}
	return o.parser.Error()
}

func (o *outliner) header(expression *unstable.Node) (*Node, error) {
	kind := Table
	if expression.Kind == unstable.ArrayTable {
		kind = Array
	}
	section, key, known, err := o.find(o.doc.Root, expression, kind, false)
	if err != nil {
		return nil, err
	}
	if known && (section.Kind != kind || section.span != span{}) {
		return nil, o.twice(key, section)
	}
	if kind == Array {
		list := section
		list.headed, section = true, &Node{Kind: Table, Offset: int(key.Raw.Offset)}
		err = o.add(list, section)
	}
	section.headed, section.span = true, span{int(key.Raw.Offset), end(key.Raw)}
	return section, err
}

func (o *outliner) keyValue(table *Node, expression *unstable.Node, inlined bool) error {
	node, key, known, err := o.find(table, expression, "", inlined)
	if err != nil {
		return err
	}
	if known {
		return o.twice(key, node)
	}
	return o.value(node, expression.Value(), o.doc.skip(end(key.Raw), " \t="))
}

// value outlines what starts at an offset. The parser gives no range for
// brackets and braces, so they are found between what it does give.
func (o *outliner) value(node *Node, value *unstable.Node, start int) error {
	switch value.Kind {
	case unstable.Array:
		node.Kind = Array
	case unstable.InlineTable:
		node.Kind = Table
	default:
		node.span = span{start, end(value.Raw)}
		return nil
	}
	next := o.doc.skip(start+1, filler)
	for items := value.Children(); items.Next(); next = o.doc.skip(next, filler) {
		var err error
		if item := items.Node(); node.Kind == Table {
			next, err = end(item.Raw), o.keyValue(node, item, true)
		} else {
			next, err = o.element(node, item, next)
		}
		if err != nil {
			return err
		}
	}
	node.span = span{start, next + 1}
	return nil
}

func (o *outliner) element(list *Node, value *unstable.Node, start int) (end int, err error) {
	element := &Node{Offset: start, inlined: true}
	if err = o.add(list, element); err == nil {
		err = o.value(element, value, start)
	}
	return element.span.end, err
}

// find follows a dotted key, and makes the nodes that are not known yet. The last has the given kind.
func (o *outliner) find(table *Node, expression *unstable.Node, kind Kind, inlined bool) (node *Node, key *unstable.Node, known bool, err error) {
	for parts := expression.Key(); parts.Next(); table = node {
		key = parts.Node()
		id := childKey{table, string(key.Data)}
		if node, known = o.named[id]; !known {
			node = &Node{Name: id.name, Kind: Table, Offset: int(key.Raw.Offset), inlined: inlined}
			if err := o.add(table, node); err != nil {
				return nil, nil, false, err
			}
			o.named[id] = node
		}
		if parts.IsLast() {
			break
		}
		if node.Kind == Array && node.headed {
			node = node.Children[len(node.Children)-1]
		}
		// TOML forbids adding to an inline table, but GitLab Runner allows it.
		if node.Kind != Table {
			return nil, nil, false, o.twice(key, node)
		}
	}
	if !known {
		node.Kind = kind
	}
	return node, key, known, nil
}

func (o *outliner) add(parent, node *Node) error {
	parent.Children = append(parent.Children, node)
	node.depth, node.pathLength = parent.depth+1, parent.pathLength+len(node.Name)
	switch o.count++; {
	case node.depth > maxDepth:
		return o.doc.errorAt(node.Offset, fmt.Sprintf("nested more than %d levels deep", maxDepth))
	case node.pathLength > maxPathLength:
		return o.doc.errorAt(node.Offset, fmt.Sprintf("a key, with its tables' names, is over the limit of %d bytes", maxPathLength))
	case o.count > maxValues:
		return o.doc.errorAt(node.Offset, fmt.Sprintf("the file is over the limit of %d values", maxValues))
	}
	return nil
}

func (o *outliner) twice(key *unstable.Node, first *Node) error {
	line, _ := o.doc.Position(first.Offset)
	return o.doc.errorAt(int(key.Raw.Offset), fmt.Sprintf("%q is already defined on line %d", key.Data, line))
}

func end(r unstable.Range) int { return int(r.Offset + r.Length) }
