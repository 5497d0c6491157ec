package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// advance takes the way from New to Waiting, one call at a time.
func (t *turn) advance(call Call, outcome Event, retried bool) {
	s, a := &t.s, &t.s.Attempt
	switch e := outcome.(type) {
	case Saved:
		s.Recoverable = e.Recoverable || s.Epoch > 0
		a.BoundSaved = a.BoundSaved || call.(Save).Progress.Bound
		if s.Phase != New {
			return
		}
		s.Phase = Stored
		if retried {
			// An earlier try may have stored the job, and another runner may have finished it since.
			t.enqueue(AskGitLab{})
		}
		t.enqueue(Plan{})

	case Planned:
		if s.HasPlan = true; s.Phase != Stored {
			return
		}
		s.Phase, s.Traits, s.Began, s.MayBeWarm = Placing, e.Traits, t.now, e.MayBeWarm
		if e.WantsWorkspace {
			t.setCalls(ClaimWorkspace{})
		} else {
			t.placeWithoutWorkspace()
		}

	case WorkspaceClaimed:
		t.setCalls(t.save(), CreatePod{})

	case CallDone:
		if is[ClaimWorkspace](call) {
			t.placeWithoutWorkspace()
		} else if is[ClaimWarmPod](call) {
			t.setCalls(t.save(), CreatePod{})
		}

	case PodMissing:
		t.newPod(Replace{}, 0)

	case PodCreated:
		s.Phase, a.Warm, a.Since, a.Looks.Heard = Waiting, e.Warm, t.now, t.now
		t.countStep("created")
		t.do(FollowEvents{})
		s.Create = Tries{}
		t.seePod(e.Pod)
		if e.CanSelfStart && !a.Started {
			a.Ran, a.SelfStart = Maybe, true
			t.bind()
		}
		if t.s.Watched && !a.Started && !a.Bound {
			a.CanStartEarly = e.CanStartEarly
			t.do(AwaitHelper{})
		}
	}
}

// noteEarlyStream lets the helper's program be sent while the kubelet has yet to report the pod.
// A simple pod is bound now, and from then on counts as one that starts by itself.
func (t *turn) noteEarlyStream(event Event) {
	a := &t.s.Attempt
	stream := &a.Stream
	switch event.(type) {
	case HelperStarted:
		if stream.Phase == Down {
			stream.Phase = Dialing
			t.do(Dial{})
		}
		if a.CanStartEarly && !t.s.Stop.wanted() {
			a.Ran, a.SelfStart = Maybe, true
			t.bind()
		}
	case StreamUp:
		stream.Phase = Open
	case StreamDown:
		stream.Phase = Down
		t.do(HangUp{})
	}
}

func (t *turn) placeWithoutWorkspace() {
	if t.s.MayBeWarm {
		t.setCalls(ClaimWarmPod{})
	} else {
		t.setCalls(t.save(), CreatePod{})
	}
}

// bind has the record say that this pod may run the job.
func (t *turn) bind() {
	if !t.s.Attempt.Bound {
		t.s.Attempt.Bound = true
		t.enqueue(t.save())
	}
}

// awaitStart tells what a pod waits for, until it has started.
func (t *turn) awaitStart() {
	a := &t.s.Attempt
	if a.Started && !t.awaitsProbe() {
		t.s.Phase = Running
		t.countStep("running")
		t.do(FollowContainers{})
		t.bind()
		return
	}
	if a.CanStartEarly && a.BoundSaved && a.Stream.Phase == Open && !pending[Save](t.s.Calls) && !t.s.Stop.wanted() {
		a.CanStartEarly = false
		t.do(StartEarly{})
	}
	if a.Pod == podstatus.Unknown {
		return
	}
	wait := a.Pod.Pending()
	if wait.NeedsRoom && t.reached(a.RoomAsked.Add(roomPause)) {
		a.RoomAsked = t.now
		t.reached(t.now.Add(roomPause))
		t.do(MakeRoom{})
	}
	if wait != a.Announced && (wait.Cause != podstatus.Startup || t.reached(a.Since.Add(quietStart))) {
		a.Announced = wait
		t.do(Announce{wait})
	}
}

// awaitsProbe holds a job back until build is ready. A pod that may have begun the job is past that.
func (t *turn) awaitsProbe() bool { return !t.s.Attempt.Bound && t.s.Attempt.Pod.BuildUnready() }

// neverRan reports that the current pod has run none of the job's code, and cannot begin to once the record names another.
func (t *turn) neverRan() bool {
	a := &t.s.Attempt
	switch {
	case a.Ran != Maybe:
		return a.Ran == No
	case a.Pod.Rejected():
		// Only a runner that has followed the pod all its life knows that the kubelet never took it.
		return !a.Inherited && !a.Accepted && a.Pod.TimeOnNode(t.now) < podstatus.FreshRejection
	}
	return a.Pod.CannotHaveRun() || a.Deleted && !a.Scheduled
}

// replace moves the job to a new pod if that is safe and worth it, and else ends the job.
func (t *turn) replace(cause *job.Failure) {
	if !t.neverRan() {
		t.endOrRerun(cause)
		return
	}
	if cause.Reason != job.SystemFailure || t.s.Stop.wanted() ||
		t.s.Replacements >= maxReplacements || !t.now.Before(t.startDeadline()) {
		t.end(cause)
		return
	}
	t.s.Replacements++
	t.newPod(Replace{Why: cause.Message}, replacementPause)
}

// tryNextPullPolicy reports whether the job has moved to a pod that pulls in another way.
func (t *turn) tryNextPullPolicy() bool {
	container, failure := t.s.Attempt.Pod.FailedPull()
	if failure == nil || t.s.SparePulls[container] == 0 || !t.neverRan() {
		return false
	}
	t.s.SparePulls = maps.Clone(t.s.SparePulls)
	t.s.SparePulls[container]--
	t.newPod(Replace{Why: failure.Message + "; trying the next", NextPullPolicyOf: container}, 0)
	return true
}

// newPod writes the record first: that proves that the job is ours, and that nobody else can have started the old pod.
func (t *turn) newPod(replace Replace, pause time.Duration, afterSave ...Call) {
	if t.s.RecordGone {
		t.endWithoutRecord()
		return
	}
	grace, unused, hadWorkspace := t.grace(Short), t.returnUnused(), t.s.Attempt.Workspace.Held
	t.s.Phase, t.s.Attempt = Placing, newAttempt(t.now)
	t.do(replace)
	if hadWorkspace {
		t.do(Say{wire.Line{Text: "No workspace: only a job's first pod gets one"}})
	}
	t.setCalls(t.s.withPlan(slices.Concat([]Call{t.save()}, afterSave, unused, []Call{DeleteOldPods{grace}, CreatePod{}})...)...)
	t.s.Calls.Tries.Retry.At = t.now.Add(pause)
}
