package job

import (
	"iter"
	"path"
	"strings"
)

// These bound what the references of one job may yield in all. Without them,
// a large value that is named many times would take the runner's memory.
const (
	// MaxExpansion is for values that the runner only passes on.
	MaxExpansion = 64 << 20
	// MaxSettingExpansion is for texts that it reads, copies and quotes: names, keys and settings.
	MaxSettingExpansion = 2 << 20
)

// TempDirVariable names the folder that holds a job's file variables.
const TempDirVariable = "RUNNER_TEMP_PROJECT_DIR"

// Expand replaces $NAME and ${NAME} in one pass: what a reference yields is not
// read again. Unknown names, $1 and ${A:-b} give nothing, and $$ gives $.
func (vs Variables) Expand(text string) string { return Expand(text, vs.Get) }

// Expand is Variables.Expand for callers that look the values up themselves.
func Expand(text string, value func(key string) string) string { return expand(text, value, 0) }

// expand takes the result's size, if that is known, so that a large one is allocated once.
func expand(text string, value func(key string) string, size int) string {
	if !strings.Contains(text, "$") {
		return text
	}
	var out strings.Builder
	out.Grow(size)
	for literal, key := range references(text) {
		if out.WriteString(literal); key != "" {
			out.WriteString(value(key))
		}
	}
	return out.String()
}

// references splits a text into literal parts, each with the key that follows it, or "".
// The syntax is that of os.Expand, which cannot tell a result's size without building it.
func references(text string) iter.Seq2[string, string] {
	return func(yield func(literal, key string) bool) {
		canClose := strings.Contains(text, "}")
		for rest := text; rest != ""; {
			dollar := strings.IndexByte(rest, '$')
			if dollar < 0 || dollar == len(rest)-1 {
				yield(rest, "")
				return
			}
			literal, after, key := rest[:dollar], rest[dollar+1:], ""
			switch {
			case after[0] == '{':
				// Searching again for a closing brace that is not there would take quadratic time.
				if after = after[1:]; canClose {
					if key, rest, canClose = strings.Cut(after, "}"); canClose {
						after = rest
					} else {
						key = ""
					}
				}
			case strings.IndexByte("*#$@!?-0123456789", after[0]) >= 0:
				key, after = after[:1], after[1:]
			default:
				name := len(after) - len(strings.TrimLeftFunc(after, isNameCharacter))
				if key, after = after[:name], after[name:]; key == "" {
					literal = rest[:dollar+1]
				}
			}
			if key == "$" {
				literal, key = literal+"$", ""
			} else if len(key) == 1 && '0' <= key[0] && key[0] <= '9' {
				key = ""
			}
			if rest = after; !yield(literal, key) {
				return
			}
		}
	}
}

func isNameCharacter(c rune) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// Refers reports whether text refers to a variable whose name is in the set.
func Refers(text string, names map[string]bool) bool {
	for _, key := range references(text) {
		if key != "" && names[key] {
			return true
		}
	}
	return false
}

// Expander expands many texts within the limits. Its file variables hold
// their content, and a reference to one yields the file's path.
type Expander struct {
	values map[string]string
	// These count what references have yielded.
	inValues, inSettings int
}

// NewExpander returns an Expander of those variables.
func NewExpander(vs Variables) *Expander {
	e := &Expander{}
	e.Define(vs)
	return e
}

// Define replaces the variables. What was expanded so far still counts.
func (e *Expander) Define(vs Variables) {
	e.values = make(map[string]string, len(vs))
	tempDir := vs.Get(TempDirVariable)
	for _, v := range vs {
		if v.File {
			v.Value = path.Join(tempDir, v.Key)
		}
		e.values[v.Key] = v.Value
	}
}

// Expand is like Variables.Expand, within MaxSettingExpansion. Check Err before using what it returned.
func (e *Expander) Expand(text string) string { return e.ExpandWith(text, nil) }

// ExpandWith is Expand with more values, which win.
func (e *Expander) ExpandWith(text string, more map[string]string) string {
	return e.expand(text, more, &e.inSettings, MaxSettingExpansion)
}

// ExpandValue is ExpandWith within MaxExpansion.
func (e *Expander) ExpandValue(text string, more map[string]string) string {
	return e.expand(text, more, &e.inValues, MaxExpansion)
}

func (e *Expander) expand(text string, more map[string]string, yielded *int, limit int) string {
	value := func(key string) string {
		if value, found := more[key]; found {
			return value
		}
		return e.values[key]
	}
	size := 0
	for literal, key := range references(text) {
		if size += len(literal); key != "" {
			length := len(value(key))
			if size, *yielded = size+length, *yielded+length; *yielded > limit {
				return ""
			}
		}
	}
	return expand(text, value, size)
}

// Err returns a *Failure once a limit has been passed.
func (e *Expander) Err() error {
	switch {
	case e.inValues > MaxExpansion:
		return Failf(ConfigurationError, "the job's variables expand to more than %d MiB; refer to large values less often, or mark them raw", MaxExpansion>>20)
	case e.inSettings > MaxSettingExpansion:
		return Failf(ConfigurationError, "the job's image names, cache keys and variables for the runner, such as KUBERNETES_*, "+
			"expand to more than %d MiB; do not refer to large values in them", MaxSettingExpansion>>20)
	}
	return nil
}
