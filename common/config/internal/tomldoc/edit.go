package tomldoc

import (
	"bytes"
	"cmp"
	"slices"
)

// An Edit replaces a piece of a Document's text.
type Edit struct {
	span span
	text string
}

// Apply returns the text with edits made that do not overlap.
func (d *Document) Apply(edits ...Edit) []byte {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.span.start, b.span.start) })
	var text []byte
	done := 0
	for _, edit := range edits {
		text = append(append(text, d.text[done:edit.span.start]...), edit.text...)
		done = edit.span.end
	}
	return append(text, d.text[done:]...)
}

// Set gives a table's key a new value. A key that is not there yet goes after
// sibling, which must be a scalar of that table with no dot before its name.
func (d *Document) Set(table, sibling, value *Node) Edit {
	if old := table.Child(value.Name); old != nil {
		return Edit{old.span, inline(value)}
	}
	if sibling.inlined {
		return insert(sibling.span.end, ", "+assignment(value))
	}
	indent := d.text[d.lineStart(sibling.Offset):sibling.Offset]
	return insert(d.lineEnd(sibling.span.end), "\n"+string(indent)+assignment(value))
}

// Append adds a table to the top-level list of that name, which need not exist.
func (d *Document) Append(name string, table *Node) Edit {
	list := d.Root.Child(name)
	switch {
	case list == nil:
	case list.headed:
		name = list.Name
	case len(list.Children) == 0:
		return insert(list.span.start+1, inline(table))
	default:
		return insert(list.Children[len(list.Children)-1].span.end, ", "+inline(table))
	}
	gap := "\n\n"
	if len(d.text) == 0 || bytes.HasSuffix(d.text, []byte("\n\n")) {
		gap = ""
	} else if bytes.HasSuffix(d.text, []byte("\n")) {
		gap = "\n"
	}
	return insert(len(d.text), gap+Encode(name, table))
}

// Remove takes an element out of its list. Comments between its keys go with
// it, and those around it stay.
func (d *Document) Remove(element *Node) []Edit {
	if element.inlined {
		edits := []Edit{{span: element.span}}
		if next := d.skip(element.span.end, " \t\r\n"); d.text[next] == ',' {
			edits = append(edits, Edit{span: span{next, next + 1}})
		}
		return edits
	}
	return d.removeSections(element)
}

func (d *Document) removeSections(node *Node) (edits []Edit) {
	if node.headed && node.Kind == Table {
		edits = append(edits, Edit{span: span{d.lineStart(node.span.start), min(d.lineEnd(node.span.end)+1, len(d.text))}})
	}
	for _, child := range node.Children {
		edits = append(edits, d.removeSections(child)...)
	}
	return edits
}

func insert(offset int, text string) Edit { return Edit{span{offset, offset}, text} }
