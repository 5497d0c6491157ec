package localexec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/localexec/internal/store"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
)

// verdict is how a run ended.
type verdict struct {
	// words follow "The pipeline".
	words string
	// reason explains an error that no failed job does.
	reason string
	err    error
}

// ran reports whether a script of the job, or of its child pipeline, ran to its end.
func (t *task) ran() bool {
	if t.Trigger != nil {
		return slices.ContainsFunc(t.children, (*task).ran)
	}
	return t.state == view.Passed || t.state == view.Tolerated || t.state == view.Failed
}

// failsTheRun counts a failure in a child pipeline too, whether or not its trigger waits for it.
func (t *task) failsTheRun() bool {
	for above := t.parent; above != nil; above = above.parent {
		if above.AllowFailure {
			return false
		}
	}
	return t.state == view.Failed
}

// judge gives no error only if what was asked for ran, and passed.
func judge(tasks []*task, lacksIncludes bool) verdict {
	incomplete := func(reason string) verdict { return verdict{"is incomplete", reason, ErrFailed} }
	if first(tasks, inState(view.Canceled)) != nil {
		return verdict{words: "was canceled", err: ErrCanceled}
	}
	if first(tasks, (*task).failsTheRun) != nil {
		return verdict{words: "failed", err: ErrFailed}
	}
	if t := first(tasks, func(t *task) bool { return t.state == view.Blocked && t.stuckAt != nil }); t != nil {
		return incomplete(fmt.Sprintf("%s cannot run here, and holds up %s. To go on without it, pass --skip %[1]q.", t.stuckAt.name, t.name))
	}
	if t := first(tasks, func(t *task) bool { return t.named && !t.ran() }); t != nil {
		return incomplete(t.name + " was named, and did not run.")
	}
	if first(tasks, func(t *task) bool { return t.staged }) != nil && first(tasks, func(t *task) bool { return t.staged && t.ran() }) == nil {
		return incomplete("No job of the chosen stages ran.")
	}
	switch {
	case first(tasks, (*task).ran) == nil:
		return incomplete("No job ran.")
	case lacksIncludes || first(tasks, inState(view.NotRun)) != nil:
		return verdict{words: "passed as far as it ran"}
	case first(tasks, inState(view.Blocked)) != nil:
		return verdict{words: "stopped at a manual job"}
	}
	return verdict{words: "passed"}
}

func (r *run) summarize(tasks []*task, took time.Duration) error {
	result := judge(tasks, len(r.passedOver) > 0)
	r.view.Summarize()
	fmt.Fprintf(r.Out, "\nThe pipeline %s after %s: %s.\n", result.words, took.Round(time.Second), r.view.Tally())
	if result.reason != "" {
		fmt.Fprintln(r.Out, result.reason)
	}
	for _, name := range r.passedOver {
		fmt.Fprintf(r.Out, "It lacks the jobs of %s, which was passed over.\n", name)
	}
	fmt.Fprintf(r.Out, "Logs are in %s\n", shortPath(r.folder.Path(store.Logs)))
	if r.hasArtifacts {
		fmt.Fprintf(r.Out, "Artifacts are in %s\n", shortPath(r.folder.Path(store.Artifacts)))
	}
	if r.hasReports {
		fmt.Fprintf(r.Out, "Reports are in %s\n", shortPath(r.folder.Path(store.Reports)))
	}
	return result.err
}

// shortPath gives a path from the current folder, where it can.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(dir, path); err == nil && len(short) < len(path) {
			return short
		}
	}
	return path
}
