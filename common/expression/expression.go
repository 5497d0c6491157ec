// Package expression fills in the ${{ }} of a job that has inputs. GitLab calls the language Moa.
package expression

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	opening = "${{"
	closing = "}}"

	maxLength  = 64 << 10
	maxNesting = 64
	// maxBytes bounds a job's work: the inputs that it names, each as often as it
	// is named, and the strings that it makes.
	maxBytes = 4 << 20
	// maskedDepth is how far into a sensitive input the masks go.
	maskedDepth = 8
)

var (
	errNotInScript = errors.New("a sensitive input can be used in scripts only")
	errNotMasked   = errors.New("the result of an operator or function on a sensitive input could not be masked; name the input alone, and do the rest in the script")
	errTooMuch     = fmt.Errorf("the job's inputs expand to more than %d MiB; name large ones less often", maxBytes>>20)

	hyphenatedField = regexp.MustCompile(`"(\w*-[\w-]*)"\s*:`)
)

// Filler fills in the texts of one job, which share its limits.
type Filler struct {
	// Observe, if set, hears of each expression, with the type of its error or "".
	Observe func(errorType string)

	inputs map[string]job.Input
	// hyphenated are the names of inputs and their fields in which - is no minus.
	hyphenated func() map[string]bool
	spent      int
	// sensitive is set once the current expression has read such an input.
	sensitive bool
}

// New returns the Filler for a job's inputs.
func New(inputs []job.Input) *Filler {
	f := &Filler{inputs: map[string]job.Input{}}
	for _, input := range inputs {
		f.inputs[input.Key] = input
	}
	f.hyphenated = sync.OnceValue(func() map[string]bool {
		names := map[string]bool{}
		for _, input := range inputs {
			names[input.Key] = true
			for _, found := range hyphenatedField.FindAllSubmatch(input.Value.Content, -1) {
				names[string(found[1])] = true
			}
		}
		return names
	})
	return f
}

// Fill is for text that ends up outside the job's masked log.
func (f *Filler) Fill(text string) (string, error) { return f.fill(text, false) }

// FillScript is like Fill, but lets the text name a sensitive input.
func (f *Filler) FillScript(text string) (string, error) { return f.fill(text, true) }

func (f *Filler) fill(text string, inScript bool) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, opening)
		if !found {
			return out.String() + text, nil
		}
		if before, escaped := strings.CutSuffix(before, `\`); escaped {
			out.WriteString(before + opening)
			text = after
			continue
		}
		var result string
		tree, rest, err := parse(after, f.hyphenated)
		if err == nil {
			result, err = f.evaluate(tree, inScript)
		}
		if f.Observe != nil {
			f.Observe(errorType(err))
		}
		if err != nil {
			return "", fmt.Errorf("the expression %.100q: %w", opening+strings.TrimSuffix(after, rest), err)
		}
		out.WriteString(before + result)
		text = rest
	}
}

func (f *Filler) evaluate(tree node, inScript bool) (string, error) {
	f.sensitive = false
	result, err := tree.evaluate(f)
	switch {
	case f.sensitive && !inScript:
		return "", errNotInScript
	case f.sensitive && !isMasked(tree):
		return "", errNotMasked
	case err != nil:
		return "", err
	}
	return result.String(), nil
}

// isMasked reports whether an expression only picks an input, or a part of one that Masks lists.
func isMasked(tree node) bool {
	s, ok := tree.(selection)
	if !ok || len(s.keys) < 2 || len(s.keys) > 2+maskedDepth {
		return false
	}
	_, fromJob := s.from.(name)
	return fromJob && !slices.ContainsFunc(s.keys, func(key node) bool {
		_, fixed := key.(literal)
		return !fixed
	})
}

// errorType takes the values of GitLab Runner's metric.
func errorType(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.As(err, new(syntaxError)):
		return "parse"
	case errors.Is(err, errNotInScript), errors.Is(err, errNotMasked):
		return "sensitive_unsupported"
	}
	return "evaluation"
}

func (f *Filler) spend(bytes int) error {
	if f.spent += bytes; f.spent > maxBytes {
		return errTooMuch
	}
	return nil
}

func (f *Filler) input(key string) (value, error) {
	input, found := f.inputs[key]
	if !found {
		return nil, missingError(func() string {
			return fmt.Sprintf("the job has no input %.100q, only %.500s", key, strings.Join(slices.Sorted(maps.Keys(f.inputs)), ", "))
		})
	}
	f.sensitive = f.sensitive || input.Value.Sensitive
	if err := f.spend(len(key) + len(input.Value.Content)); err != nil {
		return nil, err
	}
	return decode(input.Value.Content), nil
}

// job is the value of the one name that there is. It reads every input.
func (f *Filler) job() (value, error) {
	var inputs, root object
	for _, key := range slices.Sorted(maps.Keys(f.inputs)) {
		input, err := f.input(key)
		if err != nil {
			return nil, err
		}
		inputs.set(key, input)
	}
	root.set("inputs", inputs)
	return root, nil
}

// Masks lists all that an expression can yield of the sensitive inputs.
func Masks(inputs []job.Input) (texts []string) {
	for _, input := range inputs {
		if input.Value.Sensitive {
			texts = appendParts(texts, decode(input.Value.Content), maskedDepth)
		}
	}
	return texts
}

func appendParts(texts []string, v value, depth int) []string {
	var parts []value
	switch v := v.(type) {
	case null:
		return texts
	case array:
		parts = v
	case object:
		parts = v.valuesAt(v.keys)
	}
	if texts = append(texts, v.String()); depth > 0 {
		for _, part := range parts {
			texts = appendParts(texts, part, depth-1)
		}
	}
	return texts
}
