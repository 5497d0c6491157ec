package tree

import (
	"io"

	"go.yaml.in/yaml/v3"
)

// WriteYAML writes a map with all aliases written out. It holds one entry in memory at a time.
func (n *Node) WriteYAML(w io.Writer) error {
	for _, pair := range n.Pairs {
		encoder := yaml.NewEncoder(w)
		encoder.SetIndent(2)
		if err := encoder.Encode(NewMap(n.At, []Pair{pair}).yaml()); err != nil {
			return err
		}
		if err := encoder.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) yaml() *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch n.Kind {
	case Null:
		out.Value = "null"
	case String:
		if out.Tag = "!!str"; kindOfPlain(n.Text) != String || n.Text == "<<" {
			out.Style = yaml.DoubleQuotedStyle
		}
	case List:
		out.Kind = yaml.SequenceNode
		for _, item := range n.Items {
			out.Content = append(out.Content, item.yaml())
		}
	case Map:
		out.Kind = yaml.MappingNode
		for _, pair := range n.Pairs {
			out.Content = append(out.Content, (&Node{Kind: String, Text: pair.Key}).yaml(), pair.Value.yaml())
		}
	}
	return out
}
