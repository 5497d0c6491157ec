package lifecycle

import (
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Action is something that the runner must do for a job.
type Action interface{ action() }

// Call is an Action that takes time, and ends in an Event. A job has one in flight at most.
type Call interface {
	Action
	call()
}

// The calls.
type (
	// Save writes the record with this progress.
	Save struct{ Progress jobstore.Progress }
	// AskGitLab makes sure that the job is still running there.
	AskGitLab struct{}
	// Plan makes a plan of the payload, and a pod too unless the record has one.
	Plan struct{}
	// ClaimWarmPod takes a started pod from the pool, if one fits.
	ClaimWarmPod struct{}
	// CreatePod makes the pod that the record names, with all that it needs.
	CreatePod struct {
		// FindOnly forbids the create itself, which an earlier try may have made.
		FindOnly bool
	}
	// ReportService writes a service's last lines, and its Exit if it has ended.
	ReportService struct{ Name, Exit string }
	// DeleteOldPods removes the pods that were replaced.
	DeleteOldPods struct{ Grace Grace }
	// DeletePod removes all that the job has but its record.
	DeletePod struct{ Grace Grace }
	// DeleteRecord is the last call.
	DeleteRecord struct{}
)

// Grace is how long a deleted pod may take to stop.
type Grace int

// Configured is cleanup_grace_period_seconds. Short is for a script that must stop, and None for a pod that no kubelet will confirm.
const (
	Configured Grace = iota
	Short
	None
)

// The actions that take effect at once, or in the background.
type (
	// Interrupt ends the call in flight early. It still ends in an Event.
	Interrupt struct{}
	// Replace gives the job a new name for its pod, and ends all work on the old one.
	Replace struct {
		// Why is for the job's log, and empty if there was no old pod.
		Why string
		// NextPullPolicyOf names a container, or is empty.
		NextPullPolicyOf string
		// Rerun means that the old pod has run the job, or a part of it.
		Rerun bool
		// Requests and Usage are those of such a pod. Usage is nil if it never reported any.
		Requests sizing.Resources
		Usage    *job.Usage
	}
	// Watch starts the delivery of PodSeen and PodGone.
	Watch struct{}
	// Look reads the pod once.
	Look struct{}
	// FollowEvents is for a pod that has yet to start.
	FollowEvents struct{}
	// AwaitHelper asks for a HelperStarted, which may never come.
	AwaitHelper struct{}
	// FollowContainers starts the work that needs a started pod but no helper.
	FollowContainers struct{}
	// Dial opens a stream to the helper.
	Dial struct{}
	// StartEarly tells the helper to begin, before the hello.
	StartEarly struct{}
	// Send gives the helper a command. A Hello lacks only the state of the log.
	Send struct{ Command wire.Command }
	// SendPlan gives the helper the plan.
	SendPlan struct{}
	// HangUp closes the stream.
	HangUp struct{}
	// Say writes a line in the job's log.
	Say struct{ Line wire.Line }
	// Interject writes a warning at once, in a log whose helper cannot be reached. A Save follows.
	Interject struct{ Text string }
	// WriteDirectly makes the runner the log's author.
	WriteDirectly struct{}
	// Announce says what the job waits for, and counts that.
	Announce struct{ Wait podstatus.Wait }
	// MakeRoom has the warm pools give way.
	MakeRoom struct{}
	// Reached names a step of the start, for the metrics.
	Reached struct{ Step string }
	// EnterStage names the stage that the helper has begun.
	EnterStage struct{ Stage string }
	// AskToHold asks for one of the places that held pods have.
	AskToHold struct{}
	// Finish gives the result to whoever asked for the job. Release follows.
	Finish struct {
		Failure *job.Failure
		// CloseLog means that no helper has written the last line, and ShowEvents that the pod's may explain it.
		CloseLog, ShowEvents bool
	}
	// Leave is the last action.
	Leave struct {
		TakenOver bool
		// Clean means that nothing of the job is left in the cluster.
		Clean bool
	}
)

func (Save) call()          {}
func (AskGitLab) call()     {}
func (Plan) call()          {}
func (ClaimWarmPod) call()  {}
func (CreatePod) call()     {}
func (ReportService) call() {}
func (DeleteOldPods) call() {}
func (DeletePod) call()     {}
func (DeleteRecord) call()  {}

func (Save) action()             {}
func (AskGitLab) action()        {}
func (Plan) action()             {}
func (ClaimWarmPod) action()     {}
func (CreatePod) action()        {}
func (ReportService) action()    {}
func (DeleteOldPods) action()    {}
func (DeletePod) action()        {}
func (DeleteRecord) action()     {}
func (Interrupt) action()        {}
func (Replace) action()          {}
func (Watch) action()            {}
func (Look) action()             {}
func (FollowContainers) action() {}
func (Dial) action()             {}
func (Send) action()             {}
func (SendPlan) action()         {}
func (HangUp) action()           {}
func (Say) action()              {}
func (Announce) action()         {}
func (MakeRoom) action()         {}
func (Reached) action()          {}
func (EnterStage) action()       {}
func (Finish) action()           {}
func (Leave) action()            {}
func (FollowEvents) action()     {}
func (AwaitHelper) action()      {}
func (StartEarly) action()       {}
func (WriteDirectly) action()    {}
func (AskToHold) action()        {}
func (Interject) action()        {}
