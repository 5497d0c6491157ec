package main

import (
	"encoding/json"
	"path"
	"reflect"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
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

func schemaFile(root *keys.Key) (string, error) {
	known := definitions{}
	file := known.table(root)
	file.Schema, file.Description, file.Definitions = "http://json-schema.org/draft-07/schema#", "Podrunner's config.toml", known
	text, err := json.MarshalIndent(file, "", " ")
	return string(text) + "\n", err
}

func (d definitions) table(k *keys.Key) *schema {
	table := &schema{Type: "object", Properties: map[string]*schema{}, Additional: false}
	for _, child := range k.Children {
		value := d.value(child, child.Type)
		value.Description, value.Deprecated = describe(child.Doc, child.Unneeded, child.Tag.Get("unsupported")), child.Unsupported != ""
		if fallback := child.Tag.Get("default"); fallback != "" {
			value.Description += " Default: " + fallback + "."
		}
		if child.Tag.Get("required") != "" {
			table.Required = append(table.Required, child.Name)
		}
		table.Properties[child.Name] = value
	}
	return table
}

func (d definitions) value(k *keys.Key, t reflect.Type) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch form := keys.ShapeOf(t); form {
	case keys.StringShape:
		if choices := k.Choices(); len(choices) > 0 {
			return &schema{Enum: append(choices, "")}
		}
		return &schema{Type: "string"}
	case keys.DurationShape, keys.PortShape:
		return &schema{AnyOf: []*schema{{Type: "string"}, {Type: "integer"}}}
	case keys.OneOrMoreShape:
		return &schema{AnyOf: []*schema{d.value(k, t.Elem()), {Type: "array", Items: d.value(k, t.Elem())}}}
	case keys.ListShape:
		return &schema{Type: "array", Items: d.value(k, t.Elem())}
	case keys.MapShape:
		if k.Name == "feature_flags" {
			return flagsSchema()
		}
		return &schema{Type: "object", Additional: d.value(k, t.Elem())}
	case keys.TableShape:
		if k.Field == nil {
			return d.table(k)
		}
		name := path.Base(t.PkgPath()) + "." + t.Name()
		d[name] = d.table(k)
		return &schema{AllOf: []*schema{{Ref: "#/definitions/" + name}}}
	default:
		types := map[keys.Shape]string{keys.IntegerShape: "integer", keys.NumberShape: "number", keys.BoolShape: "boolean", keys.DateShape: "string", keys.UncheckedShape: "object"}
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
