package main

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/featureflags"
)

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

func keysPage(root *keys.Key) string {
	counts, rows := map[string]int{}, map[string]string{}
	root.Walk(func(k *keys.Key) {
		if keys.ShapeOf(k.Type) == keys.UncheckedShape && k.Unsupported == "" {
			return
		}
		state := status(k.Unneeded, k.Unsupported)
		if len(k.Children) == 0 {
			counts[state]++
		}
		if k.Unneeded != "" || k.Unsupported != "" && k.Parent.Unsupported == "" {
			rows[state] += fmt.Sprintf("| `%s` | %s |\n", k.Path(), code(k.Unneeded+k.Unsupported))
		}
	})
	var page strings.Builder
	fmt.Fprintf(&page, "\n## Status\n\n%s\nA key that several tables have counts once for each of them. An unsupported table counts as one key. [Feature flags](feature-flags.md) have a page of their own.\n", countsTable("Keys", counts))
	fmt.Fprintf(&page, "\n| %s | Why |\n|---|---|\n%s", notNeeded, rows[notNeeded])
	fmt.Fprintf(&page, "\n| %s | What happens instead |\n|---|---|\n%s", notSupported, rows[notSupported])
	page.WriteString("\n## Global keys\n")
	writeTable(&page, root, map[reflect.Type]*keys.Key{})
	return page.String()
}

// writeTable gives a section to a table and to each under it, and refers back for a type that has had one.
func writeTable(page *strings.Builder, table *keys.Key, written map[reflect.Type]*keys.Key) {
	if first, ok := written[keys.ElementType(table.Type)]; ok {
		fmt.Fprintf(page, "\nThe keys are those of `%s`.\n", first.Header())
		return
	}
	written[keys.ElementType(table.Type)] = table
	var rows string
	var tables []*keys.Key
	for _, k := range table.Children {
		switch {
		case k.Field == nil:
		case len(k.Children) > 0 && !k.Children[0].Native:
			tables = append(tables, k)
		default:
			doc := k.Doc
			if choices := k.Choices(); len(choices) > 0 {
				doc += " One of `" + strings.Join(choices, "`, `") + "`."
			}
			if k.Tag.Get("required") != "" {
				doc += " Required."
			}
			rows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", k.Name, typeName(k), code(k.Tag.Get("default")), code(doc))
		}
	}
	if rows != "" {
		page.WriteString("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n" + rows)
	}
	for _, k := range tables {
		fmt.Fprintf(page, "\n%s `%s`\n", strings.Repeat("#", min(strings.Count(k.Path(), ".")+2, 4)), k.Header())
		if k.Doc != "" {
			fmt.Fprintf(page, "\n%s\n", code(k.Doc))
		}
		writeTable(page, k, written)
	}
}

func typeName(k *keys.Key) string {
	names := map[keys.Shape]string{keys.StringShape: "string", keys.IntegerShape: "integer", keys.BoolShape: "boolean", keys.DurationShape: "duration",
		keys.DateShape: "date", keys.OneOrMoreShape: "string or list", keys.ListShape: "list", keys.MapShape: "table", keys.TableShape: "table"}
	if k.Tag.Get("check") == "quantity" {
		return "quantity"
	}
	return names[keys.ShapeOf(k.Type)]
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
