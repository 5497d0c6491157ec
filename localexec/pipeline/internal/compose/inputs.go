package compose

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/expression"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

var inputKinds = map[string]tree.Kind{"": tree.String, "string": tree.String, "number": tree.Number, "boolean": tree.Bool, "array": tree.List}

// inputs decides the value of each input that the header declares.
func (c *composer) inputs(ctx context.Context, f file, header, include tree.Value) *tree.Node {
	declared := header.Get("inputs")
	for _, entry := range header.Get("include").List() {
		for shared := range c.resolve(ctx, entry, f) {
			for _, document := range tree.Parse(c.report, shared.name, shared.data) {
				more := tree.Root(c.report, document).Allow("inputs").Get("inputs")
				declared = declared.With(tree.NewMap(header.At, slices.Concat(more.Pairs, declared.Pairs)))
			}
		}
	}
	given := include.Get("inputs")
	for _, name := range slices.Concat(given.Keys(), slices.Sorted(maps.Keys(f.typedInputs))) {
		if _, ok := declared.Lookup(name); !ok {
			given.Get(name).Failf("%s has no such input; %s", f.name, tree.Advice(name, declared.Keys()))
		}
	}

	// Inputs with rules depend on the others, so they come second.
	var values []tree.Pair
	for _, withRules := range []bool{false, true} {
		for name, declaration := range declared.Entries() {
			if declaration.Get("rules").IsSet() != withRules {
				continue
			}
			value := given.Get(name)
			if typed, ok := f.typedInputs[name]; ok {
				value = value.With(c.parseTyped(typed, declaration))
			}
			values = append(values, tree.Pair{Key: name, Value: inputValue(declaration, value, values)})
		}
	}
	return tree.NewMap(header.At, values)
}

func (c *composer) parseTyped(text string, declaration tree.Value) *tree.Node {
	if inputKinds[declaration.Get("type").Str()] != tree.String {
		if documents := tree.Parse(c.report, "--input", []byte(text)); len(documents) > 0 {
			return documents[0]
		}
	}
	return &tree.Node{Kind: tree.String, Text: text}
}

func inputValue(declaration, given tree.Value, others []tree.Pair) *tree.Node {
	declaration.Allow("default", "description", "options", "regex", "type", "rules")
	choice := declaration
	for _, rule := range declaration.Get("rules").List() {
		if test := rule.Allow("if", "options", "default").Get("if"); !test.IsSet() || inputRuleHolds(test, others) {
			choice = rule
			break
		}
	}
	value := given
	if !value.IsSet() {
		if _, hasDefault := choice.Lookup("default"); !hasDefault {
			given.Failf("%s has no default for this input: give it a value", declaration.At.File)
		}
		value = choice.Get("default")
	}
	if value.IsSet() {
		checkInput(value, declaration, choice.Get("options"))
	}
	return value.Node
}

func checkInput(value, declaration, options tree.Value) {
	kind := inputKinds[declaration.Get("type").OneOf("string", "number", "boolean", "array")]
	// A number or a boolean is good as text.
	if value.Kind != kind && (kind != tree.String || value.Kind >= tree.List) {
		value.Failf("want %s, found %s", kind, value.Kind)
	}
	if options.IsSet() {
		for _, item := range value.List() {
			item.OneOf(options.Strings()...)
		}
	}
	if pattern := declaration.Get("regex"); pattern.IsSet() {
		if matches, err := regexp.MatchString(pattern.Str(), value.Str()); err != nil {
			pattern.Failf("%w", err)
		} else if !matches {
			value.Failf("%q does not match %s", value.Text, pattern.Text)
		}
	}
}

// inputRuleHolds hands the inputs to the condition as variables, so that their text is never read as syntax.
func inputRuleHolds(test tree.Value, inputs []tree.Pair) bool {
	values := map[string]string{}
	source := block.ReplaceAllStringFunc(test.Str(), func(written string) string {
		name := block.FindStringSubmatch(written)[1]
		i := slices.IndexFunc(inputs, func(p tree.Pair) bool { return "inputs."+p.Key == name })
		if i < 0 {
			test.Failf("%s is not an input that is decided before this one", written)
			return "null"
		}
		values[strconv.Itoa(i)] = inputs[i].Value.Canonical()
		return "$" + strconv.Itoa(i)
	})
	parsed, err := expression.Parse(source)
	holds := false
	if err == nil {
		holds, err = parsed.Holds(func(name string) (string, bool) { value, ok := values[name]; return value, ok })
	}
	if err != nil {
		test.Failf("%w", err)
	}
	return holds
}
