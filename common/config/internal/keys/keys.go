// Package keys turns the tags of the config's types into a tree of its keys, which
// the decoder, the flags and the manual all read.
package keys

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Shape is what a key's value looks like, in words that fit a message.
type Shape string

// The shapes.
const (
	StringShape    Shape = "a string"
	IntegerShape   Shape = "an integer"
	NumberShape    Shape = "a number"
	BoolShape      Shape = "true or false"
	DurationShape  Shape = "a duration"
	DateShape      Shape = "a date"
	PortShape      Shape = "a port's number or name"
	OneOrMoreShape Shape = "a string or a list of strings"
	ListShape      Shape = "a list"
	MapShape       Shape = "a table of names and values"
	TableShape     Shape = "a table"
	UncheckedShape Shape = "a table whose keys are not checked"
)

// OneOrMore is a list that may be written as a single string.
type OneOrMore []string

// Unchecked is a table whose keys are left alone: another executor's, or one of a feature that this runner lacks.
type Unchecked struct{}

var namedShapes = map[reflect.Type]Shape{
	reflect.TypeFor[time.Duration]():      DurationShape,
	reflect.TypeFor[time.Time]():          DateShape,
	reflect.TypeFor[intstr.IntOrString](): PortShape,
	reflect.TypeFor[OneOrMore]():          OneOrMoreShape,
	reflect.TypeFor[Unchecked]():          UncheckedShape,
}

// ShapeOf returns the Shape of a type, or of the type that it points to.
func ShapeOf(t reflect.Type) Shape {
	if named, ok := namedShapes[t]; ok {
		return named
	}
	switch t.Kind() {
	case reflect.Pointer:
		return ShapeOf(t.Elem())
	case reflect.String:
		return StringShape
	case reflect.Bool:
		return BoolShape
	case reflect.Float64:
		return NumberShape
	case reflect.Slice:
		return ListShape
	case reflect.Map:
		return MapShape
	case reflect.Struct:
		return TableShape
	}
	return IntegerShape
}

// Key is one key of config.toml, as the types' tags define it.
type Key struct {
	Name   string
	Parent *Key
	Type   reflect.Type
	Tag    reflect.StructTag
	// Field leads from the parent's struct to the value. It is nil where no code reads it.
	Field []int
	// Native marks the fields of Kubernetes' own types.
	Native bool

	Doc, Unneeded, Unsupported string
	// Children are the keys of a table, or of each table in a list.
	Children []*Key
}

// Root returns the key that stands for a whole file of type T.
func Root[T any]() *Key {
	root := &Key{Type: reflect.TypeFor[T]()}
	root.addFields(root.Type, inlining{})
	return root
}

// inlining describes a struct whose keys appear as keys of the table around it.
type inlining struct {
	prefix  string
	field   []int
	docs    []string
	without string
}

func (k *Key) addFields(t reflect.Type, way inlining) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("toml"), ",")
		native := field.Tag.Get("json") != ""
		if native {
			name, options, _ = strings.Cut(field.Tag.Get("json"), ",")
			name = SnakeCase(name)
		}
		index := slices.Concat(way.field, field.Index)
		switch {
		case name != "" && name == way.without:
		case options == "inline":
			without := cmp.Or(field.Tag.Get("without"), way.without)
			k.addFields(field.Type, inlining{way.prefix + name, index, append(slices.Clip(way.docs), field.Tag.Get("doc")), without})
		case name != "":
			child := &Key{Name: way.prefix + name, Parent: k, Type: field.Type, Tag: field.Tag, Native: native}
			if field.IsExported() {
				child.Field = index
			}
			child.describe(way.docs)
			if table := ElementType(field.Type); ShapeOf(table) == TableShape {
				child.addFields(table, inlining{})
			}
			k.Children = append(k.Children, child)
		}
	}
}

func (k *Key) describe(outerDocs []string) {
	k.Doc = k.Tag.Get("doc")
	for i, doc := range outerDocs {
		k.Doc = strings.ReplaceAll(k.Doc, "{"+string(rune('1'+i))+"}", doc)
	}
	if k.Unneeded = k.Tag.Get("unneeded"); k.Unneeded == "" {
		k.Unsupported = cmp.Or(k.Tag.Get("unsupported"), k.Parent.Unsupported)
	}
}

// ElementType returns the type that is inside any pointers and lists.
func ElementType(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t
}

// Child finds a key of a table in any letter case, or returns nil.
func (k *Key) Child(name string) *Key {
	for _, child := range k.Children {
		if strings.EqualFold(child.Name, name) {
			return child
		}
	}
	return nil
}

// Path is the key's dotted name, as in a [header].
func (k *Key) Path() string {
	if k.Parent == nil || k.Parent.Parent == nil {
		return k.Name
	}
	return k.Parent.Path() + "." + k.Name
}

// Header is how a table is opened in the file.
func (k *Key) Header() string {
	switch {
	case k.Parent == nil:
		return "the top of the file"
	case ShapeOf(k.Type) == ListShape:
		return "[[" + k.Path() + "]]"
	}
	return "[" + k.Path() + "]"
}

// Walk visits the keys under k, each before its own.
func (k *Key) Walk(visit func(*Key)) {
	for _, child := range k.Children {
		visit(child)
		child.Walk(visit)
	}
}

// Choices are the values that the key may take, or none if it may take any.
func (k *Key) Choices() []string { return strings.Fields(k.Tag.Get("oneof")) }

// SnakeCase turns a name such as httpGet into http_get.
func SnakeCase(name string) string {
	var text strings.Builder
	var last rune
	for _, r := range name {
		if unicode.IsUpper(r) && (unicode.IsLower(last) || unicode.IsDigit(last)) {
			text.WriteByte('_')
		}
		text.WriteRune(unicode.ToLower(r))
		last = r
	}
	return text.String()
}
