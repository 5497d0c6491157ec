package job

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExpand(t *testing.T) {
	variables := Variables{{Key: "A", Value: "old"}, {Key: "A", Value: "x"}, {Key: "B", Value: "$A"}, {Key: "1", Value: "one"}}
	for text, want := range map[string]string{
		"$A-${A}y":   "x-xy",
		"$B":         "$A",
		"$$A $$$A":   "$A $x",
		"[$UNKNOWN]": "[]",
		"[$1${1}]":   "[]",
		"[${A:-b}]":  "[]",
		"$(A) 5$":    "$(A) 5$",
	} {
		assert.Equal(t, want, variables.Expand(text), text)
		assert.Equal(t, want, NewExpander(variables).Expand(text), text)
	}
}

func TestExpanderGivesAFileVariablesPath(t *testing.T) {
	e := NewExpander(Variables{{Key: "KEY", Value: "content", File: true}, {Key: TempDirVariable, Value: "/builds/app.tmp"}})
	assert.Equal(t, "-i /builds/app.tmp/KEY", e.Expand("-i $KEY"))
	assert.Equal(t, "mine", e.ExpandWith("$KEY", map[string]string{"KEY": "mine"}))
}

func TestExpanderStopsAtItsLimits(t *testing.T) {
	for mebibytes, expand := range map[int]func(*Expander, string, map[string]string) string{64: (*Expander).ExpandValue, 2: (*Expander).ExpandWith} {
		e := NewExpander(Variables{{Key: "MIB", Value: strings.Repeat("x", 1<<20)}})
		for range mebibytes {
			require.Len(t, expand(e, "$MIB", nil), 1<<20)
		}
		require.NoError(t, e.Err())
		assert.Empty(t, expand(e, strings.Repeat("$MIB", 100_000), nil))
		assert.ErrorContains(t, e.Err(), fmt.Sprintf("more than %d MiB", mebibytes))
	}
}

func TestRefers(t *testing.T) {
	names := map[string]bool{"A": true, "B": false}
	for text, want := range map[string]bool{"$A": true, "$B ${A}": true, "$B": false, "$$A": false, "$AB": false, "A": false} {
		assert.Equal(t, want, Refers(text, names), text)
	}
}

func FuzzExpand(f *testing.F) {
	for _, text := range []string{"$A ${A} $$ ${ $", "${}${$}${1}$12$*$-a$é$_a.b", "} ${a ${b $c", "${a${b}}$", "$\xff${*}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		variables := Variables{{Key: "A", Value: text}}
		assert.Equal(t, text, variables.Expand(strings.ReplaceAll(text, "$", "$$")), "doubling protects any text")
		assert.Equal(t, text, variables.Expand("${A}"), "a value is not read again")

		bracketed := func(key string) string { return "[" + key + "]" }
		assert.Equal(t, os.Expand(text, func(key string) string {
			switch {
			case key == "$":
				return key
			case len(key) == 1 && strings.ContainsAny(key, "0123456789"):
				return ""
			}
			return bracketed(key)
		}), Expand(text, bracketed))
	})
}
