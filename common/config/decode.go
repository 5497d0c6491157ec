package config

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

var rootKey = sync.OnceValue(keys.Root[Config])

func runnerKey() *keys.Key { return rootKey().Child("runners") }

// decoder puts a document's values into the types, and notes all that is wrong on the way.
type decoder struct {
	report
	// strict adds the checks that are lint's alone.
	strict bool
	// hasProblem holds the elements of lists in which something is wrong.
	hasProblem map[*tomldoc.Node]bool
}

// written remembers which node set each key, to catch a second spelling of it.
type written map[*keys.Key]*tomldoc.Node

func (d *decoder) table(k *keys.Key, node *tomldoc.Node, target reflect.Value, seen written) {
	for _, child := range node.Children {
		childKey := k.Child(child.Name)
		if childKey == nil {
			if !d.full() { // looking for what was meant is the costly part
				d.warn(child, "%s", unknownKey(k, child.Name))
			}
			continue
		}
		// A table that is spelt in two ways is merged. For any other value, we cannot tell which one is meant.
		first, isTable := seen[childKey], keys.ShapeOf(childKey.Type) == keys.TableShape || keys.ShapeOf(childKey.Type) == keys.MapShape
		if first != nil && !isTable {
			d.fail(child, "%s is written both as %q and, on line %d, as %q: spell it the same way throughout",
				childKey.Path(), child.Name, d.line(first), first.Name)
			continue
		}
		seen[childKey] = child
		field := reflect.New(childKey.Type).Elem()
		if childKey.Field != nil {
			field = target.FieldByIndex(childKey.Field)
		}
		if d.value(childKey, child, field, seen) && childKey.Unsupported != "" && k.Unsupported == "" && asksForSomething(childKey, child) {
			d.warn(child, "%s is not supported. %s", childKey.Path(), childKey.Unsupported)
		}
	}
}

// asksForSomething is false for the empty tables and defaults that `register` writes.
func asksForSomething(k *keys.Key, node *tomldoc.Node) bool {
	if k == nil || k.Unneeded != "" {
		return false
	}
	if keys.ShapeOf(k.Type) != keys.TableShape {
		return !node.IsZero()
	}
	for _, child := range node.Children {
		if asksForSomething(k.Child(child.Name), child) {
			return true
		}
	}
	return false
}

// value decodes a key's value, or an element of it, and reports whether it had the right shape.
func (d *decoder) value(k *keys.Key, node *tomldoc.Node, target reflect.Value, seen written) bool {
	if target.Kind() == reflect.Pointer {
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		target = target.Elem()
	}
	switch want := keys.ShapeOf(target.Type()); {
	case want == keys.UncheckedShape:
	case want == keys.TableShape && node.Kind == tomldoc.Table:
		d.table(k, node, target, seen)
		d.checkTable(k, node, target)
	case want == keys.MapShape && node.Kind == tomldoc.Table:
		d.entries(k, node, target)
	case want == keys.MapShape:
		// GitLab Runner ignores this mistake, so configs that work there may have it.
		d.warn(node, "%s must be a table, not %s, and is ignored: write it as %s with a line for each entry", k.Path(), node.Kind, k.Header())
		return false
	case (want == keys.ListShape || want == keys.OneOrMoreShape) && node.Kind == tomldoc.Array:
		d.list(k, node.Children, target)
	case want == keys.OneOrMoreShape && node.Kind == tomldoc.String:
		if node.Text() != "" {
			d.list(k, []*tomldoc.Node{node}, target)
		}
	case setScalar(target, want, node):
		d.checkValue(k, node, target)
	default:
		d.fail(node, "%s", mismatch(k, target.Type(), node))
		return false
	}
	return true
}

func (d *decoder) list(k *keys.Key, elements []*tomldoc.Node, target reflect.Value) {
	target.Set(reflect.MakeSlice(target.Type(), len(elements), len(elements)))
	for i, element := range elements {
		before := len(d.problems)
		d.value(k, element, target.Index(i), written{})
		if d.strict && len(d.problems) > before {
			d.hasProblem[element] = true
		}
	}
}

const maxLabels = 32

