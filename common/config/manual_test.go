package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/featureflags"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the manual")

var handWritten = regexp.MustCompile(`(?s)^.*<!-- The rest is generated[^\n]*\n`)

func TestManualIsCurrent(t *testing.T) {
	for name, generated := range map[string]string{
		"configuration.md":   keysPage(),
		"feature-flags.md":   flagsPage(),
		"config.schema.json": schemaFile(t),
	} {
		t.Run(name, func(t *testing.T) {
			path := "../../docs/" + name
			old, _ := os.ReadFile(path)
			want := string(handWritten.Find(old)) + generated
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
				return
			}
			assert.Equal(t, want, string(old), "stale: run go generate ./common/config")
		})
	}
}

const (
	works        = "Work"
	notNeeded    = "Not needed"
	notSupported = "Not supported"
)

func status(unneeded, unsupported string) string {
	switch {
	case unneeded != "":
		return notNeeded
	case unsupported != "":
		return notSupported
	}
	return works
}

func countsTable(subject string, counts map[string]int) string {
	return fmt.Sprintf("| | %s | %s | %s |\n|---|---|---|---|\n| %s | %d | %d | %d |\n",
		works, notNeeded, notSupported, subject, counts[works], counts[notNeeded], counts[notSupported])
}

func keysPage() string {
	counts, rows := map[string]int{}, map[string]string{}
	rootKey().walk(func(k *key) {
		if shapeOf(k.typ) == foreignShape && k.unsupported == "" {
			return
		}
		state := status(k.unneeded, k.unsupported)
		if len(k.children) == 0 {
			counts[state]++
		}
		if k.unneeded != "" || k.unsupported != "" && k.parent.unsupported == "" {
			rows[state] += fmt.Sprintf("| `%s` | %s |\n", k.path(), code(k.unneeded+k.unsupported))
		}
	})
	var page strings.Builder
	fmt.Fprintf(&page, "\n## Status\n\n%s\nEach key that holds a value counts once for each table that may have it. A table whose keys are not checked counts as one. [Feature flags](feature-flags.md) have a page of their own.\n", countsTable("Keys", counts))
	fmt.Fprintf(&page, "\n| %s | Why |\n|---|---|\n%s", notNeeded, rows[notNeeded])
	fmt.Fprintf(&page, "\n| %s | What happens instead |\n|---|---|\n%s", notSupported, rows[notSupported])
	page.WriteString("\n## Global keys\n")
	writeTable(&page, rootKey(), map[reflect.Type]*key{})
	return page.String()
}

// writeTable gives a section to a table and to each under it, and refers back for a type that has had one.
func writeTable(page *strings.Builder, table *key, written map[reflect.Type]*key) {
	if first, ok := written[elementType(table.typ)]; ok {
		fmt.Fprintf(page, "\nThe keys are those of `%s`.\n", first.header())
		return
	}
	written[elementType(table.typ)] = table
	var rows string
	var tables []*key
	for _, k := range table.children {
		switch {
		case k.field == nil:
		case len(k.children) > 0 && !k.children[0].native:
			tables = append(tables, k)
		default:
			doc := k.doc
			if choices := k.choices(); len(choices) > 0 {
				doc += " One of `" + strings.Join(choices, "`, `") + "`."
			}
			if k.tag.Get("required") != "" {
				doc += " Required."
			}
			rows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", k.name, typeName(k), code(k.tag.Get("default")), code(doc))
		}
	}
	if rows != "" {
		page.WriteString("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" + rows)
	}
	for _, k := range tables {
		fmt.Fprintf(page, "\n%s `%s`\n", strings.Repeat("#", min(strings.Count(k.path(), ".")+2, 4)), k.header())
		if k.doc != "" {
			fmt.Fprintf(page, "\n%s\n", code(k.doc))
		}
		writeTable(page, k, written)
	}
}

func typeName(k *key) string {
	names := map[shape]string{stringShape: "string", integerShape: "integer", boolShape: "boolean", durationShape: "duration",
		dateShape: "date", oneOrMoreShape: "string or list", listShape: "list", mapShape: "table", tableShape: "table"}
	if k.tag.Get("check") == "quantity" {
		return "quantity"
	}
	return names[shapeOf(k.typ)]
}

// identifier finds what a doc tag, which cannot hold backquotes, would have put in them.
var identifier = regexp.MustCompile("`[^`]*`|'gitlab-runner [^']*'|\\[runners[\\w.]*\\]|--[\\w-]+|\\$NAME|\\*+|\\b\\w+_[\\w*]+(=\\w+)?")

func code(text string) string {
	return identifier.ReplaceAllStringFunc(text, func(name string) string { return "`" + strings.Trim(name, "'`") + "`" })
}

func flagsPage() string {
	counts, rows := map[string]int{}, map[string]string{}
	var foreign []string
	for _, d := range featureflags.All() {
		if d.Foreign {
			foreign = append(foreign, string(d.Flag))
			continue
		}
		state, text := status(d.Unneeded, d.Unsupported), cmp.Or(d.Doc, d.Unneeded, d.Unsupported)
		if d.TableOnly && state == works {
			text += " Read from `[runners.feature_flags]` only."
		}
		counts[state]++
		rows[state] += fmt.Sprintf("| `%s` | %t | %s |\n", d.Flag, d.Default, text)
	}
	page := "\n" + countsTable("Flags", counts)
	for _, section := range [][3]string{
		{works, "Flags that work", "When it is on"},
		{notNeeded, "Flags that are not needed", "Why"},
		{notSupported, "Flags that are not supported", "What happens instead, with a warning"},
	} {
		page += fmt.Sprintf("\n## %s\n\n| Flag | Default | %s |\n|---|---|---|\n%s", section[1], section[2], rows[section[0]])
	}
	return page + "\n## Flags of other executors\n\nThese are accepted and passed to scripts, and change nothing: `" + strings.Join(foreign, "`, `") + "`.\n"
}

func TestEveryKeyHasOneStatus(t *testing.T) {
	rootKey().walk(func(k *key) {
		if shapeOf(k.typ) == foreignShape && k.unsupported == "" {
			return
		}
		assert.Equal(t, k.field != nil, status(k.unneeded, k.unsupported) == works, "%s: code can read a key if, and only if, it works", k.path())
		if k.field != nil && !k.native && len(k.children) == 0 {
			assert.Regexp(t, `^[^{}]+\.$`, k.doc, k.path())
		}
		if check := k.tag.Get("check"); check != "" && check != "positive" {
			assert.Contains(t, textChecks, check, k.path())
		}
		assert.Same(t, k, k.parent.child(k.name), "%s is defined twice", k.path())
	})
}
