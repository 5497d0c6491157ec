package lifecycle

import (
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
)

// Next returns the state after an event, what to do about it, and when to send a
// Tick if nothing else has happened by then: never, if that time is zero.
func Next(s State, e Event, limits Limits, now time.Time) (State, []Action, time.Time) {
	t := turn{s: s, limits: limits, now: now}
	if s.Phase != Gone {
		t.note(e)
		t.decide()
	}
	return t.s, t.actions, t.wake
}

// turn is the work of one call of Next.
type turn struct {
	s      State
	limits Limits
	now    time.Time

	actions []Action
	wake    time.Time
	// needsLook asks for a reading of the pod, on which a limit can be enforced.
	needsLook bool
}

// note puts what has happened into the state.
func (t *turn) note(event Event) {
	switch e := event.(type) {
	case Cancel:
		t.once(&t.s.Stop.Cancel)
	case Abort:
		t.once(&t.s.Stop.Abort)
		t.s.Stop.AbortReason = e.Reason
	case HandOver:
		t.once(&t.s.Stop.HandOver)
	case Terminal:
		t.s.Debug.TerminalTimeout = e.Timeout
	case HoldAnswered:
		t.s.Debug.HoldAnswer = &e
	case Grown:
		t.noteGrown(e)
	case Hold:
		t.hold()
	case Release:
		t.release()
	case Lapsed:
		t.checkOwnership()
	case Crashed:
		t.end(e.Failure)
	case CallDone, CallFailed, Saved, TakenOver, RecordGone, Planned, PodCreated, PodMissing, WorkspaceClaimed, VolumesMounted:
		t.noteOutcome(e)
	case PodSeen, PodGone, LookFailed:
		t.notePod(e)
	case HelperStarted, StreamUp, StreamDown, Reported, LogCopied:
		t.noteStream(e)
	}
}

// decide acts on the state that it finds, whichever event led there.
func (t *turn) decide() {
	if t.s.Phase < Done {
		t.checkHandOver()
	}
	if t.s.Phase == Waiting {
		t.dropLateWorkspace()
	}
	if t.s.Phase < Ending {
		t.checkEndings()
	}
	if t.s.Phase == Waiting {
		t.dropUnplacedSize()
	}
	if t.s.Phase == Waiting {
		t.awaitStart()
	}
	if t.s.Phase == Running || t.s.Phase == Explaining {
		t.followServices()
		t.explain()
		t.tellOfOutage()
		t.keepStream()
	}
	if t.s.Phase == Running {
		t.grow()
	}
	if t.s.Phase == Held {
		t.checkHoldOver()
	}
	if t.hasPod() {
		t.look()
	}
	if t.s.Phase == Ending {
		t.awaitVerdictSaved()
	}
	if t.s.Phase == Releasing && t.s.Calls.idle() {
		t.leave(Leave{Clean: !t.s.Leftovers})
	}
	if t.s.Phase != Done && t.s.Phase != Gone {
		t.startCall()
	}
}

// hasPod reports that the job is following a pod.
func (t *turn) hasPod() bool {
	return t.s.Phase >= Waiting && t.s.Phase <= Explaining || t.s.Phase == Held
}

func (t *turn) do(actions ...Action) { t.actions = append(t.actions, actions...) }

func (t *turn) warn(format string, args ...any) {
	t.do(Say{wire.Line{Text: fmt.Sprintf(format, args...), Warning: true}})
}

// reached reports whether a time has come, and else asks for a Tick then.
func (t *turn) reached(moment time.Time) bool {
	if !t.now.Before(moment) {
		return true
	}
	if t.wake.IsZero() || moment.Before(t.wake) {
		t.wake = moment
	}
	return false
}

func (t *turn) once(moment *time.Time) {
	if moment.IsZero() {
		*moment = t.now
	}
}

// save is the call that makes the record say what the state does now.
func (t *turn) save() Save {
	a := &t.s.Attempt
	return Save{jobstore.Progress{
		Bound: a.Bound, SelfStart: a.SelfStart, Replacements: t.s.Replacements, Verdict: t.s.Verdict, HeldUntil: t.s.Debug.HeldUntil,
		Reruns: t.s.Reruns, Uploads: a.Uploads,
	}}
}

// checkOwnership writes the record again, which fails if another runner has taken it.
func (t *turn) checkOwnership() {
	if t.s.Phase < Ending && !t.s.RecordGone && !queued[Save](t.s.Calls.Queue) {
		t.enqueue(t.save())
	}
}

// countStep is for the metrics of a start, which a takeover or a replacement would distort.
func (t *turn) countStep(step string) {
	if t.s.Epoch == 0 && t.s.Replacements+t.s.Reruns == 0 {
		t.do(Reached{step})
	}
}
