package lifecycle

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Event is something that has happened to a job.
type Event interface{ event() }

// From whoever asked for the job, and from the clock.
type (
	// Tick is the first event, and comes again at the time that Next has asked for.
	Tick struct{}
	// Cancel stops the scripts, and lets after_script run.
	Cancel struct{}
	// Abort ends the job at once.
	Abort struct{ Reason *job.Failure }
	// HandOver leaves the job running for another runner.
	HandOver struct{}
	// Terminal is a web terminal that has opened, or with no Timeout one that has closed.
	Terminal struct{ Timeout time.Duration }
	// HoldAnswered answers AskToHold. Refusal is empty if the pod may stay.
	HoldAnswered struct{ Refusal string }
	// Hold says that the result is safe in GitLab. It comes only to a job with HeldUntil.
	Hold struct{}
	// Release says that the result is safe in GitLab, or no longer wanted.
	Release struct{}
	// Lapsed means that other runners may have taken this one for dead.
	Lapsed struct{}
	// Crashed is a panic in the runner's work on this job.
	Crashed struct{ Failure *job.Failure }
)

// Each Call ends in one of these.
type (
	// CallDone answers a call that has nothing to tell, and a claim that got no warm pod.
	CallDone struct{}
	// CallFailed may answer any call.
	CallFailed struct {
		Problem *podstatus.Problem
		// Intact means that the heartbeat shows the job to be ours all the same.
		Intact bool
	}
	// Saved answers Save.
	Saved struct{ Recoverable bool }
	// TakenOver answers a Save that finds another holder.
	TakenOver struct{}
	// RecordGone answers a Save that finds no record.
	RecordGone struct{}
	// Planned answers Plan.
	Planned struct {
		Traits Traits
		// MayBeWarm means that there is a pool to ask.
		MayBeWarm bool
		// WantsWorkspace means that the job is to get one if it can.
		WantsWorkspace bool
	}
	// PodCreated answers CreatePod and ClaimWarmPod.
	PodCreated struct {
		Pod  podstatus.Facts
		Warm bool
		// CanSelfStart means that the helper begins by itself, and CanStartEarly that it may be told to once it runs.
		CanSelfStart, CanStartEarly bool
	}
	// PodMissing answers a CreatePod that was only to find the pod.
	PodMissing struct{}
)

// From the watch on the pod, or in answer to Look.
type (
	// PodSeen may come late, or twice.
	PodSeen struct {
		Pod podstatus.Facts
		// Deleted means that the pod was removed in this state.
		Deleted bool
		// Asked is when the Look began, and zero for news from the watch.
		Asked time.Time
	}
	// PodGone is a pod whose last state is not known.
	PodGone struct{ Asked time.Time }
	// LookFailed means that the API server did not say.
	LookFailed struct{}
)

// From the stream. None comes after HangUp.
type (
	// HelperStarted says that a stream can be opened, though the pod's status may not show that yet.
	HelperStarted struct{}
	// StreamUp answers Dial.
	StreamUp struct {
		// Intact is as in CallFailed.
		Intact bool
	}
	// StreamDown answers Dial, or ends a stream that was up.
	StreamDown struct{ Problem *podstatus.Problem }
	// Reported is a report from the helper.
	Reported struct{ Report wire.Report }
	// LogCopied follows the report of a sealed result, once the whole log has been passed on.
	LogCopied struct{}
)

func (Tick) event()          {}
func (Cancel) event()        {}
func (Abort) event()         {}
func (HandOver) event()      {}
func (Release) event()       {}
func (Lapsed) event()        {}
func (Crashed) event()       {}
func (CallDone) event()      {}
func (CallFailed) event()    {}
func (Saved) event()         {}
func (TakenOver) event()     {}
func (RecordGone) event()    {}
func (Planned) event()       {}
func (PodCreated) event()    {}
func (PodMissing) event()    {}
func (PodSeen) event()       {}
func (PodGone) event()       {}
func (LookFailed) event()    {}
func (StreamUp) event()      {}
func (StreamDown) event()    {}
func (Reported) event()      {}
func (LogCopied) event()     {}
func (Terminal) event()      {}
func (HoldAnswered) event()  {}
func (Hold) event()          {}
func (HelperStarted) event() {}
