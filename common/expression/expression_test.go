package expression

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func sampleInputs(t testing.TB) (inputs []job.Input) {
	require.NoError(t, json.Unmarshal([]byte(`[
		{"key": "env", "value": {"type": "string", "content": "prod"}},
		{"key": "empty", "value": {"type": "string", "content": ""}},
		{"key": "n", "value": {"type": "number", "content": 2}},
		{"key": "id", "value": {"type": "number", "content": 12345678901234567891}},
		{"key": "replica-count", "value": {"type": "number", "content": 3}},
		{"key": "type", "value": {"type": "boolean", "content": false}},
		{"key": "hosts", "value": {"type": "array", "content": ["a<b", {"port": 80, "max-age": 1.50, "none": null}]}},
		{"key": "nested", "value": {"type": "string", "content": "${{ job.inputs.env }} $CI_SERVER"}},
		{"key": "absent", "value": {"type": "string"}},
		{"key": "login", "value": {"type": "struct", "content": {"word": "hunter2", "pins": [9731, null]}, "sensitive": true}}
	]`), &inputs))
	return inputs
}

func inputOf(key, content string) job.Input {
	input := job.Input{Key: key}
	input.Value.Content = json.RawMessage(content)
	return input
}

func TestTextAroundExpressions(t *testing.T) {
	for text, want := range map[string]string{
		"${{ job.inputs.env }}-${{job.inputs.n}}}": "prod-2}",
		`\${{ github.sha }} ${A} {{ .Values }}`:    "${{ github.sha }} ${A} {{ .Values }}",
		`$${{ 1 }} \\${{`:                          `$1 \${{`,
		"${{\r\n\t[1,\r\n2,]\r\n}}":                "[1,2]",
		"${{{a:{b:1}}}}":                           `{"a":{"b":1}}`,
	} {
		got, err := New(sampleInputs(t)).Fill(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		"job.inputs.type":                  "false",
		"job.inputs.id":                    "12345678901234567891",
		"job.inputs.hosts":                 `["a<b",{"port":80,"max-age":1.50,"none":null}]`,
		`job["inputs"]['hosts'][2-1].port`: "80",
		"job.inputs.nested":                "${{ job.inputs.env }} $CI_SERVER",
		"job.inputs.absent":                "<null>",
		"job.inputs.replica-count":         "3",
		"job.inputs.hosts[1].max-age * 2":  "3",
		"job.inputs.n-1":                   "1",
		"job.inputs.n-job.inputs.n":        "0",

		"007":                   "7",
		"1.5e3":                 "1500",
		"2E-4":                  "0.0002",
		"1e6 * 1e6":             "1000000000000",
		"1e21":                  "1e+21",
		"0 * -1":                "0",
		"10 / 4":                "2.5",
		"-7 % 3":                "-1",
		"10 - 4 - 3":            "3",
		"2 + 3 * 4":             "14",
		"(2 + 3) * - -+4":       "20",
		"-[1][0]":               "-1",
		`"a" + 'b' + str(1.0)`:  "ab1",
		`num("-3.5") + num(1)`:  "-2.5",
		`str(null) + str([""])`: `<null>[""]`,

		`"\\\"\/\n\t\u00e9\ud83d\ude00"`:                                "\\\"/\n\té😀",
		`'It\'s C:\\ \d ${{ 1 }}'`:                                      `It's C:\ \d ${{ 1 }}`,
		`"}} \${{ ${{ "${{ job.inputs.n }}" }} $"`:                      "}} ${{ 2 $",
		`{b: 1, "a" + "": [], (job.inputs.env): {}, b: 2, null: true,}`: `{"b":2,"a":[],"prod":{},"null":true}`,

		`[1 == 1.0, 1 == "1", 1 != 2, 2 <= 2, 2 < 2, 10 > 9, "10" > "9", 2 >= 3]`: "[true,false,true,true,false,true,false,false]",
		`[null < false, false < true, true < 0, 9 < "", "z" < [], [9] < {}]`:      "[true,true,true,true,true,true]",
		`[[1, 2] < [1, 3], [1] < [1, 0], {z: 1} < {a: 1, b: 1}, {a: 9} < {b: 1}]`: "[true,true,true,true]",
		`[{a: 1, b: [2]} == {b: [2], a: 1}, {a: 1} == {a: 2}, null == null]`:      "[true,false,true]",
		`[!null, !0, !"", ![], !{}, !"false", bool([0]), bool(-1), !1 == false]`:  "[true,true,true,true,true,false,true,true,true]",

		`job.inputs.empty || "latest"`:                        "latest",
		`job.inputs.env || 1 / 0`:                             "prod",
		`0 && 1 / 0`:                                          "0",
		`job.inputs.env == "prod" && "stable" || "edge"`:      "stable",
		`job.inputs.type && "-v" || ""`:                       "",
		`1 || 0 && 0`:                                         "1",
		`job.inputs.tag || job.inputs.hosts[7].port || "any"`: "any",
		`job.inputs.type && job.inputs.login`:                 "false",
	} {
		got, err := New(sampleInputs(t)).Fill("${{ " + source + " }}")
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestAllInputsAtOnce(t *testing.T) {
	got, err := New([]job.Input{inputOf("b", "1"), inputOf("a", `"x"`)}).Fill("${{ job.inputs }} ${{ (job).inputs.b }}")
	require.NoError(t, err)
	assert.Equal(t, `{"a":"x","b":1} 1`, got)
}

func TestErrors(t *testing.T) {
	for errorType, cases := range map[string]map[string]string{
		"parse": {
			"${{ job.inputs.env":   "it ends where }} should be",
			"${{ }} more":          `the expression "${{ }}": a value should be at "}} more"`,
			"${{ 1 = 2 }}":         `}} should be at "= 2 }}"`,
			"${{ [1 2] }}":         "] should be at",
			"${{ [,] }}":           "a value should be at",
			"${{ {a 1} }}":         ": should be at",
			"${{ job. }}":          "a field's name should be",
			"${{ 'open }}":         "it ends where ' should be",
			`${{ "open }}`:         `it ends where " should be`,
			`${{ "\d" }}`:          `\d is no escape`,
			`${{ "\u12" }}`:        `\u is no escape`,
			"${{ 1e999 }}":         "too large",
			"${{ 1 || upper(1) }}": `no function "upper", only str, num, bool`,
			"${{ str(1, 2) }}":     "str() takes one argument",
			"${{ num() }}":         "num() takes one argument",
		},
		"evaluation": {
			"a ${{ job.inputs.envy }} b":   `the expression "${{ job.inputs.envy }}": the job has no input "envy", only absent, empty, env,`,
			"${{ vars.A || 1 }}":           `"vars" is unknown`,
			"${{ job.inputs.hosts[2] }}":   `no element "2"`,
			"${{ [1][-1] }}":               `no element "-1"`,
			"${{ [1][0.5] }}":              `no element "0.5"`,
			"${{ 0 || {}.a }}":             `no element "a"`,
			"${{ {}.a && 1 }}":             `no element "a"`,
			"${{ job.inputs.env.a || 1 }}": `a string has no element "a"`,
			`${{ "a" + 1 }}`:               "+ does not take a string and a number; convert",
			`${{ "2" * "2" }}`:             "* does not take a string and a string",
			`${{ -"1" }}`:                  "a sign needs a number",
			"${{ 1 / 0 || 1 }}":            "divides by zero",
			"${{ 1 % 0 }}":                 "divides by zero",
			"${{ 1e308 * 10 }}":            "too large",
			`${{ num("1e999") }}`:          "too large",
			`${{ num("NaN") }}`:            `got a string, "NaN"`,
			"${{ num(true) }}":             "got a boolean",
			"${{ {1: 2} }}":                "key is a number",
		},
		"sensitive_unsupported": {
			`${{ job.inputs.login.word + "!" }}`:        "could not be masked",
			`${{ job.inputs.login.word == "a" }}`:       "could not be masked",
			`${{ num(job.inputs.login.word) }}`:         "could not be masked",
			`${{ job.inputs.login.pins[0] * 2 }}`:       "could not be masked",
			`${{ "${{ job.inputs.login.word }}" }}`:     "could not be masked",
			`${{ job.inputs[job.inputs.login.word] }}`:  "could not be masked",
			`${{ [[job.inputs.login.word, 1]][0][0] }}`: "could not be masked",
			`${{ job.inputs }}`:                         "could not be masked",
		},
	} {
		for text, want := range cases {
			var observed []string
			f := New(sampleInputs(t))
			f.Observe = func(errorType string) { observed = append(observed, errorType) }
			_, err := f.FillScript("${{ 1 }}" + text)
			require.ErrorContains(t, err, want, text)
			assert.NotContains(t, err.Error(), "hunter2")
			assert.Equal(t, []string{"", errorType}, observed, text)
		}
	}
}

func TestASensitiveInputIsForScriptsAndIsMasked(t *testing.T) {
	inputs := sampleInputs(t)
	const text = `${{ job.inputs.login.word }} ${{ job.inputs["login"].pins[0] }} ${{ job.inputs.n + 1 }}`

	got, err := New(inputs).FillScript(text)
	require.NoError(t, err)
	assert.Equal(t, "hunter2 9731 3", got)
	assert.Equal(t, []string{`{"word":"hunter2","pins":[9731,null]}`, "hunter2", "[9731,null]", "9731"}, Masks(inputs))

	_, err = New(inputs).Fill(text)
	assert.ErrorIs(t, err, errNotInScript)
}

func TestOnlyMaskedPartsOfADeepInputCanBeNamed(t *testing.T) {
	const levels = maskedDepth + 2
	inputs := []job.Input{inputOf("deep", strings.Repeat("[", levels)+`"hunter2"`+strings.Repeat("]", levels))}
	inputs[0].Value.Sensitive = true
	for depth := range levels {
		got, err := New(inputs).FillScript("${{ job.inputs.deep" + strings.Repeat("[0]", depth) + " }}")
		if depth > maskedDepth {
			assert.ErrorIs(t, err, errNotMasked)
		} else {
			assert.Contains(t, Masks(inputs), got)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(open, inner, end string, levels int) string {
		return "${{ " + strings.Repeat(open, levels) + inner + strings.Repeat(end, levels) + " }}"
	}
	const left = 8 << 10
	inputs := []job.Input{inputOf("big", `"`+strings.Repeat("x", left/8)+`"`)}
	for name, c := range map[string]struct{ text, refusal string }{
		"deep":             {nested("(", "1", ")", maxNesting), ""},
		"deeper":           {nested("(", "1", ")", maxNesting+1), "more than 64 levels"},
		"signs":            {nested("-", "1", "", maxLength), "more than 64 levels"},
		"strings":          {nested(`"${{`, "1", `}}"`, 1<<10), "more than 64 levels"},
		"long":             {nested("1+", "1", "", maxLength/2-4), ""},
		"longer":           {nested("1+", "1", "", maxLength), "longer than 64 KiB"},
		"many fields":      {nested("", "job", ".a", maxLength), "longer than 64 KiB"},
		"a long string":    {"${{ '" + strings.Repeat("x", maxLength) + "' }}", "longer than 64 KiB"},
		"a long script":    {"${{ 1 }}" + strings.Repeat("x", 2*maxLength), ""},
		"named often":      {strings.Repeat("${{ job.inputs.big }}", 7), ""},
		"named more often": {strings.Repeat("${{ !job.inputs.big }}", 8), "more than 4 MiB"},
		"copied often":     {nested("", "job.inputs.big", `+""`, 8), "more than 4 MiB"},
		"quoted again":     {nested("str([", `"\""`, "])", 30), "more than 4 MiB"},
	} {
		f := New(inputs)
		f.spent = maxBytes - left
		if _, err := f.Fill(c.text); c.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}

// arithmetic makes a sum with only the parentheses that it needs, and works out its value.
func arithmetic(random *rand.Rand, depth int) (source string, level int, result int) {
	if depth == 0 {
		result = random.IntN(19) - 9
		return strconv.Itoa(result), 2, result
	}
	left, leftLevel, a := arithmetic(random, random.IntN(depth))
	right, rightLevel, b := arithmetic(random, depth-1)
	operator := "+-*%"[random.IntN(4)]
	switch {
	case operator == '+':
		result = a + b
	case operator == '-':
		result = a - b
	case operator == '%' && b != 0:
		level, result = 1, a%b
	default:
		operator, level, result = '*', 1, a*b
	}
	if leftLevel < level {
		left = "(" + left + ")"
	}
	if rightLevel <= level {
		right = "(" + right + ")"
	}
	return fmt.Sprintf("%s%c%s", left, operator, right), level, result
}

func TestArithmeticAgreesWithGos(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		source, _, want := arithmetic(random, 4)
		got, err := New(nil).Fill("${{" + source + "}}")
		require.NoError(t, err, source)
		require.Equal(t, strconv.Itoa(want), got, source)
	}
}

func FuzzFill(f *testing.F) {
	f.Add(`a ${{ job.inputs.hosts[1]['port'] % -7 }} \${{ ${{ job.inputs.login.word }} ${{`)
	f.Add(`${{ {a: [1.5e3, null,], ("b"): !true}.a[0] >= num('2') && "\u00e9${{ str(job.inputs.replica-count) }}" || bool(job) }}`)
	inputs := sampleInputs(f)
	f.Fuzz(func(t *testing.T, text string) {
		unescaped, err := New(inputs).Fill(strings.ReplaceAll(text, opening, `\`+opening))
		require.NoError(t, err)
		require.Equal(t, text, unescaped)

		// What a sensitive input holds must make no difference outside scripts.
		other := slices.Clone(inputs)
		other[len(other)-1].Value.Content = json.RawMessage("0")
		got, err := New(inputs).Fill(text)
		want, wantErr := New(other).Fill(text)
		require.Equal(t, fmt.Sprint(want, wantErr), fmt.Sprint(got, err))

		// An array's text is JSON, which reads back as the same array.
		if tree, _, err := parse("["+text+"]"+closing, New(inputs).hyphenated); err == nil {
			if v, err := tree.evaluate(New(inputs)); err == nil && v.kind() == arrayKind && text == strings.ToValidUTF8(text, "") {
				require.Zero(t, compare(v, decode([]byte(v.String()))), v.String())
			}
		}
	})
}
