// Package golden checks that a stored format's golden file covers all of it.
package golden

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/podrunner/"

// Whole fails unless the file is read into a T and written back with no loss, and sets every field of ours that a T can hold.
func Whole[T any](t *testing.T, path string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var value T
	require.NoError(t, json.Unmarshal(text, &value))
	again, err := json.Marshal(value)
	require.NoError(t, err)
	assert.JSONEq(t, string(text), string(again), "stored data has these fields, so none may be renamed or removed")
	assert.Empty(t, unset(value), "add these fields to %s", path)
}

// unset lists the fields that are empty wherever their type appears.
func unset(value any) []string {
	set := map[string]bool{}
	visit(reflect.ValueOf(value), set)
	maps.DeleteFunc(set, func(_ string, isSet bool) bool { return isSet })
	return slices.Sorted(maps.Keys(set))
}

// visit reports whether the value holds anything.
func visit(v reflect.Value, set map[string]bool) bool {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			visit(v.Elem(), set)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			visit(item, set)
		}
		return v.Len() > 0
	case reflect.Struct:
		if !strings.HasPrefix(v.Type().PkgPath(), module) {
			break
		}
		for field, value := range v.Fields() {
			if name := v.Type().String() + "." + field.Name; (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
				set[name] = visit(value, set) || set[name]
			}
		}
	}
	return !v.IsZero()
}
