package kubernetes

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
)

// maxPendingLines bounds what is kept while there is nowhere to write.
const maxPendingLines = 200

// narrator writes the runner's own lines. The log has one author at a time: the
// runner until a helper may have heard from it, then the helper, and the runner
// again if the helper dies. Lines that come at the wrong time wait.
type narrator struct {
	log      executors.Log
	settings plan.Log
	mayWrite func() bool
	// waiting signals lines for the helper to take.
	waiting chan struct{}
	midLine atomic.Bool

	mu      sync.Mutex
	yielded bool
	pending []wire.Line
}

func (r *run) newNarrator() *narrator {
	settings := plan.Log{Timestamps: r.record.Timestamps, Masks: []string{r.record.Ticket.Token}}
	if r.logSettings != nil {
		settings = *r.logSettings
	}
	settings.Limit = 0
	n := &narrator{log: r.link.Log, settings: settings, mayWrite: r.unchallenged, waiting: make(chan struct{}, 1)}
	if p := r.placement.Load(); p != nil {
		n.yielded = p.bound
	}
	return n
}

func (n *narrator) say(format string, args ...any) {
	n.tell(wire.Line{Text: fmt.Sprintf(format, args...)})
}

func (n *narrator) warn(format string, args ...any) {
	n.tell(wire.Line{Text: fmt.Sprintf(format, args...), Warning: true})
}

func (n *narrator) tell(line wire.Line) {
	n.mu.Lock()
	if len(n.pending) < maxPendingLines {
		n.pending = append(n.pending, line)
	}
	n.mu.Unlock()
	n.flush()
}

// flush sends waiting lines on their way, if one is open.
func (n *narrator) flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case len(n.pending) == 0:
	case n.yielded:
		select {
		case n.waiting <- struct{}{}:
		default:
		}
	case n.mayWrite():
		_ = n.writePending().Close()
	}
}

func (n *narrator) writePending() *joblog.Log {
	if n.midLine.Swap(false) {
		_, _ = n.log.Write([]byte{'\n'})
	}
	log := joblog.New(n.log, n.settings)
	for _, line := range n.pending {
		line.Print(log.Stream(joblog.Runner))
	}
	n.pending = nil
	return log
}

// yield makes the helper the author, and returns the state of the log.
func (n *narrator) yield() (offset int64, unsent []byte) {
	n.mu.Lock()
	n.yielded = true
	offset, unsent = n.log.Unsent()
	n.mu.Unlock()
	n.flush()
	return offset, unsent
}

// resume makes the runner the author again, when it knows that no helper has heard from it.
func (n *narrator) resume() {
	n.mu.Lock()
	n.yielded = false
	n.mu.Unlock()
	n.flush()
}

// take returns the lines for the helper to write.
func (n *narrator) take() []wire.Line {
	n.mu.Lock()
	defer n.mu.Unlock()
	lines := n.pending
	n.pending = nil
	return lines
}

// relay passes on a piece of the helper's log.
func (n *narrator) relay(piece []byte) error {
	_, err := n.log.Write(piece)
	n.midLine.Store(piece[len(piece)-1] != '\n')
	return err
}

// conclude closes the log in place of the helper.
func (n *narrator) conclude(failure *job.Failure) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.writePending().Verdict(failure)
}
