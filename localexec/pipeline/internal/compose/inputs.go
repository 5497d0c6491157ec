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

// maxOptions is GitLab's limit.
const maxOptions = 50

var inputKinds = map[string]tree.Kind{"": tree.String, "string": tree.String, "number": tree.Number, "boolean": tree.Bool, "array": tree.List}

// inputs decides the value of each input that the header declares.
func (c *composer) inputs(ctx context.Context, f file, header, include tree.Value) *tree.Node {
	declared := c.declarations(ctx, f, header)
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

// declarations gives the header's inputs, with those of the files that it includes.
func (c *composer) declarations(ctx context.Context, f file, header tree.Value) tree.Value {
	own := header.Get("inputs")
	declared := own
	for _, entry := range header.Get("include").List() {
		if f.component != nil {
			entry.Failf("a component cannot include inputs: declare them in its header")
		} else if entry.Get("template").IsSet() || entry.Get("component").IsSet() {
			entry.Failf("inputs come only from a local, remote or project file")
		}
		for shared := range c.resolve(ctx, entry, f) {
			for _, document := range tree.Parse(c.report, shared.name, shared.data) {
				more := tree.Root(c.report, document).Allow("inputs").Get("inputs")
				for _, name := range more.Keys() {
					if _, twice := own.Lookup(name); twice {
						own.Get(name).Failf("%s declares this input too: keep one", shared.name)
					}
				}
				declared = declared.With(tree.NewMap(header.At, slices.Concat(more.Pairs, declared.Pairs)))
			}
		}
	}
	return declared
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
	CheckInput(declaration.Allow("default", "description", "options", "regex", "type", "rules"))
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
		checkValue(value, declaration, choice.Get("options"))
	}
	return value.Node
}

// CheckInput checks the declaration of an input, with the defaults that a given value would replace.
func CheckInput(declaration tree.Value) {
	kind, rules := kindOfInput(declaration), declaration.Get("rules")
	if pattern := declaration.Get("regex"); pattern.IsSet() && kind != tree.String {
		pattern.Failf("only an input of the type string takes it: remove one of the two")
	}
	if rules.IsSet() && (declaration.Get("options").IsSet() || declaration.Get("default").IsSet()) {
		rules.Failf("it cannot be used together with options or default: move them into a last rule with no if")
	}
	for _, choice := range append(rules.Sequence(), declaration) {
		switch options := choice.Get("options"); {
		case options.IsSet() && kind == tree.Bool:
			options.Failf("a boolean input takes no options: remove them")
		case len(options.Sequence()) > maxOptions:
			options.Failf("an input has at most %d of them: use regex", maxOptions)
		case choice.Get("default").IsSet():
			checkValue(choice.Get("default"), declaration, options)
		}
	}
}

func kindOfInput(declaration tree.Value) tree.Kind {
	return inputKinds[declaration.Get("type").OneOf("string", "number", "boolean", "array")]
}

func checkValue(value, declaration, options tree.Value) {
	kind := kindOfInput(declaration)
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
