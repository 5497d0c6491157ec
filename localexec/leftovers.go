package localexec

import (
	"context"
	"fmt"
	"strings"
)

// Leftovers finds what killed runs left in the cluster of an executor.
type Leftovers interface {
	// Holder names the executor itself, for a later Remove.
	Holder() string
	Remove(ctx context.Context, holder string) (pods []string, err error)
	// Overdue names the pods of anyone's local runs whose jobs' time has run out.
	Overdue(ctx context.Context) (pods []string, err error)
}

// clearLeftovers removes the pods of this checkout's killed runs, and names those that it cannot be sure of.
func (r *run) clearLeftovers(ctx context.Context, leftovers Leftovers) {
	for _, killed := range r.folder.KilledRuns() {
		label := "podrunner.dev/runner=local-" + killed.Holder
		if killed.Place != r.Place {
			fmt.Fprintf(r.view, "A killed run may have left pods and Secrets with the label %s, %q. The next run there removes them.\n", label, killed.Place)
			killed.Leave()
			continue
		}
		removed, err := leftovers.Remove(ctx, killed.Holder)
		if len(removed) > 0 {
			fmt.Fprintf(r.view, "Removed what a killed run left: %s\n", strings.Join(removed, ", "))
		}
		if err != nil {
			fmt.Fprintf(r.view, "Could not remove what a killed run left (%v): run kubectl delete pods,secrets -l %s\n", err, label)
			killed.Leave()
			continue
		}
		killed.End()
	}
	// Without the right to list pods there is nothing to tell.
	if overdue, _ := leftovers.Overdue(ctx); len(overdue) > 0 {
		fmt.Fprintf(r.view, "These pods are past their jobs' time, and may be from killed runs: %s. Remove them with kubectl delete pod.\n", strings.Join(overdue, ", "))
	}
}
