// Package lifecycle decides what happens to a job. It has no client, goroutine or clock.
// next.go has the phases, endings.go every way in which a job can end, and
// docs/develop/architecture.md the diagram.
//
// Unless a job has consented to more (rerun.go), its script starts at most once because of three rules:
//   - No pod is told to run the job before the record says Bound, and each write of the record is a compare-and-swap.
//   - The record moves on to another pod only if the last one cannot have run the job, or its helper says that it has not (workspace.go).
//   - No pod's name is used twice: a create that may have taken effect is not repeated, by any runner.
package lifecycle

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Phase is how far a job has come under this runner.
type Phase int

// The phases, in their order. Only a replacement of the pod leads back, to Placing.
const (
	// New is a job whose record is being written.
	New Phase = iota
	// Stored is a job that is being planned.
	Stored
	// Placing is a job whose pod is being made or claimed.
	Placing
	// Waiting is a job whose pod has yet to start.
	Waiting
	// Running is a job whose pod has started. The runner connects, and copies the log.
	Running
	// Explaining is a job whose helper has a result, to which the cluster may add a cause.
	Explaining
	// Ending is a job that the runner ends without its helper.
	Ending
	// Done is a job whose result is on its way to GitLab.
	Done
	// Held is a failed job whose pod stays for a shell.
	Held
	// Releasing is a job whose objects are being deleted.
	Releasing
	// Gone is a job that was released, handed over or taken over.
	Gone
)

// Ran says whether the job's code has run in the current pod. It never goes back but with proof.
type Ran int

// Maybe means that the pod can start the job without this runner's word.
const (
	No Ran = iota
	Maybe
	Yes
)

// State is all that is known of a job.
type State struct {
	Phase  Phase
	Ticket *job.Ticket
	// Epoch is 0 unless the job was taken over.
	Epoch int
	// Began is when this runner began to wait for a pod, and later when it began to release it.
	Began time.Time
	Traits
	// HasPlan and HasPayload say what this runner has in memory.
	HasPlan, HasPayload bool
	// Recoverable means that a successor would find all that it needs in the record.
	Recoverable bool
	// RecordGone means that nothing shows any more whose job this is.
	RecordGone bool
	// Replacements are of pods that ran nothing, and Reruns of pods that did.
	Replacements, Reruns int
	// MayBeWarm means that there is a pool of warm pods to ask.
	MayBeWarm bool
	// DroppedWorkspace means that the job has left a pod because of its workspace.
	DroppedWorkspace bool

	Attempt Attempt
	Calls   Calls
	// Create keeps the tries at creating a pod, across the new names that unclear answers call for.
	Create Tries
	Stop   Stop
	// Verdict is set in Ending, at EndedAt.
	Verdict *wire.Result
	EndedAt time.Time
	Debug   Debug
	// Leftovers means that something could not be deleted.
	Leftovers bool
}

// Debug is what keeps a pod for a shell after its job.
type Debug struct {
	// TerminalTimeout is how long an open web terminal may keep the result waiting, and 0 if none is open.
	TerminalTimeout time.Duration
	ToldOfTerminal  bool
	// HoldAsked is set with AskToHold, and HoldAnswer by its answer.
	HoldAsked  bool
	HoldAnswer *HoldAnswered
	// HeldUntil is zero unless the pod is to stay once GitLab has the result.
	HeldUntil time.Time
}

// Traits are what a job's plan says about its pod.
type Traits struct {
	Services []Service
	// SparePulls counts, by container, the pull policies that are still to be tried.
	SparePulls map[string]int
	// CopiesOutput means that the output of other containers goes into the job's log.
	CopiesOutput bool
	// Watched means that changes to the pod arrive without a Look.
	Watched bool
	// Hold is how long the pod is to stay after a failure.
	Hold time.Duration
	// Notice is the most that the pod has once it is told to stop.
	Notice          time.Duration
	OwnMemoryLimits []string
	MaxReruns       int
	Size            Size
}

// Service is a container that runs beside the job.
type Service struct {
	Name string
	// HasPort means that scripts wait for its port.
	HasPort bool
}

