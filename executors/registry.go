package executors

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Registry holds the constructor of each executor, by its name in config.toml.
type Registry map[string]func(Options) (Executor, error)

// New makes the executor that the runner's entry names.
func (r Registry) New(options Options) (Executor, error) {
	construct, ok := r[options.Runner.Executor]
	if !ok {
		return nil, fmt.Errorf("executor %q is not supported: set executor to %s, or give this entry to GitLab Runner",
			options.Runner.Executor, strings.Join(slices.Sorted(maps.Keys(r)), " or "))
	}
	return construct(options)
}
