package planner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

var (
	// expression also matches an escaped opening, and one that is never closed.
	expression = regexp.MustCompile(`(?s)\\\$\{\{|\$\{\{.*?(?:\}\}|$)`)
	// selector is .name, ["name"], ['name'] or [0].
	selector = regexp.MustCompile(`^(?:\.([\w-]+)|\[\s*(?:"([^"\\]*)"|'([^'\\]*)'|(\d+))\s*\])`)

	errNotAnInput = errors.New("only job.inputs.NAME, with .field or [index] after it, is supported; do the rest in the script")
	errNotClosed  = errors.New(`it lacks its closing }}; write \${{ for the characters themselves`)
	errSensitive  = errors.New("a sensitive input can be used in scripts only")
)

const (
	// maxDepth is how far an expression reaches into an input.
	maxDepth = 8
	// maxInputExpansion bounds the inputs that a job's expressions name, each as often as it is named.
	maxInputExpansion = 4 << 20
)

// templates fills ${{ job.inputs.NAME }} in, and keeps its first error.
type templates struct {
	inputs  map[string]job.Input
	yielded int
	err     error
	observe func(errorType string)
}

func newTemplates(inputs []job.Input) *templates {
	t := &templates{inputs: map[string]job.Input{}}
	for _, input := range inputs {
		t.inputs[input.Key] = input
	}
	return t
}

// fill is for text that ends up outside the job's masked log.
func (t *templates) fill(text *string) { *text = t.replace(*text, false) }

func (t *templates) fillScript(text *string) { *text = t.replace(*text, true) }

func (t *templates) replace(text string, allowSensitive bool) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '\\' || t.err != nil {
			return match[1:]
		}
		value, err := t.evaluate(match, allowSensitive)
		if err != nil {
			t.err = refusef("the expression %.100q: %v", match, err)
		}
		if t.observe != nil {
			t.observe(errorType(err))
		}
		return value
	})
}

// errorType takes the values of GitLab Runner's metric.
func errorType(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, errNotAnInput), errors.Is(err, errNotClosed):
		return "parse"
	case errors.Is(err, errSensitive):
		return "sensitive_unsupported"
	}
	return "evaluation"
}

func (t *templates) evaluate(match string, allowSensitive bool) (string, error) {
	inner, closed := strings.CutSuffix(match[len("${{"):], "}}")
	if !closed {
		return "", errNotClosed
	}
	keys, ok := selectors(strings.TrimSpace(inner))
	if !ok {
		return "", errNotAnInput
	}
	input, found := t.inputs[keys[0]]
	switch {
	case !found:
		return "", fmt.Errorf("the job has no such input, only %s", strings.Join(slices.Sorted(maps.Keys(t.inputs)), ", "))
	case input.Value.Sensitive && !allowSensitive:
		return "", errSensitive
	}
	value := input.Value.Content
	if t.yielded += len(value); t.yielded > maxInputExpansion {
		return "", fmt.Errorf("the job's inputs expand to more than %d MiB; name large ones less often", maxInputExpansion>>20)
	}
	for _, key := range keys[1:] {
		if value, found = members(value)[key]; !found {
			return "", fmt.Errorf("the input has no element %q", key)
		}
	}
	return asText(value), nil
}

// selectors splits job.inputs.a[0].b into a, 0 and b.
func selectors(text string) (keys []string, ok bool) {
	text, ok = strings.CutPrefix(text, "job.inputs")
	for ok && text != "" {
		found := selector.FindStringSubmatch(text)
		if found == nil {
			return nil, false
		}
		keys, text = append(keys, cmp.Or(found[1:]...)), text[len(found[0]):]
	}
	return keys, len(keys) > 0 && len(keys) <= 1+maxDepth
}

// members gives an object's fields, or an array's items by their index.
func members(value json.RawMessage) map[string]json.RawMessage {
	fields := map[string]json.RawMessage{}
	var items []json.RawMessage
	if json.Unmarshal(value, &fields) != nil && json.Unmarshal(value, &items) == nil {
		for i, item := range items {
			fields[strconv.Itoa(i)] = item
		}
	}
	return fields
}

// asText gives a string as it is, and anything else as JSON.
func asText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // Only an absent value is not JSON, and it gives nothing.
	return compact.String()
}

// sensitiveInputs lists all that an expression could yield of them.
func sensitiveInputs(inputs []job.Input) []string {
	var texts []string
	for _, input := range inputs {
		if input.Value.Sensitive {
			texts = append(texts, parts(input.Value.Content, maxDepth)...)
		}
	}
	return texts
}

func parts(value json.RawMessage, depth int) []string {
	texts := []string{asText(value)}
	if depth > 0 {
		for _, member := range members(value) {
			texts = append(texts, parts(member, depth-1)...)
		}
	}
	return texts
}
