package lifecycle

import (
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// canHaveShell reports that the job's pod is whole, and that nobody wants it gone.
func (t *turn) canHaveShell() bool {
	a := &t.s.Attempt
	return !t.s.Stop.wanted() && !a.Vanished && !a.Deleted && !a.Pod.Over() && !a.Pod.Ended(podstatus.Build) && a.Pod.Disruption() == nil
}

// awaitsTerminal keeps the result back, since GitLab closes the terminal of a job that has one.
func (t *turn) awaitsTerminal() bool {
	debug := &t.s.Debug
	end := earlier(t.s.Attempt.ResultAt.Add(debug.TerminalTimeout), t.s.Ticket.Deadline())
	if !t.canHaveShell() || t.reached(end) {
		return false
	}
	if !debug.ToldOfTerminal {
		debug.ToldOfTerminal = true
		t.warn("The job is over. Its result waits until the web terminal is closed, for at most %s", end.Sub(t.now).Round(time.Second))
	}
	return true
}

// withHold decides whether the pod stays. It says so in the failure, which is the log's last line.
func (t *turn) withHold(failure *job.Failure) (_ *job.Failure, settled bool) {
	debug, until := &t.s.Debug, t.now.Add(t.s.Hold)
	if !debug.HeldUntil.IsZero() {
		// An earlier runner's decision reached the record, but not the log.
		debug.HeldUntil = time.Time{}
		t.enqueue(t.save())
	}
	if deadline := t.s.Attempt.Pod.Deadline(); !deadline.IsZero() {
		until = earlier(until, deadline)
	}
	if !until.After(t.now) || !failure.WorthHolding() || !t.canHaveShell() {
		return failure, true
	}
	if !debug.HoldAsked {
		debug.HoldAsked = true
		t.do(AskToHold{})
	}
	if debug.HoldAnswer == nil {
		return nil, false
	}
	told := *failure
	if refusal := debug.HoldAnswer.Refusal; refusal != "" {
		told.Message += ". The pod is not held: " + refusal
		return &told, true
	}
	debug.HeldUntil = until
	t.enqueue(t.save())
	told.Message += fmt.Sprintf(". The pod is held until %s. To look inside: gitlab-runner shell %d", until.UTC().Format(time.RFC3339), t.s.Ticket.ID)
	return &told, true
}

// hold makes sure that the record has the hold's end, and tells it to the helper, which then ends the pod by itself.
func (t *turn) hold() {
	s := &t.s
	left := s.Debug.HeldUntil.Sub(t.now)
	if s.Verdict != nil || left <= 0 {
		t.release()
		return
	}
	if s.Phase == Done {
		t.setCalls(t.save())
		t.do(Send{wire.Command{Hold: left}})
	}
	s.Phase = Held
}
