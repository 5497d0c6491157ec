// Package tree holds YAML as GitLab reads it: aliases and merge keys resolved,
// and every value with the place where it was written.
package tree

import (
	"fmt"
	"slices"
)

// Kind is the type of a Node.
type Kind uint8

// The kinds. A Reference is a list tagged !reference.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
	Reference
)

func (k Kind) String() string {
	return [...]string{"nothing", "text", "a number", "true or false", "a list", "a map", "a !reference"}[k]
}

// Position is a line in a file. Line is 0 when it is not known.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Node is one value. It never changes once made, so aliases share it.
type Node struct {
	Kind Kind
	At   Position
	// Text is a scalar as it was written.
	Text  string
	Items []*Node
	Pairs []Pair

	index map[string]int
	// nested is the weight of all that is below the node, aliases written out.
	nested int
	depth  int
	// references is the longest chain of !reference that led to a value in the node.
	references int
}

// Pair is an entry of a map. At is the place of its key.
type Pair struct {
	Key   string
	At    Position
	Value *Node
}

// NewList makes a list.
func NewList(at Position, items []*Node) *Node {
	n := &Node{Kind: List, At: at, Items: items}
	for _, item := range items {
		n.adopt(item)
	}
	return n
}

// NewMap makes a map. A repeated key keeps its first place and its last value.
func NewMap(at Position, pairs []Pair) *Node {
	n := &Node{Kind: Map, At: at, index: make(map[string]int, len(pairs))}
	for _, pair := range pairs {
		if i, ok := n.index[pair.Key]; ok {
			n.Pairs[i] = pair
			continue
		}
		n.index[pair.Key] = len(n.Pairs)
		n.Pairs = append(n.Pairs, pair)
	}
	for _, pair := range n.Pairs {
		n.adopt(pair.Value)
	}
	return n
}

func (n *Node) adopt(child *Node) {
	n.nested = min(n.nested+child.Weight(), MaxWeight+1)
	n.depth = max(n.depth, child.depth+1)
	n.references = max(n.references, child.references)
}

// Referenced gives the node as a !reference to it stands for, and the length of the chain that this makes.
func (n *Node) Referenced() (*Node, int) {
	target := *n
	target.references++
	return &target, target.references
}

// Weight estimates the bytes that the node would take with all aliases written out.
func (n *Node) Weight() int { return valueWeight + len(n.Text) + n.nested }

// Values estimates how many values the node holds, with all aliases written out.
func (n *Node) Values() int { return n.Weight() / valueWeight }

// Lookup finds a key of a map.
func (n *Node) Lookup(key string) (Pair, bool) {
	i, ok := n.index[key]
	if !ok {
		return Pair{}, false
	}
	return n.Pairs[i], true
}

// Keys lists a map's keys in order.
func (n *Node) Keys() []string {
	keys := make([]string, len(n.Pairs))
	for i, pair := range n.Pairs {
		keys[i] = pair.Key
	}
	return keys
}

// Without gives the map less one key.
func (n *Node) Without(key string) *Node {
	return NewMap(n.At, slices.DeleteFunc(slices.Clone(n.Pairs), func(p Pair) bool { return p.Key == key }))
}

// Merge lays each node on top of those before it. Maps merge key by key; anything else replaces.
func Merge(layers ...*Node) *Node {
	top := layers[len(layers)-1]
	first := len(layers) - 1
	for top.Kind == Map && first > 0 && layers[first-1].Kind == Map {
		first--
	}
	if layers = slices.Compact(slices.Clone(layers[first:])); len(layers) == 1 {
		return top
	}
	var pairs []Pair
	values := map[string][]*Node{}
	for _, layer := range layers {
		for _, pair := range layer.Pairs {
			pairs, values[pair.Key] = append(pairs, pair), append(values[pair.Key], pair.Value)
		}
	}
	for key, list := range values {
		values[key] = append(list[:0], Merge(list...))
	}
	for i := range pairs {
		pairs[i].Value = values[pairs[i].Key][0]
	}
	return NewMap(top.At, pairs)
}

// Rewriter copies trees, replacing their leaves. A node that aliases share is visited once.
type Rewriter struct {
	// Leaf replaces a scalar or a Reference.
	Leaf func(*Node) *Node
	// Key, if set, replaces a map's key.
	Key func(Pair) string

	done map[*Node]*Node
}

// Rewrite returns the copy of n.
func (r *Rewriter) Rewrite(n *Node) *Node {
	if done, ok := r.done[n]; ok {
		return done
	}
	var result *Node
	switch n.Kind {
	case List:
		items := make([]*Node, len(n.Items))
		for i, item := range n.Items {
			items[i] = r.Rewrite(item)
		}
		result = NewList(n.At, items)
	case Map:
		pairs := slices.Clone(n.Pairs)
		for i, pair := range pairs {
			if r.Key != nil {
				pairs[i].Key = r.Key(pair)
			}
			pairs[i].Value = r.Rewrite(pair.Value)
		}
		result = NewMap(n.At, pairs)
	default:
		result = r.Leaf(n)
	}
	if r.done == nil {
		r.done = map[*Node]*Node{}
	}
	r.done[n] = result
	return result
}
