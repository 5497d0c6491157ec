package tomldoc

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, text string) *Document {
	t.Helper()
	doc, err := Parse([]byte(text))
	require.NoError(t, err, text)
	return doc
}

func TestPositions(t *testing.T) {
	doc := parse(t, `[[r]]
  a = 1
[[r]]
  "é".b = [ # one
     1, [], {c = 2}]
  [r.d]
`)
	second := doc.Root.Child("R").Children[1]
	list := second.Child("é").Child("b")
	for want, node := range map[[2]int]*Node{
		{3, 3}: second, {4, 7}: list, {5, 6}: list.Children[0], {5, 9}: list.Children[1],
		{5, 14}: list.Children[2].Child("c"), {6, 6}: second.Child("d"),
	} {
		line, column := doc.Position(node.Offset)
		assert.Equal(t, want, [2]int{line, column})
	}
}

func TestSyntaxErrors(t *testing.T) {
	for text, want := range map[string]string{
		"a = 1\na = 2":                        `2:1: "a" is already defined on line 1`,
		"[a]\n[b]\n[a]":                       `3:2: "a" is already defined on line 1`,
		"[a]\n[[a]]":                          `2:3: "a" is already defined on line 1`,
		"a = []\n[[a]]":                       `2:3: "a" is already defined on line 1`,
		"a = 1\n[a.b]":                        `2:2: "a" is already defined on line 1`,
		"a = 1\nb = \"open":                   "2:",
		"a = 99999999999999999999":            "1:5:",
		"a = " + strings.Repeat("[", 1<<20):   "nested more than",
		strings.Repeat("a.", 1<<10) + "a = 1": "1:65: nested more than 32 levels deep",
		"[" + strings.Repeat("a", maxPathLength) + "]\nb = 1": "2:1: a key, with its tables' names, is over the limit of 1024 bytes",
		strings.Repeat("[[a]]\n", maxValues):                  "200000:3: the file is over the limit of 200000 values",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestEdits(t *testing.T) {
	entry := &Node{Kind: Table, Children: []*Node{
		{Name: "sub.table", Kind: Table, Children: []*Node{NewScalar("on", true)}},
		NewScalar("text", "a \"b\"\n"),
	}}
	element := func(d *Document, i int) *Node { return d.Root.Child("r").Children[i] }
	set := func(d *Document) []Edit {
		table := element(d, 0)
		return []Edit{d.Set(table, table.Child("a"), NewScalar("a", "new")), d.Set(table, table.Child("a"), NewScalar("z", int64(9)))}
	}
	appendEntry := func(d *Document) []Edit { return []Edit{d.Append("r", entry)} }
	removeFirst := func(d *Document) []Edit { return d.Remove(element(d, 0)) }
	for name, test := range map[string]struct {
		before, after string
		edit          func(*Document) []Edit
	}{
		"set under a header": {"[[r]]\n\tA = 'old' # why\n\tb = 2", "[[r]]\n\tA = \"new\" # why\n\tz = 9\n\tb = 2", set},
		"set inline":         {"r = [{a = 1, b = 2}]", `r = [{a = "new", z = 9, b = 2}]`, set},
		"append to a file":   {"# top", "# top\n\n[[r]]\n  text = \"a \\\"b\\\"\\n\"\n  [r.\"sub.table\"]\n    on = true\n", appendEntry},
		"append inline":      {"r = [{}, # c\n]", "r = [{}, {\"sub.table\" = {on = true}, text = \"a \\\"b\\\"\\n\"}, # c\n]", appendEntry},
		"remove inline":      {"r = [{a = [1]}, {a = 2}]", "r = [ {a = 2}]", removeFirst},
		"remove scattered sections": {
			"# top\n[[r]]\n# inside\na = 1 # own\nx = {}\n[other]\nb = 1\n[[r.list]]\n[r.x.y]\nc = '''\n[[r]]'''\n\n# next\n[[r]]\na = 2\n",
			"# top\n[other]\nb = 1\n\n# next\n[[r]]\na = 2\n", removeFirst,
		},
	} {
		t.Run(name, func(t *testing.T) {
			doc := parse(t, test.before)
			assert.Equal(t, test.after, string(doc.Apply(test.edit(doc)...)))
			parse(t, test.after)
		})
	}
}

// canonical is a tree's content, whatever its layout and order.
func canonical(n *Node) string {
	if n.Scalar != nil {
		return inline(n)
	}
	var parts []string
	for _, child := range n.Children {
		parts = append(parts, child.Name+"="+canonical(child))
	}
	if n.Kind == Table {
		slices.Sort(parts)
	}
	return string(n.Kind) + "(" + strings.Join(parts, ",") + ")"
}

// FuzzEdits holds that any document's tree survives Encode, and that removing
// an element and appending it again changes nothing but its place.
func FuzzEdits(f *testing.F) {
	f.Add("x = 1.5\n[[r]]\na.b = 'c' # d\n[o]\n[[r.l]]\nt = 2020-01-01T00:00:00Z\n[[r]]\n")
	f.Add("r = [ # c\n {a = [[], {}], b = \"\"\"x\n\"\"\"} , # d\n {}, ]\n")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Parse([]byte(text))
		if err != nil {
			require.ErrorAs(t, err, new(*SyntaxError))
			return
		}
		if again, err := Parse([]byte(Encode("all", doc.Root))); err != nil {
			require.Regexp(t, "levels deep|over the limit", err.Error())
		} else {
			require.Equal(t, canonical(doc.Root), canonical(again.Root.Children[0].Children[0]))
		}

		list := doc.Root.Child("r")
		if list == nil || !isTables(list) || len(list.Children) < 2 {
			return
		}
		first := list.Children[0]
		shorter := parse(t, string(doc.Apply(doc.Remove(first)...)))
		moved := parse(t, string(shorter.Apply(shorter.Append(list.Name, first))))
		list.Children = append(list.Children[1:], first)
		require.Equal(t, canonical(doc.Root), canonical(moved.Root))
	})
}
