package projectfiles

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// maxText bounds a path or name before its variables are replaced, and so the depth of its nesting.
const maxText = 16 << 10

// Expand replaces variables in a path or name as bash would between double quotes,
// but runs no command. What it cannot replace stays as it is, with a warning.
func Expand(j jobenv.Job, text string) string {
	expanded, err := expandText(text, &expand.Config{Env: newEnvironment(j)})
	if err != nil {
		j.Log.Warnf("%.200s: a part is not expanded: %v", text, err)
	}
	return expanded
}

// expandExclude is stricter than Expand, since the files that an exclude was meant for may be secret.
func expandExclude(j jobenv.Job, text string) (string, error) {
	expanded, err := expandText(text, &expand.Config{Env: newEnvironment(j)})
	if err != nil {
		return "", fmt.Errorf("the exclude %.200s cannot be used: %w", text, err)
	}
	if _, unset := expandText(text, &expand.Config{Env: newEnvironment(j), NoUnset: true}); expanded == "" && unset != nil {
		return "", fmt.Errorf("the exclude %.200s is empty, because its variable is not set: have a script write it to $GITLAB_ENV, or allow that with ${NAME:-}", text)
	}
	return expanded, nil
}

func expandText(text string, config *expand.Config) (_ string, first error) {
	if !strings.ContainsAny(text, "$`") {
		return text, nil
	}
	if len(text) > maxText {
		return text, fmt.Errorf("it is longer than %d KiB", maxText>>10)
	}
	word, err := syntax.NewParser().Document(strings.NewReader(text))
	if err != nil || word == nil {
		return text, fmt.Errorf("%w: write \\$ for a dollar sign", cmp.Or(err, errors.New("it is not valid shell syntax")))
	}
	var expanded strings.Builder
	for _, part := range word.Parts {
		value, err := expandPart(part, config)
		if err != nil {
			value, first = text[min(int(part.Pos().Offset()), len(text)):min(int(part.End().Offset()), len(text))], cmp.Or(first, err)
		}
		expanded.WriteString(value)
	}
	return expanded.String(), first
}

func expandPart(part syntax.WordPart, config *expand.Config) (value string, err error) {
	defer func() {
		if recover() != nil { // The library panics at some forms that it has parsed.
			err = errors.New("bash would refuse it too")
		}
	}()
	switch part := part.(type) {
	case *syntax.Lit:
		// Any other backslash is the pattern's.
		return strings.NewReplacer(`\$`, "$", "\\`", "`").Replace(part.Value), nil
	case *syntax.ParamExp:
		value, err = expandReference(part, config)
	default:
		value, err = expand.Document(config, wordOf(part))
	}
	if _, ok := errors.AsType[expand.UnexpectedCommandError](err); ok {
		err = errors.New("no command is run here: have a script write its output to $GITLAB_ENV")
	}
	return value, err
}

// expandReference adds what the library lacks of ${NAME/old/new}: escapes in new, and # or % to tie old to an end.
func expandReference(reference *syntax.ParamExp, config *expand.Config) (string, error) {
	replace := reference.Repl
	if replace == nil {
		return expand.Document(config, wordOf(reference))
	}
	if replace.With != nil {
		for _, part := range replace.With.Parts {
			if literal, ok := part.(*syntax.Lit); ok {
				literal.Value = escaped.ReplaceAllString(literal.Value, "$1")
			}
		}
	}
	var start *syntax.Lit
	if replace.Orig != nil && !replace.All {
		start, _ = replace.Orig.Parts[0].(*syntax.Lit)
	}
	if start == nil || !strings.ContainsAny(start.Value[:1], "#%") {
		return expand.Document(config, wordOf(reference))
	}
	operator := syntax.RemLargePrefix
	if start.Value[0] == '%' {
		operator = syntax.RemLargeSuffix
	}
	start.Value = start.Value[1:]
	whole := config.Env.Get(reference.Param.Value).String()
	rest, restErr := expand.Document(config, wordOf(&syntax.ParamExp{Param: reference.Param, Exp: &syntax.Expansion{Op: operator, Word: replace.Orig}}))
	old, oldErr := expand.Literal(config, replace.Orig)
	with, withErr := expand.Literal(config, replace.With)
	switch err := cmp.Or(restErr, oldErr, withErr); {
	case err != nil || rest == whole && old != "":
		return whole, err
	case operator == syntax.RemLargePrefix:
		return with + rest, nil
	}
	return rest + with, nil
}

var escaped = regexp.MustCompile(`(?s)\\(.)`)

func wordOf(part syntax.WordPart) *syntax.Word { return &syntax.Word{Parts: []syntax.WordPart{part}} }

// environment is the job's variables. It takes what ${NAME:=value} sets, for the rest of one text.
type environment struct {
	job job.Variables
	own map[string]expand.Variable
}

func newEnvironment(j jobenv.Job) environment {
	return environment{j.Variables, map[string]expand.Variable{"$": textVariable("$"), "PWD": textVariable(j.Plan.ProjectDir)}}
}

func textVariable(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

func (e environment) Get(name string) expand.Variable {
	if variable, ok := e.own[name]; ok {
		return variable
	}
	if value, ok := e.job.Lookup(name); ok {
		return textVariable(value)
	}
	return expand.Variable{}
}

func (e environment) Set(name string, variable expand.Variable) error {
	e.own[name] = variable
	return nil
}

func (e environment) Each(visit func(string, expand.Variable) bool) {
	for _, v := range e.job {
		if !visit(v.Key, e.Get(v.Key)) {
			return
		}
	}
}
