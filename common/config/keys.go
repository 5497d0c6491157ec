package config

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// shape is what a key's value looks like, in words that fit a message.
type shape string

const (
	stringShape    shape = "a string"
	integerShape   shape = "an integer"
	numberShape    shape = "a number"
	boolShape      shape = "true or false"
	durationShape  shape = "a duration"
	dateShape      shape = "a date"
	portShape      shape = "a port's number or name"
	oneOrMoreShape shape = "a string or a list of strings"
	listShape      shape = "a list"
	mapShape       shape = "a table of names and values"
	tableShape     shape = "a table"
	foreignShape   shape = "another executor's table"
)

var namedShapes = map[reflect.Type]shape{
	reflect.TypeFor[time.Duration]():      durationShape,
	reflect.TypeFor[time.Time]():          dateShape,
	reflect.TypeFor[intstr.IntOrString](): portShape,
	reflect.TypeFor[OneOrMore]():          oneOrMoreShape,
	reflect.TypeFor[foreign]():            foreignShape,
}

func shapeOf(t reflect.Type) shape {
	if named, ok := namedShapes[t]; ok {
		return named
	}
	switch t.Kind() {
	case reflect.Pointer:
		return shapeOf(t.Elem())
	case reflect.String:
		return stringShape
	case reflect.Bool:
		return boolShape
	case reflect.Float64:
		return numberShape
	case reflect.Slice:
		return listShape
	case reflect.Map:
		return mapShape
	case reflect.Struct:
		return tableShape
	}
	return integerShape
}

// key is one key of config.toml, as the types' tags define it.
type key struct {
	name   string
	parent *key
	typ    reflect.Type
	tag    reflect.StructTag
	// field leads from the parent's struct to the value. It is nil where no code reads it.
	field []int
	// native marks the fields of Kubernetes' own types.
	native bool

	doc, unneeded, unsupported string
	// children are the keys of a table, or of each table in a list.
	children []*key
}

// rootKey stands for the file itself.
var rootKey = sync.OnceValue(func() *key {
	root := &key{typ: reflect.TypeFor[Config]()}
	root.addFields(root.typ, inlining{})
	return root
})

func runnerKey() *key { return rootKey().child("runners") }

// inlining is the way from a table to a struct whose keys are lifted into it.
type inlining struct {
	prefix  string
	field   []int
	docs    []string
	without string
}

func (k *key) addFields(t reflect.Type, way inlining) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("toml"), ",")
		native := field.Tag.Get("json") != ""
		if native {
			name, options, _ = strings.Cut(field.Tag.Get("json"), ",")
			name = snakeCase(name)
		}
		index := slices.Concat(way.field, field.Index)
		switch {
		case name != "" && name == way.without:
		case options == "inline":
			without := cmp.Or(field.Tag.Get("without"), way.without)
			k.addFields(field.Type, inlining{way.prefix + name, index, append(slices.Clip(way.docs), field.Tag.Get("doc")), without})
		case name != "":
			child := &key{name: way.prefix + name, parent: k, typ: field.Type, tag: field.Tag, native: native}
			if field.IsExported() {
				child.field = index
			}
			child.describe(way.docs)
			if table := elementType(field.Type); shapeOf(table) == tableShape {
				child.addFields(table, inlining{})
			}
			k.children = append(k.children, child)
		}
	}
}

func (k *key) describe(outerDocs []string) {
	k.doc = k.tag.Get("doc")
	for i, doc := range outerDocs {
		k.doc = strings.ReplaceAll(k.doc, "{"+string(rune('1'+i))+"}", doc)
	}
	if k.unneeded = k.tag.Get("unneeded"); k.unneeded == "" {
		k.unsupported = cmp.Or(k.tag.Get("unsupported"), k.parent.unsupported)
	}
}

// elementType looks through pointers and lists.
func elementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

func (k *key) child(name string) *key {
	for _, child := range k.children {
		if strings.EqualFold(child.name, name) {
			return child
		}
	}
	return nil
}

// path is the key's dotted name, as in a [header].
func (k *key) path() string {
	if k.parent == nil || k.parent.parent == nil {
		return k.name
	}
	return k.parent.path() + "." + k.name
}

// header is how a table is opened in the file.
func (k *key) header() string {
	switch {
	case k.parent == nil:
		return "the top of the file"
	case shapeOf(k.typ) == listShape:
		return "[[" + k.path() + "]]"
	}
	return "[" + k.path() + "]"
}

// walk visits the keys under k, each before its own.
func (k *key) walk(visit func(*key)) {
	for _, child := range k.children {
		visit(child)
		child.walk(visit)
	}
}

func (k *key) choices() []string { return strings.Fields(k.tag.Get("oneof")) }

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func snakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}"))
}
