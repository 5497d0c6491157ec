package config

import (
	"fmt"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/common/spelling"
)

// removedKeys are keys that GitLab Runner once had, with what took their place.
var removedKeys = map[string]string{
	"metrics_server":                                   "listen_address",
	"runners.pre_clone_script":                         "pre_get_sources_script",
	"runners.post_clone_script":                        "post_get_sources_script",
	"runners.kubernetes.cpus":                          "cpu_limit",
	"runners.kubernetes.memory":                        "memory_limit",
	"runners.kubernetes.helper_cpus":                   "helper_cpu_limit",
	"runners.kubernetes.helper_memory":                 "helper_memory_limit",
	"runners.kubernetes.service_cpus":                  "service_cpu_limit",
	"runners.kubernetes.service_memory":                "service_memory_limit",
	"runners.kubernetes.terminationgraceperiodseconds": "pod_termination_grace_period_seconds",
}

// unknownKey says that a table has no such key, and what may have been meant.
func unknownKey(table *keys.Key, name string) string {
	message := fmt.Sprintf("unknown key %q in %s is ignored", shorten(name), table.Header())
	if table.Parent == nil {
		message = fmt.Sprintf("unknown top-level key %q is ignored", shorten(name))
	}
	if successor, ok := removedKeys[strings.TrimPrefix(table.Path()+"."+strings.ToLower(name), ".")]; ok {
		return fmt.Sprintf("%s: it was replaced by %q", message, successor)
	}
	names := make([]string, len(table.Children))
	for i, child := range table.Children {
		names[i] = child.Name
	}
	meant, distance := spelling.Nearest(name, names)
	if home := homeOf(table, name); home != nil && (meant == "" || distance > 1) {
		if home.Parent == nil {
			return message + ": it belongs at the top of the file, above every table"
		}
		return fmt.Sprintf("%s: it belongs in %s", message, home.Header())
	}
	return message + didYouMean(meant)
}

func didYouMean(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(": did you mean %q?", name)
}

// homeOf returns the table with a working key of that name that is fewest steps away.
func homeOf(from *keys.Key, name string) *keys.Key {
	visited := map[*keys.Key]bool{from: true}
	for queue := []*keys.Key{from}; len(queue) > 0; queue = queue[1:] {
		table := queue[0]
		if k := table.Child(name); k != nil && k.Field != nil {
			return table
		}
		for _, next := range append([]*keys.Key{table.Parent}, table.Children...) {
			if next != nil && !visited[next] && len(next.Children) > 0 {
				visited[next], queue = true, append(queue, next)
			}
		}
	}
	return nil
}

func shorten(text string) string {
	const longest = 100
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return text
}
