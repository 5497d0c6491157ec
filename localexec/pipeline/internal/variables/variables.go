// Package variables reads the variables keyword, and expands variables as
// GitLab does before it hands a job to a runner.
package variables

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

// maxExpandedSize bounds what expansion may add to one job's variables.
const maxExpandedSize = 16 << 20

var reference = regexp.MustCompile(`\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}`)

// Read reads a map of variables. Each is a text or, if keywords are given, a map with those.
func Read(v tree.Value, keywords ...string) job.Variables {
	var list job.Variables
	for key, value := range v.Entries() {
		variable := job.Variable{Key: key, Public: true}
		if value.Kind == tree.Map && len(keywords) == 0 {
			value.Failf("want text, found a map: only a job's variables and the global ones take value and expand")
		} else if value.Kind == tree.Map {
			value.Allow(keywords...)
			if options := value.Get("options"); options.IsSet() {
				options.Sequence()
				value.Require("value").OneOf(options.Strings()...)
			}
			variable.Raw = !value.Get("expand").BoolOr(true)
			value = value.Get("value")
		}
		variable.Value = value.Scalar()
		list = append(list, variable)
	}
	return list
}

// Override returns base less the keys that over has, and then over.
func Override(base, over job.Variables) job.Variables {
	replaced := make(map[string]bool, len(over))
	for _, v := range over {
		replaced[v.Key] = true
	}
	return append(slices.DeleteFunc(slices.Clone(base), func(v job.Variable) bool { return replaced[v.Key] }), over...)
}

// Substitute replaces $NAME and ${NAME} where lookup knows the name. It leaves $$ alone.
func Substitute(text string, lookup func(string) (string, bool)) string {
	if !strings.Contains(text, "$") {
		return text
	}
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		if written == "$$" {
			return written
		}
		if value, ok := lookup(strings.Trim(written, "${}")); ok {
			return value
		}
		return written
	})
}

// Expand resolves the references among variables, to any depth. Those to unknown,
// raw and file variables are left for the runner. A variable that names itself
// gets the value that it overrides.
func Expand(list job.Variables) (job.Variables, error) {
	e := NewExpander(list)
	expanded := slices.Clone(list)
	for i := range expanded {
		expanded[i].Value = e.value(i)
	}
	return expanded, e.err
}

// NewExpander is for a caller that wants only some of the variables.
func NewExpander(list job.Variables) *Expander {
	e := &Expander{list: list, places: make(map[string][]int, len(list)), done: map[int]string{}, begun: make([]bool, len(list))}
	for i, v := range list {
		e.places[v.Key] = append(e.places[v.Key], i)
	}
	return e
}

// Lookup gives a variable as Expand would.
func (e *Expander) Lookup(name string) (string, bool) {
	places := e.places[name]
	if len(places) == 0 {
		return "", false
	}
	return e.value(places[len(places)-1]), true
}

// Err returns the first mistake that a Lookup met.
func (e *Expander) Err() error { return e.err }

// Expander expands each variable when it is first asked for.
type Expander struct {
	list   job.Variables
	places map[string][]int
	done   map[int]string
	begun  []bool
	path   []int
	added  int
	err    error
}

func (e *Expander) value(i int) string {
	if value, ok := e.done[i]; ok || e.err != nil {
		return value
	}
	v := e.list[i]
	if v.Raw || !strings.Contains(v.Value, "$") {
		return v.Value
	}
	if e.begun[i] {
		var keys []string
		for _, step := range e.path {
			keys = append(keys, e.list[step].Key)
		}
		e.err = fmt.Errorf("variables refer to each other in a cycle: %s; break it, or write $$ for a dollar sign", tree.Cycle(keys, v.Key))
		return ""
	}
	e.begun[i], e.path = true, append(e.path, i)
	e.done[i] = Substitute(v.Value, func(name string) (string, bool) { return e.referenced(name, i) })
	e.path = e.path[:len(e.path)-1]
	return e.done[i]
}

func (e *Expander) referenced(name string, from int) (string, bool) {
	places := e.places[name]
	if name == e.list[from].Key {
		places = places[:slices.Index(places, from)]
	}
	if len(places) == 0 {
		return "", false
	}
	target := places[len(places)-1]
	if e.list[target].Raw || e.list[target].File {
		return "", false
	}
	value := e.value(target)
	if e.added += len(value); e.added > maxExpandedSize && e.err == nil {
		e.err = fmt.Errorf("expanding %s takes the variables past %d MiB: nest fewer of them", e.list[from].Key, maxExpandedSize>>20)
	}
	return value, e.err == nil
}
