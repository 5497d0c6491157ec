package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

func result(failure *job.Failure) wire.Report {
	return wire.Report{Result: &wire.Result{Failure: failure}}
}

func TestHolding(t *testing.T) {
	wishing := func(t *testing.T) *story {
		return waitingWith(t, Traits{Watched: true, Hold: 10 * time.Minute}).attach()
	}
	hold := func(s *story) *story {
		s.reports(result(exitOne)).expect("AskToHold").on(HoldAnswered{}, Saved{}).expect("Send:seal Save:bound:held")
		s.reports(wire.Report{Result: &wire.Result{Failure: s.state.Attempt.Explained.Failure, Sealed: true}}).on(LogCopied{}).expect("Finish")
		return s.endsAs(job.ScriptFailure, "gitlab-runner shell 8").on(Hold{}).expect("Send:hold Save:bound:held")
	}
	stored := record(jobstore.Progress{Bound: true, HeldUntil: start.Add(time.Minute)})
	resumed := func(t *testing.T, after time.Duration) *story {
		s := &story{T: t, state: Resume(stored, true, start), now: start.Add(after), pod: podtest.New("db")}
		return s.becomes(accepted, podtest.Running).on(Hold{})
	}
	run(t, map[string]func(*testing.T){
		"the result comes at once, and the pod goes in time": func(t *testing.T) {
			s := hold(wishing(t)).on(Saved{}).pass(10*time.Minute - time.Second).expect("")
			s.pass(time.Second).expect("DeletePod").on(CallDone{}, CallDone{}).expect("DeleteRecord Leave:clean")
		},
		"never past the pod's deadline": func(t *testing.T) {
			s := hold(wishing(t).sees(func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = new(int64(61)) })).on(Saved{})
			assert.Contains(t, s.finish.Failure.Message, "held until 2026-01-01T00:01:01Z")
			s.pass(61 * time.Second).expect("DeletePod")
		},
		"a record that cannot be written does not make it longer": func(t *testing.T) {
			s := hold(wishing(t)).on(CallFailed{Problem: refused}).pass(10 * time.Minute)
			s.expect("DeletePod")
		},
		"a pod that someone deletes takes its record along": func(t *testing.T) {
			hold(wishing(t)).on(Saved{}, PodGone{}).expect("DeletePod")
		},
		"a hand-over waits for the record": func(t *testing.T) {
			hold(wishing(t)).on(HandOver{}).expect("").on(Saved{}).expect("Leave")
		},
		"a takeover leaves it to the other runner": func(t *testing.T) { hold(wishing(t)).on(TakenOver{}).expect("Leave:takenover") },
		"a successor keeps it for the rest of its time": func(t *testing.T) {
			s := resumed(t, 0).pass(time.Minute - time.Second).expect("").pass(time.Second).expect("DeletePod")
			assert.Equal(t, 1, s.looks)
		},
		"and no longer": func(t *testing.T) { resumed(t, time.Hour).expect("DeletePod") },
		"a refusal is explained": func(t *testing.T) {
			s := wishing(t).reports(result(exitOne)).on(HoldAnswered{"no room"}).expect("AskToHold Send:seal")
			assert.Equal(t, "exit code 1. The pod is not held: no room", s.state.Attempt.Explained.Failure.Message)
			assert.Zero(t, s.state.Debug.HeldUntil)
		},
		"an earlier runner's hold that is not in the log leaves the record": func(t *testing.T) {
			s := wishing(t)
			s.state.Debug.HeldUntil = start.Add(time.Minute)
			s.reports(result(exitOne)).expect("AskToHold Save:bound").on(HoldAnswered{"no room"}, Saved{}).expect("Send:seal")
		},
		"not after a success": func(t *testing.T) { wishing(t).reports(result(nil)).expect("Send:seal") },
		"a timeout":           func(t *testing.T) { wishing(t).reports(result(job.TimedOut(time.Hour))).expect("Send:seal") },
		"a cancel":            func(t *testing.T) { wishing(t).on(Cancel{}).forget().reports(result(exitOne)).expect("Send:seal") },
		"a drain of the node": func(t *testing.T) {
			wishing(t).sees(podtest.Deleting(start.Add(time.Minute))).reports(result(exitOne)).expect("Send:seal")
		},
	})
}

func TestAnOpenTerminalKeepsTheResultWaiting(t *testing.T) {
	open := func(t *testing.T, timeout time.Duration) *story {
		return running(t).on(Terminal{timeout}).reports(result(nil)).pass(time.Minute).expect("").hasSaid("until the web terminal is closed")
	}
	run(t, map[string]func(*testing.T){
		"until it closes":    func(t *testing.T) { open(t, time.Hour).on(Terminal{}).expect("Send:seal") },
		"its timeout":        func(t *testing.T) { open(t, 2*time.Minute).pass(time.Minute).expect("Send:seal") },
		"the job's timeout":  func(t *testing.T) { open(t, 5*time.Hour).pass(59 * time.Minute).expect("Send:seal") },
		"or a user's cancel": func(t *testing.T) { open(t, time.Hour).on(Cancel{}).expect("Send:cancel:seal") },
	})
}
