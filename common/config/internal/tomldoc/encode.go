package tomldoc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// Encode writes a table as an element of the top-level list of that name, in
// the layout that GitLab Runner gives config.toml.
func Encode(name string, table *Node) string {
	var text strings.Builder
	section(&text, "[[%s]]", toml.Key{name}, table)
	return text.String()
}

func section(text *strings.Builder, header string, path toml.Key, table *Node) {
	indent := strings.Repeat("  ", len(path)-1)
	fmt.Fprintf(text, indent+header+"\n", path)
	for _, child := range table.Children {
		if child.Kind != Table && !isTables(child) {
			fmt.Fprintf(text, "%s  %s\n", indent, assignment(child))
		}
	}
	for _, child := range table.Children {
		childPath := append(slices.Clip(path), child.Name)
		if child.Kind == Table {
			section(text, "[%s]", childPath, child)
		} else if isTables(child) {
			for _, element := range child.Children {
				section(text, "[[%s]]", childPath, element)
			}
		}
	}
}

func isTables(n *Node) bool {
	return n.Kind == Array && len(n.Children) > 0 &&
		!slices.ContainsFunc(n.Children, func(element *Node) bool { return element.Kind != Table })
}

func assignment(n *Node) string { return toml.Key{n.Name}.String() + " = " + inline(n) }

func inline(n *Node) string {
	join := func(write func(*Node) string) string {
		parts := make([]string, len(n.Children))
		for i, child := range n.Children {
			parts[i] = write(child)
		}
		return strings.Join(parts, ", ")
	}
	switch n.Kind {
	case Table:
		return "{" + join(assignment) + "}"
	case Array:
		return "[" + join(inline) + "]"
	}
	// The library writes documents only, and fails on no scalar that TOML has.
	line, _ := toml.Marshal(map[string]any{"v": n.Scalar})
	return strings.TrimSuffix(strings.TrimPrefix(string(line), "v = "), "\n")
}
