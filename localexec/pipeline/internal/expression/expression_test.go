package expression

import (
	"flag"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func lookup(name string) (string, bool) {
	value, ok := map[string]string{"REF": "release/1.2", "EMPTY": "", "NO": "false", "PATTERN": `/^RELEASE\//i`, "BROKEN": "/(/"}[name]
	return value, ok
}

func evaluate(source string) (bool, error) {
	parsed, err := Parse(source)
	if err != nil {
		return false, err
	}
	return parsed.Holds(lookup)
}

var conditions = map[string]bool{
	`$REF`: true, `$EMPTY`: false, `$UNSET`: false, `$NO`: true, `!$EMPTY`: true, `!!$REF`: true,
	`$REF == "release/1.2"`: true, `'release/1.2'==$REF`: true, `$REF != $EMPTY`: true, `"$REF" == $REF`: false,
	`$UNSET == null`: true, `$EMPTY == null`: false, `$UNSET == ""`: false, `$EMPTY == ''`: true, `$UNSET == $OTHER`: true,
	`$REF =~ /^release\/\d/`: true, `$REF =~ /^RELEASE/`: false, `$REF =~ /^RELEASE/i`: true, `$REF !~ /main|dev/`: true,
	`$REF =~ $PATTERN`: true, `$REF =~ "/1.2$/"`: true, `$UNSET =~ /^$/`: true, `$REF =~ $UNSET`: false, `$REF !~ $UNSET`: true,
	`"1.2" =~ $REF`: true, `$REF =~ "1.2"`: false, `$REF =~ /^release//`: true, `$REF =~ /2//`: false,
	`$REF || $UNSET && $UNSET`: true, `($REF || $UNSET) && $UNSET`: false, `!($REF == "x")`: true,
	"$REF =~ /a&&b/ ||\n$REF != '||'": true, `$NO == false`: true, `true && !false`: true,
	`$EMPTY && $REF`: true, `$REF && $EMPTY`: false, `$EMPTY || $REF`: false, `($UNSET || $REF) == "release/1.2"`: true, `($REF && "x") == "x"`: true,
}

func TestConditions(t *testing.T) {
	for source, want := range conditions {
		got, err := evaluate(source)
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]string{
		``:                         "want a variable, a text or a pattern, found the end",
		`$A ==`:                    "found the end",
		`$A $B`:                    "want an operator, found $B",
		`($A`:                      "want ), found the end",
		`$A = "b"`:                 "the operators are ==",
		`$A == main`:               `cannot read "main": write text in quotes`,
		`${A}`:                     "write a variable as $NAME",
		`$A == "b`:                 "close the quote",
		`$A =~ /b`:                 "close the pattern",
		`$A =~ /(?!b)/`:            "is not an RE2 pattern",
		`$A !~ $BROKEN`:            "/(/ is not an RE2 pattern",
		strings.Repeat("(", 10000): "more than 1000 parts",
	} {
		holds, err := evaluate(source)
		require.ErrorContains(t, err, want)
		assert.False(t, holds)
	}
}

// formula is a condition with its value, and the rank of its loosest operator.
type formula struct {
	source string
	holds  bool
	rank   int
}

func drawFormula(t *rapid.T, depth int) formula {
	operand := func(rank int) formula {
		f := drawFormula(t, depth-1)
		if f.rank < rank {
			f.source = "(" + f.source + ")"
		}
		return f
	}
	switch rapid.IntRange(0, min(depth, 1)*3).Draw(t, "form") {
	case 1:
		a, b := operand(0), operand(0)
		return formula{a.source + " || " + b.source, a.holds || b.holds, 0}
	case 2:
		a, b := operand(1), operand(1)
		return formula{a.source + " && " + b.source, a.holds && b.holds, 1}
	case 3:
		a := operand(3)
		return formula{"!" + a.source, !a.holds, 3}
	}
	return rapid.SampledFrom([]formula{{"$REF", true, 3}, {"$UNSET", false, 3}, {"$REF =~ /1/", true, 2}, {"$REF == null", false, 2}}).Draw(t, "leaf")
}

func TestOperatorsBindAsInLogic(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		f := drawFormula(t, 5)
		got, err := evaluate(f.source)
		require.NoError(t, err)
		require.Equal(t, f.holds, got, f.source)
	})
}

func FuzzParse(f *testing.F) {
	for source := range conditions {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		holds, err := evaluate(source)
		if err != nil || len(source) > maxTokens-3 {
			return
		}
		negated, err := evaluate("!(" + source + ")")
		require.NoError(t, err)
		require.NotEqual(t, holds, negated)
	})
}
