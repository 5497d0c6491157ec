//go:build !race

package pipeline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// One goroutine works its way up to each limit, which only takes longer under the race detector.
func TestAPipelinePastALimitIsRefused(t *testing.T) {
	for _, test := range []struct{ yaml, want string }{
		{"include:\n" + strings.Repeat("- empty.yml\n", 151), `:152: include: there are more than 150 includes`},
		{"a: {script: x, parallel: 201}", `want a whole number from 1 to 200`},
		{".n: &n [1, 2, 3, 4, 5, 6]\na: {script: x, parallel: {matrix: [{A: *n, B: *n, C: *n}]}}", `a:parallel:matrix: it makes more than 200 jobs`},
		{levels(51, "a%[1]d: {script: x%[2]d, parallel: 200}"), `more than 10000 jobs`},
		{"stages:\n" + levels(1001, "- s%d-%d"), `more than 1000 stages`},
		{"a:\n  script: x\n  needs:\n" + strings.Repeat("  - b\n", 1001), `at most 1000 needs`},
		{"default: {before_script: [&a [" + strings.Repeat("x,", 1000) + "]], image: {name: i, ports: [" + strings.Repeat("*a,", 900) + "]}}\n" + levels(9, "a%d: {script: x%d}"), `more than 5000000 values`},
		{".0: {}\n" + levels(12, ".%d: {extends: '.%d'}"), `extends is nested more than 11 deep`},
		{"a: {script: !reference [.12]}\n.0: x\n" + levels(12, ".%d: !reference [.%d]"), `references are nested more than 10 deep`},
		{".0: x\n" + levels(12, ".%d: !reference [.%d]") + "a: {script: !reference [.12]}", `references are nested more than 10 deep`},
		{levels(6, "b%d: {script: x%d, parallel: 200}") + "a: {script: x, needs: [b1, b2, b3, b4, b5, b6]}", `with each parallel job counted, a job has at most 1000 needs`},
		{"a: {script: x, parallel: 200}\nvariables:\n  V0: x\n" + levels(22, "  V%[1]d: $V%[2]d$V%[2]d"), `more than 256 MiB to the variables of all jobs`},
		{"spec: {inputs: {a: {default: '" + strings.Repeat("a,", 50_000) + "'}}}\n---\n" + levels(20, ".%d-%d: $[[ inputs.a | split(',') ]]"), `the functions work on more than 32 MiB`},
		{"a: {script: x, rules: [exists: ['" + strings.Repeat("{*,*}", 30) + "']]}", `stand for more than 1000 patterns`},
		{"a: " + strings.Repeat("[", 101) + "x" + strings.Repeat("]", 101), `nested more than 100 deep`},
		{strings.Repeat("# comment\n", 300_000), `the file is larger than 2 MiB`},
		{".0: &0 x\n" + levels(40, ".%[1]d: &%[1]d [*%[2]d, *%[2]d, *%[2]d]"), `the configuration passes 256 MiB`},
		{".0: &0 {a: b}\n" + levels(40, ".%[1]d: &%[1]d {a: *%[2]d, b: *%[2]d}"), `the configuration passes 256 MiB`},
		{".0: x\n" + levels(9, ".%[1]d: ["+strings.Repeat("!reference [.%[2]d], ", 9)+"]"), `the configuration passes 256 MiB`},
		{".0: &0 x\n" + levels(9, ".%[1]d: &%[1]d [*%[2]d, *%[2]d, *%[2]d, *%[2]d]") + "a: {script: *9}", `more than 100000 items`},
		{"a: {script: x}\nvariables:\n  V0: x\n" + levels(40, "  V%[1]d: $V%[2]d$V%[2]d"), `takes the variables past 16 MiB`},
	} {
		_, err := scenario{yaml: test.yaml, files: map[string]string{"empty.yml": ""}}.load()
		assert.ErrorContains(t, err, test.want)
	}
}