func (d *decoder) entries(k *keys.Key, node *tomldoc.Node, target reflect.Value) {
	if k.Name == "labels" && k.Field != nil && len(node.Children) > maxLabels {
		d.fail(node, "%s has over %d entries, the most that GitLab takes", k.Path(), maxLabels)
		return
	}
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	for _, entry := range node.Children {
		name, value := entry.Name, reflect.New(target.Type().Elem()).Elem()
		if k.Name == "feature_flags" {
			name = strings.ToUpper(name)
		}
		want := keys.ShapeOf(value.Type())
		switch {
		case target.MapIndex(reflect.ValueOf(name)).IsValid():
			d.fail(entry, "%s holds %q twice, in different letter case: keep one", k.Path(), name)
		case setScalar(value, want, entry):
			target.SetMapIndex(reflect.ValueOf(name), value)
			d.checkEntry(k, name, entry)
		case isMisplacedKey(k, entry):
			d.fail(entry, "%s.%s must be %s, not %s%s", k.Path(), entry.Name, want, found(entry), misplacedKeyHint(k))
		case entry.Kind == tomldoc.Table:
			d.fail(entry, "%s.%s must be %s, not a table: put a name that has dots in quotes", k.Path(), entry.Name, want)
		default:
			d.fail(entry, "%s.%s must be %s, not %s%s", k.Path(), entry.Name, want, found(entry), quotingHint(want, entry))
		}
	}
}

func setScalar(target reflect.Value, want keys.Shape, node *tomldoc.Node) bool {
	switch value := node.Scalar.(type) {
	case string:
		return setText(target, want, value)
	case int64:
		return setInteger(target, want, value)
	case float64:
		return want == keys.NumberShape && set(target, value)
	case bool:
		return want == keys.BoolShape && set(target, value)
	case time.Time:
		return want == keys.DateShape && set(target, value)
	}
	return false
}

func setText(target reflect.Value, want keys.Shape, text string) bool {
	switch want {
	case keys.StringShape:
		return set(target, text)
	case keys.PortShape:
		return set(target, intstr.Parse(text))
	case keys.DurationShape:
		duration, err := time.ParseDuration(text)
		return err == nil && set(target, duration)
	case keys.DateShape:
		date, err := time.Parse(time.RFC3339, text)
		return err == nil && set(target, date)
	}
	return false
}

func setInteger(target reflect.Value, want keys.Shape, n int64) bool {
	switch want {
	case keys.IntegerShape, keys.DurationShape:
		return !target.OverflowInt(n) && set(target, n)
	case keys.NumberShape:
		return set(target, n)
	case keys.PortShape:
		return n == int64(uint16(n)) && set(target, intstr.FromInt32(int32(n)))
	}
	return false
}

// set returns true, to end a chain of conditions.
func set[T any](target reflect.Value, value T) bool {
	target.Set(reflect.ValueOf(value).Convert(target.Type()))
	return true
}

// mismatch reports a value of the wrong type. It never shows the value, which may be a secret.
func mismatch(k *keys.Key, t reflect.Type, node *tomldoc.Node) string {
	subject, want := k.Path(), keys.ShapeOf(t)
	if node.Name == "" {
		subject = "each element of " + subject
	}
	switch {
	case want == keys.ListShape && len(k.Children) > 0:
		return fmt.Sprintf("%s must be a list of tables, not %s: open each with %s, in double brackets", subject, found(node), k.Header())
	case want == keys.ListShape:
		return fmt.Sprintf("%s must be a list, not %s: put it in [ ]", subject, found(node))
	case want == keys.TableShape && node.Kind == tomldoc.Array:
		return fmt.Sprintf("%s must be a table, not a list: open it with [%s], in single brackets", subject, k.Path())
	case want == keys.DurationShape:
		return fmt.Sprintf(`%s must be a duration with its unit, such as "90s" or "1h30m"`, subject)
	case want == keys.DateShape:
		return fmt.Sprintf("%s must be a date, such as 2030-01-31T12:00:00Z", subject)
	case node.Kind == tomldoc.Integer && (want == keys.IntegerShape || want == keys.PortShape):
		return subject + " is out of range"
	}
	return fmt.Sprintf("%s must be %s, not %s%s", subject, want, found(node), quotingHint(want, node))
}

func found(node *tomldoc.Node) string {
	if node.Kind == tomldoc.Bool {
		return "a boolean"
	}
	return string(node.Kind)
}

func quotingHint(want keys.Shape, node *tomldoc.Node) string {
	switch {
	case want == keys.StringShape && node.Scalar != nil:
		return ": put it in quotes"
	case node.Kind == tomldoc.String && (want == keys.IntegerShape || want == keys.BoolShape):
		return ": write it without quotes"
	}
	return ""
}