// Attempt is one pod of a job.
type Attempt struct {
	Ran Ran
	// Inherited means that an earlier runner bound this pod.
	Inherited bool
	// Ungreeted means that this runner has seen such a pod before any runner could greet it.
	Ungreeted bool
	// Warm means that the pod has no plan but the one that this runner sends.
	Warm bool
	// CanStartEarly is that of PodCreated, until the helper has been told.
	CanStartEarly bool
	// Bound and SelfStart are what the record is to say. BoundSaved is set once it does.
	Bound, SelfStart, BoundSaved bool
	Workspace                    Workspace

	// Pod is as last seen. Vanished means that it has gone since, and Deleted that this is how it went.
	Pod               podstatus.Facts
	Vanished, Deleted bool
	// These stay true, whatever a later reading shows.
	Scheduled, Accepted, Started bool
	Since                        time.Time
	Looks                        Looks

	Announced  podstatus.Wait
	RoomAsked  time.Time
	Obstacle   string // the container that has not started since ObstacleAt
	ObstacleAt time.Time

	Stream Stream
	// EverAttached and HelperHasPlan outlast a stream.
	EverAttached, HelperHasPlan bool
	Stage                       string
	// ToldOfOutage and NodeLostAt last until the next stream.
	ToldOfOutage     bool
	NodeLostAt       time.Time
	WarnedOfDeletion bool
	EndedServices    []string
	// Uploading is the helper's question, since UploadingAt. Uploads is what the record is to say.
	Uploading   *wire.Result
	UploadingAt time.Time
	Uploads     bool
	// Unhealthy ends a job that waits for the port of a service that has ended.
	Unhealthy *job.Failure

	// Usage is the helper's last. KilledAt is the memory limit at which a kill has failed the job, or 0.
	Usage    *job.Usage
	KilledAt int64
	Growth   Growth

	// Passed is that of the helper's last report.
	Passed bool
	// Result is the helper's, since ResultAt. Explained is the one that is to stand.
	Result, Explained *wire.Result
	ResultAt          time.Time
}

// Looks tracks the reading of the pod. No limit is enforced on an old reading, so
// that an outage of the API server fails no job that runs.
type Looks struct {
	Watching, InFlight bool
	// Heard is when news last came. Asked is when the last Look with an answer began.
	Heard, Asked time.Time
	// Failed is when one last got no answer.
	Failed time.Time
}

// StreamPhase is the state of the connection to the helper.
type StreamPhase int

// A stream is Open once the helper has greeted, Greeted after our hello, and Attached after its first report.
const (
	Down StreamPhase = iota
	Dialing
	Open
	Greeted
	Attached
)

// Stream is the connection to the helper.
type Stream struct {
	Phase StreamPhase
	// DownSince is when it was last Attached, or else when the pod started.
	DownSince time.Time
	Retry     Retry
	Problem   *podstatus.Problem
	// NeedsPlan and Sent are for the current connection.
	NeedsPlan bool
	Sent      Sent
}

// Sent says which commands the helper has had over the current connection.
type Sent struct {
	Plan, Cancel, Abort, BuildEnded, Seal, Upload bool
	Notice                                        time.Duration
}

// Calls are made one at a time, in order.
type Calls struct {
	InFlight Call
	// Dropped means that the outcome of the call in flight no longer matters.
	Dropped bool
	Queue   []Call
	// Tries are those at the first call.
	Tries Tries
}

// Tries are the failures of one call so far, and what it waits for.
type Tries struct {
	Retry   Retry
	Waiting podstatus.Wait
}

// Retry paces the tries at one thing.
type Retry struct {
	Count int
	// RefusedSince is when a run of refusals began.
	RefusedSince, At time.Time
	Pauses           wait.Backoff
}

// Stop holds the requests to stop, each with the time at which it came.
type Stop struct {
	Cancel, Abort, HandOver time.Time
	AbortReason             *job.Failure
}

// wanted reports that the job is to end.
func (s Stop) wanted() bool { return !s.Cancel.IsZero() || !s.Abort.IsZero() }

// WaitsForQuota reports that the job cannot go on until other pods have ended.
func (s State) WaitsForQuota() bool { return s.Calls.Tries.Waiting.NeedsRoom }

// Starting reports that a node has yet to start the job's pod.
func (s State) Starting() bool { return s.Phase == Placing || s.Phase == Waiting }

// Idle reports that the job's scripts have ended, so that its pod can stay a little longer with no harm.
func (s State) Idle() bool { return s.Phase == Done && s.Verdict == nil && len(s.Services) == 0 }
