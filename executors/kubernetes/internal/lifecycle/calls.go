package lifecycle

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

func (c Calls) idle() bool { return c.InFlight == nil && len(c.Queue) == 0 }

func is[T Call](call Call) bool {
	_, ok := call.(T)
	return ok
}

func queued[T Call](calls []Call) bool { return slices.ContainsFunc(calls, is[T]) }

// pending reports that such a call is queued or in flight.
func pending[T Call](c Calls) bool { return is[T](c.InFlight) || queued[T](c.Queue) }

// enqueue never writes to the old queue, which earlier states share.
func (t *turn) enqueue(calls ...Call) { t.s.Calls.Queue = slices.Concat(t.s.Calls.Queue, calls) }

// setCalls drops all calls for these. One to the cluster that is in flight runs to its
// end, so that no create takes effect after the delete that was meant for it.
func (t *turn) setCalls(calls ...Call) {
	inFlight := t.s.Calls.InFlight
	if is[Plan](inFlight) || is[AskGitLab](inFlight) {
		t.do(Interrupt{})
	}
	t.s.Calls = Calls{InFlight: inFlight, Dropped: inFlight != nil, Queue: calls}
}

func (t *turn) startCall() {
	c := &t.s.Calls
	if c.InFlight != nil || len(c.Queue) == 0 || !t.reached(c.Tries.Retry.At) {
		return
	}
	if is[Plan](c.Queue[0]) && !t.s.HasPayload {
		t.endWithoutPlan()
		t.decide()
		return
	}
	if c.InFlight, c.Queue = c.Queue[0], c.Queue[1:]; is[CreatePod](c.InFlight) && c.Tries.Retry.Count == 0 {
		c.Tries = t.s.Create
	}
	if is[CreatePod](c.InFlight) {
		t.s.Attempt.Workspace.Used = true
	}
	t.do(c.InFlight)
}

// noteOutcome takes the answer to the call in flight.
func (t *turn) noteOutcome(event Event) {
	c := &t.s.Calls
	call, dropped, retried := c.InFlight, c.Dropped, c.Tries.Retry.Count > 0
	c.InFlight, c.Dropped = nil, false
	t.noteWorkspace(call, event)
	switch e := event.(type) {
	case TakenOver:
		t.takenOver()
		return
	case RecordGone:
		t.recordGone()
		return
	case CallFailed:
		if !dropped {
			t.retryCall(call, e)
		}
		return
	}
	if !dropped {
		if is[CreatePod](call) {
			t.s.Create = c.Tries
		}
		c.Tries = Tries{}
		t.advance(call, event, retried)
	}
}

// retryCall puts a call back at the head of the queue, unless it has had its chances.
func (t *turn) retryCall(call Call, failed CallFailed) {
	c, problem := &t.s.Calls, failed.Problem
	mayPass := t.noteTry(&c.Tries.Retry, problem)
	if t.dropRefusedSize(call, problem) || t.dropRefusedWorkspace(call, problem) || t.giveUpOnCall(call, failed, mayPass) {
		return
	}
	if create, ok := call.(CreatePod); ok && problem.Unclear {
		create.FindOnly = true
		call = create
	}
	c.Queue = slices.Concat([]Call{call}, c.Queue)
	if t.s.Phase >= Ending || t.s.Attempt.EverAttached || problem.Wait.Cause == "" {
		return
	}
	if problem.Wait.Cause != c.Tries.Waiting.Cause {
		t.do(Announce{problem.Wait})
	}
	if c.Tries.Waiting = problem.Wait; problem.Wait.NeedsRoom {
		t.do(MakeRoom{})
	}
}

// noteTry counts a failed try, sets the time of the next, and reports whether the problem may still pass.
func (t *turn) noteTry(retry *Retry, problem *podstatus.Problem) (mayPass bool) {
	if retry.Count++; retry.Pauses.Factor == 0 {
		// Jobs that failed together return at different times, with no random number.
		spread := time.Duration(t.s.Ticket.ID%8) * firstRetryPause / 16
		retry.Pauses = wait.Backoff{Duration: firstRetryPause/2 + spread, Factor: 2, Cap: t.limits.MaxRetryPause, Steps: math.MaxInt}
	}
	retry.At = t.now.Add(max(problem.Pause, retry.Pauses.Step()))
	if problem.Wait.Cause != "" {
		retry.RefusedSince = time.Time{}
		return true
	}
	t.once(&retry.RefusedSince)
	return t.now.Before(retry.RefusedSince.Add(problem.Grace))
}

// skipCall goes on to the next call.
func (t *turn) skipCall() { t.s.Calls.Tries = Tries{} }
