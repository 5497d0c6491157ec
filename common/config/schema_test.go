package config

import (
	"encoding/json"
	"path"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/featureflags"
)

// schema is the part of JSON Schema, draft 7, that the config needs.
type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Deprecated  bool               `json:"deprecated,omitempty"`
	Type        string             `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Additional  any                `json:"additionalProperties,omitempty"` // false or a *schema
	Definitions definitions        `json:"definitions,omitempty"`
}

type definitions map[string]*schema

func schemaFile(t *testing.T) string {
	known := definitions{}
	root := known.table(rootKey())
	root.Schema, root.Description, root.Definitions = "http://json-schema.org/draft-07/schema#", "Podrunner's config.toml", known
	text, err := json.MarshalIndent(root, "", " ")
	require.NoError(t, err)
	return string(text) + "\n"
}

func (d definitions) table(k *key) *schema {
	table := &schema{Type: "object", Properties: map[string]*schema{}, Additional: false}
	for _, child := range k.children {
		value := d.value(child, child.typ)
		value.Description, value.Deprecated = describe(child.doc, child.unneeded, child.tag.Get("unsupported")), child.unsupported != ""
		if fallback := child.tag.Get("default"); fallback != "" {
			value.Description += " Default: " + fallback + "."
		}
		if child.tag.Get("required") != "" {
			table.Required = append(table.Required, child.name)
		}
		table.Properties[child.name] = value
	}
	return table
}

func (d definitions) value(k *key, t reflect.Type) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch form := shapeOf(t); form {
	case stringShape:
		if choices := k.choices(); len(choices) > 0 {
			return &schema{Enum: append(choices, "")}
		}
		return &schema{Type: "string"}
	case durationShape, portShape:
		return &schema{AnyOf: []*schema{{Type: "string"}, {Type: "integer"}}}
	case oneOrMoreShape:
		return &schema{AnyOf: []*schema{d.value(k, t.Elem()), {Type: "array", Items: d.value(k, t.Elem())}}}
	case listShape:
		return &schema{Type: "array", Items: d.value(k, t.Elem())}
	case mapShape:
		if k.name == "feature_flags" {
			return flagsSchema()
		}
		return &schema{Type: "object", Additional: d.value(k, t.Elem())}
	case tableShape:
		if k.field == nil {
			return d.table(k)
		}
		name := path.Base(t.PkgPath()) + "." + t.Name()
		d[name] = d.table(k)
		return &schema{AllOf: []*schema{{Ref: "#/definitions/" + name}}}
	default:
		types := map[shape]string{integerShape: "integer", numberShape: "number", boolShape: "boolean", dateShape: "string", foreignShape: "object"}
		return &schema{Type: types[form]}
	}
}

func flagsSchema() *schema {
	flags := &schema{Type: "object", Properties: map[string]*schema{}, Additional: false}
	for _, d := range featureflags.All() {
		flags.Properties[string(d.Flag)] = &schema{Type: "boolean", Description: describe(d.Doc, d.Unneeded, d.Unsupported), Deprecated: d.Unsupported != ""}
	}
	return flags
}

func describe(doc, unneeded, unsupported string) string {
	if state := status(unneeded, unsupported); state != works {
		return state + ". " + unneeded + unsupported
	}
	return doc
}
