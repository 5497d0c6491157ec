package tree

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
)

const (
	// maxListNesting is how deep GitLab flattens lists in lists.
	maxListNesting = 10
	maxListLength  = 100_000
)

// Value is a node as a reader meets it: under a keyword, which errors name. A
// method that finds the wrong type fails the report, and returns a zero value.
// A missing value reads as null, and null as the zero value.
type Value struct {
	*Node
	at      Position
	keyword string
	report  *Report
}

// Root starts reading a document.
func Root(report *Report, n *Node) Value { return Value{n, n.At, "", report} }

// With gives the value of another node under the same keyword.
func (v Value) With(n *Node) Value {
	v.Node = n
	return v
}

// Failf fails the report with this value's place and keyword.
func (v Value) Failf(format string, args ...any) {
	if v.keyword == "" {
		v.report.Failf(v.at, format, args...)
		return
	}
	v.report.Failf(v.at, "%s: %w", v.keyword, fmt.Errorf(format, args...))
}

// Notef remarks on this value. The same words are noted once.
func (v Value) Notef(format string, args ...any) { v.report.Notef(v.at, format, args...) }

// Place is where the value's keyword stands.
func (v Value) Place() Position { return v.at }

// In gives the same value, with another report for its errors.
func (v Value) In(report *Report) Value {
	v.report = report
	return v
}

// Failed reports whether any value of the configuration has failed.
func (v Value) Failed() bool { return v.report.Failed() }

// IsSet reports whether the value is there, and not null.
func (v Value) IsSet() bool { return v.Kind != Null }

// Get returns the value under a key. It is null if v is no map.
func (v Value) Get(key string) Value {
	pair, ok := v.Lookup(key)
	if !ok {
		pair = Pair{key, v.at, &Node{At: v.at}}
	}
	return v.under(pair)
}

// Require is Get for a key that must be set.
func (v Value) Require(key string) Value {
	value := v.Get(key)
	if !value.IsSet() {
		v.Failf("%q is missing: add it", key)
	}
	return value
}

func (v Value) under(pair Pair) Value {
	keyword := pair.Key
	if v.keyword != "" {
		keyword = v.keyword + ":" + keyword
	}
	return Value{pair.Value, pair.At, keyword, v.report}
}

func (v Value) expect(wanted string, kinds ...Kind) bool {
	if v.IsSet() && !slices.Contains(kinds, v.Kind) {
		advice := ""
		if v.Kind == Map && slices.Contains(kinds, String) {
			advice = `; put quotes around text that holds ": "`
		}
		v.Failf("want %s, found %s%s", wanted, v.Kind, advice)
		return false
	}
	return v.IsSet()
}

// Entries iterates over a map, up to the first error.
func (v Value) Entries() iter.Seq2[string, Value] {
	v.expect("a map", Map)
	return func(yield func(string, Value) bool) {
		for _, pair := range v.Pairs {
			if v.Failed() || !yield(pair.Key, v.under(pair)) {
				return
			}
		}
	}
}

// Allow checks that the value is a map with no other keys than these.
func (v Value) Allow(keys ...string) Value {
	for key, value := range v.Entries() {
		if !slices.Contains(keys, key) {
			value.Failf("unknown keyword; %s", Advice(key, keys))
		}
	}
	return v
}

// List returns the items of a list, with inner lists flattened. Any other value is a list of one.
func (v Value) List() []Value { return v.flatten(nil, 0) }

// Sequence is List for a keyword that takes nothing but a list.
func (v Value) Sequence() []Value {
	if v.IsSet() && v.Kind != List {
		v.Failf(`want a list, found %s: put it in [ ], or start each item with "- "`, v.Kind)
		return nil
	}
	return v.List()
}

func (v Value) flatten(into []Value, depth int) []Value {
	switch {
	case !v.IsSet() && depth == 0:
		return nil
	case v.Kind != List:
		return append(into, v)
	case depth > maxListNesting:
		v.Failf("lists are nested more than %d deep: flatten them", maxListNesting)
		return into
	}
	for _, item := range v.Items {
		if len(into) >= maxListLength {
			v.Failf("with its aliases written out, the list has more than %d items: nest fewer of them", maxListLength)
			break
		}
		into = Value{item, item.At, v.keyword, v.report}.flatten(into, depth+1)
	}
	return into
}

// Str returns a scalar as it was written.
func (v Value) Str() string {
	if !v.expect("text", String, Number, Bool) {
		return ""
	}
	return v.Text
}

// Scalar returns a scalar as GitLab stores it in a variable.
func (v Value) Scalar() string {
	if !v.expect("text", String, Number, Bool) {
		return ""
	}
	return v.Canonical()
}

// OnlyStr is Str for a keyword that takes neither a number nor true or false.
func (v Value) OnlyStr() string {
	if v.Kind == Number || v.Kind == Bool {
		v.Failf("want text, found %s: put quotes around %s", v.Kind, v.Text)
	}
	return v.Str()
}

// Strings returns the texts of List.
func (v Value) Strings() []string { return texts(v.List(), Value.Str) }

// Lines is Strings for a script.
func (v Value) Lines() []string { return texts(v.List(), Value.OnlyStr) }

// Texts returns the texts of Sequence.
func (v Value) Texts() []string { return texts(v.Sequence(), Value.OnlyStr) }

func texts(items []Value, read func(Value) string) []string {
	var list []string
	for _, item := range items {
		if item.IsSet() {
			list = append(list, read(item))
		}
	}
	return list
}

// OneOf returns a text that must be one of the choices, or "" if it is not set.
func (v Value) OneOf(choices ...string) string {
	text := v.Str()
	if v.IsSet() && !v.Failed() && !slices.Contains(choices, text) {
		v.Failf("unknown value %q; %s", text, Advice(text, choices))
	}
	return text
}

// BoolOr returns a boolean, or the fallback if it is not set.
func (v Value) BoolOr(fallback bool) bool {
	if !v.expect("true or false", Bool) {
		return fallback
	}
	return v.Canonical() == "true"
}

// Int returns a whole number within the bounds, or 0 if it is not set.
func (v Value) Int(least, most int) int {
	if !v.expect("a number", Number) {
		return 0
	}
	number, err := strconv.Atoi(v.Canonical())
	if err != nil || number < least || number > most {
		v.Failf("want a whole number from %d to %d, found %s", least, most, v.Text)
		return 0
	}
	return number
}
