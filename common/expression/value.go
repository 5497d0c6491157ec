package expression

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// kind is a value's type. Values of different kinds compare in this order.
type kind int

const (
	nullKind kind = iota
	booleanKind
	numberKind
	stringKind
	arrayKind
	objectKind
)

func (k kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an array", "an object"}[k]
}

type value interface {
	kind() kind
	truthy() bool
	// String is what the value is in a text.
	String() string
}

type (
	null    struct{}
	boolean bool
	text    string
	array   []value

	number struct {
		value float64
		// spelling keeps an input's digits, which a float may not hold.
		spelling string
	}
	object struct {
		// keys are in the order in which they were written.
		keys   []string
		values map[string]value
	}
)

func (null) kind() kind    { return nullKind }
func (boolean) kind() kind { return booleanKind }
func (number) kind() kind  { return numberKind }
func (text) kind() kind    { return stringKind }
func (array) kind() kind   { return arrayKind }
func (object) kind() kind  { return objectKind }

func (null) truthy() bool      { return false }
func (b boolean) truthy() bool { return bool(b) }
func (n number) truthy() bool  { return n.value != 0 }
func (t text) truthy() bool    { return t != "" }
func (a array) truthy() bool   { return len(a) > 0 }
func (o object) truthy() bool  { return len(o.keys) > 0 }

func (null) String() string      { return "<null>" }
func (b boolean) String() string { return strconv.FormatBool(bool(b)) }
func (t text) String() string    { return string(t) }
func (a array) String() string   { return encode(a) }
func (o object) String() string  { return encode(o) }

func (n number) String() string {
	switch size := math.Abs(n.value); {
	case n.spelling != "":
		return n.spelling
	case size == 0:
		return "0" // and not -0
	case size < 1e-6 || size >= 1e21:
		return strconv.FormatFloat(n.value, 'g', -1, 64)
	}
	return strconv.FormatFloat(n.value, 'f', -1, 64)
}

func (o *object) set(key string, v value) {
	if o.values == nil {
		o.values = map[string]value{}
	}
	if o.values[key] == nil {
		o.keys = append(o.keys, key)
	}
	o.values[key] = v
}

func (o object) valuesAt(keys []string) []value {
	values := make([]value, len(keys))
	for i, key := range keys {
		values[i] = o.values[key]
	}
	return values
}

func compare(a, b value) int {
	if a.kind() != b.kind() {
		return cmp.Compare(a.kind(), b.kind())
	}
	switch a := a.(type) {
	case number:
		return cmp.Compare(a.value, b.(number).value)
	case array:
		return slices.CompareFunc(a, b.(array), compare)
	case object:
		b := b.(object)
		keys := slices.Sorted(maps.Keys(a.values))
		if order := cmp.Or(cmp.Compare(len(a.keys), len(b.keys)), slices.Compare(keys, slices.Sorted(maps.Keys(b.values)))); order != 0 {
			return order
		}
		return slices.CompareFunc(a.valuesAt(keys), b.valuesAt(keys), compare)
	}
	return strings.Compare(a.String(), b.String()) // "false" is before "true"
}

// decode reads an input, which is valid JSON or absent. Unlike json.Unmarshal, it keeps the order of keys.
func decode(content json.RawMessage) value {
	if !json.Valid(content) {
		return null{}
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	return decodeNext(decoder)
}

func decodeNext(decoder *json.Decoder) value {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case bool:
		return boolean(token)
	case string:
		return text(token)
	case json.Number:
		n, _ := token.Float64() // One that is too large fails the operator that uses it.
		return number{n, token.String()}
	case json.Delim:
		var items array
		for decoder.More() {
			items = append(items, decodeNext(decoder))
		}
		if end, _ := decoder.Token(); end == json.Delim(']') {
			return items
		}
		var o object
		for pair := range slices.Chunk(items, 2) {
			o.set(pair[0].String(), pair[1])
		}
		return o
	}
	return null{}
}

func encode(v value) string {
	var out bytes.Buffer
	writeJSON(&out, v)
	return out.String()
}

func writeJSON(out *bytes.Buffer, v value) {
	switch v := v.(type) {
	case null:
		out.WriteString("null")
	case text:
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(string(v)) // A string always encodes.
		out.Truncate(out.Len() - len("\n"))
	case array:
		out.WriteByte('[')
		for i, item := range v {
			if i > 0 {
				out.WriteByte(',')
			}
			writeJSON(out, item)
		}
		out.WriteByte(']')
	case object:
		out.WriteByte('{')
		for i, key := range v.keys {
			if i > 0 {
				out.WriteByte(',')
			}
			writeJSON(out, text(key))
			out.WriteByte(':')
			writeJSON(out, v.values[key])
		}
		out.WriteByte('}')
	default:
		out.WriteString(v.String())
	}
}
