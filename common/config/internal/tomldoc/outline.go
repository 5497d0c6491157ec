package tomldoc

import (
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2/unstable"
)

// outliner builds a tree without values.
type outliner struct {
	doc    *Document
	parser unstable.Parser
	named  map[childKey]*Node
}

type childKey struct {
	parent *Node
	name   string
}

func (o *outliner) outline() error {
	o.parser.Reset(o.doc.text)
	section, depth := o.doc.Root, 0
	for o.parser.NextExpression() {
		var err error
		if expression := o.parser.Expression(); expression.Kind == unstable.KeyValue {
			err = o.keyValue(section, expression, depth, false)
			section.span.end = end(expression.Raw)
		} else {
			section, depth, err = o.header(expression)
		}
		if err != nil {
			return err
		}
	}
	var parseErr *unstable.ParserError
	if errors.As(o.parser.Error(), &parseErr) {
		return o.doc.errorAt(int(o.parser.Range(parseErr.Highlight).Offset), parseErr.Message)
	}
	return o.parser.Error()
}

func (o *outliner) header(expression *unstable.Node) (section *Node, depth int, err error) {
	parent, key, depth, err := o.descend(o.doc.Root, expression, 0, false)
	if err != nil {
		return nil, 0, err
	}
	kind := Table
	if expression.Kind == unstable.ArrayTable {
		kind = Array
	}
	section, known := o.child(parent, key, kind, false)
	if known && (section.Kind != kind || section.span != span{}) {
		return nil, 0, o.twice(key, section)
	}
	if kind == Array {
		list := section
		section = &Node{Kind: Table, Offset: int(key.Raw.Offset)}
		list.Children, list.headed = append(list.Children, section), true
	}
	section.headed, section.span = true, span{int(key.Raw.Offset), end(key.Raw)}
	return section, depth, nil
}

func (o *outliner) keyValue(table *Node, expression *unstable.Node, depth int, inlined bool) error {
	parent, key, depth, err := o.descend(table, expression, depth, inlined)
	if err != nil {
		return err
	}
	node, known := o.child(parent, key, "", inlined)
	if known {
		return o.twice(key, node)
	}
	return o.value(node, expression.Value(), o.doc.skip(end(key.Raw), " \t="), depth)
}

// value outlines what starts at an offset. The parser gives no range for
// brackets and braces, so they are found between what it does give.
func (o *outliner) value(node *Node, value *unstable.Node, start, depth int) error {
	if depth > maxDepth {
		return o.tooDeep(start)
	}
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
			err, next = o.keyValue(node, item, depth, true), end(item.Raw)
		} else {
			element := &Node{Offset: next, inlined: true}
			node.Children = append(node.Children, element)
			err = o.value(element, item, next, depth+1)
			next = element.span.end
		}
		if err != nil {
			return err
		}
	}
	node.span = span{start, next + 1}
	return nil
}

// descend follows a dotted key to the table that holds its last part.
func (o *outliner) descend(table *Node, expression *unstable.Node, depth int, inlined bool) (*Node, *unstable.Node, int, error) {
	for parts := expression.Key(); parts.Next(); {
		key := parts.Node()
		if depth++; depth > maxDepth {
			return nil, nil, 0, o.tooDeep(int(key.Raw.Offset))
		}
		if parts.IsLast() {
			return table, key, depth, nil
		}
		table, _ = o.child(table, key, Table, inlined)
		if table.Kind == Array && table.headed {
			table = table.Children[len(table.Children)-1]
		}
		if table.Kind != Table || !table.headed && table.span != (span{}) {
			return nil, nil, 0, o.twice(key, table)
		}
	}
	return nil, nil, 0, o.doc.errorAt(int(expression.Raw.Offset), "a key is missing")
}

func (o *outliner) child(parent *Node, key *unstable.Node, kind Kind, inlined bool) (node *Node, known bool) {
	id := childKey{parent, string(key.Data)}
	if node, known = o.named[id]; !known {
		node = &Node{Name: id.name, Kind: kind, Offset: int(key.Raw.Offset), inlined: inlined}
		parent.Children, o.named[id] = append(parent.Children, node), node
	}
	return node, known
}

func (o *outliner) twice(key *unstable.Node, first *Node) error {
	line, _ := o.doc.Position(first.Offset)
	return o.doc.errorAt(int(key.Raw.Offset), fmt.Sprintf("%q is already defined on line %d", key.Data, line))
}

func (o *outliner) tooDeep(offset int) error {
	return o.doc.errorAt(offset, fmt.Sprintf("nested more than %d levels deep", maxDepth))
}

func end(r unstable.Range) int { return int(r.Offset + r.Length) }
