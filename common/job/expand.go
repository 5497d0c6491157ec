package job

import (
	"os"
	"path"
)

// MaxExpansion bounds what the references of one job may yield in all. Without
// it, a large value that is named many times would take the runner's memory.
const MaxExpansion = 64 << 20

// TempDirVariable names the folder that holds a job's file variables.
const TempDirVariable = "RUNNER_TEMP_PROJECT_DIR"

// Expand replaces $NAME and ${NAME} in one pass: what a reference yields is not
// read again. Unknown names, $1 and ${A:-b} give nothing, and $$ gives $.
func (vs Variables) Expand(text string) string { return Expand(text, vs.Get) }

// Expand is Variables.Expand for callers that look the values up themselves.
func Expand(text string, value func(key string) string) string {
	return os.Expand(text, func(key string) string {
		switch {
		case key == "$":
			return "$"
		case len(key) == 1 && '0' <= key[0] && key[0] <= '9':
			return ""
		}
		return value(key)
	})
}

// Refers reports whether text refers to a variable whose name is in the set.
func Refers(text string, names map[string]bool) (found bool) {
	Expand(text, func(key string) string {
		found = found || names[key]
		return ""
	})
	return found
}

// Expander expands many texts within MaxExpansion. Its file variables hold
// their content, and a reference to one yields the file's path.
type Expander struct {
	values  map[string]string
	yielded int
}

// NewExpander returns an Expander of those variables.
func NewExpander(vs Variables) *Expander {
	e := &Expander{values: make(map[string]string, len(vs))}
	tempDir := vs.Get(TempDirVariable)
	for _, v := range vs {
		if v.File {
			v.Value = path.Join(tempDir, v.Key)
		}
		e.values[v.Key] = v.Value
	}
	return e
}

// Expand is like Variables.Expand. Check Err before using what it returned.
func (e *Expander) Expand(text string) string { return e.ExpandWith(text, nil) }

// ExpandWith is Expand with more values, which win.
func (e *Expander) ExpandWith(text string, more map[string]string) string {
	return Expand(text, func(key string) string {
		value, found := more[key]
		if !found {
			value = e.values[key]
		}
		if e.yielded += len(value); e.yielded > MaxExpansion {
			return ""
		}
		return value
	})
}

// Err returns a *Failure once MaxExpansion has been passed.
func (e *Expander) Err() error {
	if e.yielded > MaxExpansion {
		return Failf(ConfigurationError, "the job's variables expand to more than %d MiB; refer to large values less often, or mark them raw", MaxExpansion>>20)
	}
	return nil
}
