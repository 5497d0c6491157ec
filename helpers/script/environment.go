package script

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Linux refuses to start a program with a larger entry, or with more than 2 MiB
// of environment and arguments together. Half of that is left for arguments.
const (
	maxEntry       = 128<<10 - 1
	maxEnvironment = 1 << 20
)

// maxWarnings leaves the log to the job's own output.
const maxWarnings = 20

// Environment is a job's variables, sorted by how they can reach a script.
type Environment struct {
	// Exported holds KEY=value entries.
	Exported []string
	// Locals are too large to export: with them, no program could start.
	Locals job.Variables
	// Warnings name the first variables that do not arrive whole and exported, and count the rest.
	Warnings []string

	unnamed int
}

// NewEnvironment takes the last value of each key.
func NewEnvironment(variables job.Variables) Environment {
	var env Environment
	usable := env.usable(variables)
	// Smallest first, so that as few as possible are left out.
	slices.SortStableFunc(usable, func(a, b job.Variable) int { return cmp.Compare(len(a.Value), len(b.Value)) })
	room := maxEnvironment
	for _, v := range usable {
		switch size := len(v.Key) + 1 + len(v.Value); {
		case size <= min(maxEntry, room):
			env.Exported = append(env.Exported, v.Key+"="+v.Value)
			room -= size + 9 // its NUL and its pointer
		case IsName(v.Key):
			env.Locals = append(env.Locals, v)
			env.warnf("Variable %s (%d bytes) does not fit in the environment: the script can read it, "+
				"but the programs that it starts cannot. Make it a file variable.", v.Key, len(v.Value))
		default:
			env.warnf("Variable %.80q (%d bytes) does not fit in the environment, and is not set. "+
				"Make it a file variable.", v.Key, len(v.Value))
		}
	}
	if env.unnamed > 0 {
		env.Warnings = append(env.Warnings, fmt.Sprintf("%d more variables are not exported whole, for the same reasons or because "+
			"the environment holds %d MiB in all.", env.unnamed, maxEnvironment>>20))
	}
	return env
}

func (e *Environment) usable(variables job.Variables) (usable job.Variables) {
	seen := make(map[string]bool, len(variables))
	for _, v := range slices.Backward(variables) {
		if seen[v.Key] {
			continue
		}
		seen[v.Key] = true
		if v.Key == "" || strings.ContainsAny(v.Key, "=\x00") {
			e.warnf("Variable %.80q is not set: use only letters, digits and _ in its name.", v.Key)
			continue
		}
		if strings.Contains(v.Value, "\x00") {
			e.warnf("Variable %s loses its NUL bytes, which no shell can hold. Make it a file variable.", v.Key)
			v.Value = strings.ReplaceAll(v.Value, "\x00", "")
		}
		usable = append(usable, v)
	}
	return usable
}

func (e *Environment) warnf(format string, args ...any) {
	if len(e.Warnings) < maxWarnings {
		e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...))
	} else {
		e.unnamed++
	}
}

// IsName reports whether a shell takes key as the name of a variable.
func IsName(key string) bool {
	for i, c := range []byte(key) {
		if c != '_' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return key != ""
}

// Overlay gives the KEY=value entries of top, and those of base that top does not set.
// In the PATH of top, $PATH stands for that of base, which only the container knows.
func Overlay(base, top []string) (entries []string) {
	hidden := make(map[string]string, len(top))
	for _, entry := range top {
		key, _, _ := strings.Cut(entry, "=")
		hidden[key] = ""
	}
	for _, entry := range base {
		key, value, _ := strings.Cut(entry, "=")
		if _, set := hidden[key]; set {
			hidden[key] = value
		} else {
			entries = append(entries, entry)
		}
	}
	for _, entry := range top {
		if strings.HasPrefix(entry, "PATH=") {
			entry = job.OwnPath.ReplaceAllLiteralString(entry, hidden["PATH"])
		}
		entries = append(entries, entry)
	}
	return entries
}
