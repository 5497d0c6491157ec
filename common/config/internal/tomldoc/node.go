// Package tomldoc is a TOML document as a tree that knows where each key
// stands, so that problems can be placed and edits can leave the rest alone.
package tomldoc

import (
	"slices"
	"strings"
	"time"
)

// Kind is a value's type, in words that fit a message.
type Kind string

// The kinds of TOML values.
const (
	Table   Kind = "a table"
	Array   Kind = "a list"
	String  Kind = "a string"
	Integer Kind = "an integer"
	Float   Kind = "a number"
	Bool    Kind = "true or false"
	Time    Kind = "a date"
)

// Node is a value, with its key if its parent is a table.
type Node struct {
	Name string
	Kind Kind
	// Scalar is a string, int64, float64, bool or time.Time, as Kind says.
	Scalar   any
	Children []*Node
	// Offset is where the key starts in the text, or the value if it has no key.
	Offset int

	// span is the value's text, or a [header] and the lines under it.
	span    span
	headed  bool
	inlined bool // stands between braces or brackets

	depth, pathLength int
}

type span struct{ start, end int }

// NewScalar returns a node that is in no document yet.
func NewScalar[T string | int64 | float64 | bool | time.Time](name string, value T) *Node {
	return &Node{Name: name, Kind: kindOf(value), Scalar: value}
}

func kindOf(value any) Kind {
	switch value.(type) {
	case string:
		return String
	case int64:
		return Integer
	case float64:
		return Float
	case bool:
		return Bool
	case time.Time:
		return Time
	}
	return ""
}

// Child returns the child with that name in any letter case, or nil. So does a nil Node.
func (n *Node) Child(name string) *Node {
	if n == nil {
		return nil
	}
	for _, child := range n.Children {
		if strings.EqualFold(child.Name, name) {
			return child
		}
	}
	return nil
}

// Put adds a child to a table, in place of one of the same name.
func (n *Node) Put(child *Node) {
	if i := slices.Index(n.Children, n.Child(child.Name)); i >= 0 {
		n.Children[i] = child
		return
	}
	n.Children = append(n.Children, child)
}

// Text returns a string's value, and "" for any other Node or for nil.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	text, _ := n.Scalar.(string)
	return text
}

// IsZero reports whether the node holds nothing but false, 0 and "".
func (n *Node) IsZero() bool {
	switch n.Scalar {
	case nil:
		return !slices.ContainsFunc(n.Children, func(child *Node) bool { return !child.IsZero() })
	case "", int64(0), 0.0, false:
		return true
	}
	return false
}
