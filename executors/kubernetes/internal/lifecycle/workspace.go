package lifecycle

// A workspace never costs a job. Whatever goes wrong with one before a script has begun, the job goes on in a pod without it.

import (
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// Workspace is the claim of a job's first pod.
type Workspace struct {
	Held bool
	// Used means that the pod may have been created.
	Used bool
	// Asked is set with AskIfMounted, and Mounted if its answer is yes.
	Asked, Mounted bool
	// Failed means that the helper has found the volume unfit. Served means that it has found it in order.
	Failed, Served bool
}

// The calls about a workspace. None of them fails.
type (
	// ClaimWorkspace takes one from the pool. It ends in WorkspaceClaimed, or else in CallDone.
	ClaimWorkspace struct{}
	// AskIfMounted reads the pod's events. It ends in VolumesMounted, or else in CallDone.
	AskIfMounted struct{}
	// ReturnWorkspace tells the pool what the pod's end will not show.
	ReturnWorkspace struct{ End workspaces.End }
)

// Their answers.
type (
	// WorkspaceClaimed answers ClaimWorkspace.
	WorkspaceClaimed struct{}
	// VolumesMounted answers AskIfMounted.
	VolumesMounted struct{}
)

// WorkspaceServed tells the pool that the volume works.
type WorkspaceServed struct{}

func (ClaimWorkspace) call()    {}
func (AskIfMounted) call()      {}
func (ReturnWorkspace) call()   {}
func (ClaimWorkspace) action()  {}
func (AskIfMounted) action()    {}
func (ReturnWorkspace) action() {}
func (WorkspaceServed) action() {}
func (WorkspaceClaimed) event() {}
func (VolumesMounted) event()   {}

// noteWorkspace takes the outcome of a call, even of one that was dropped.
func (t *turn) noteWorkspace(call Call, event Event) {
	w := &t.s.Attempt.Workspace
	switch e := event.(type) {
	case WorkspaceClaimed:
		w.Held = true
	case VolumesMounted:
		w.Mounted = true
	case CallFailed:
		if call == (CreatePod{}) && !e.Problem.Unclear && (e.Problem.Wait.Cause != "" || e.Problem.Failure.Reason == job.ConfigurationError) {
			w.Used = false
		}
	}
}

// noteWorkspaceReport takes only the helper's word over the stream. A job's hooks could write its termination message.
func (t *turn) noteWorkspaceReport(report wire.Report) {
	w := &t.s.Attempt.Workspace
	if w.Failed = w.Held && blamesWorkspace(report.Result); w.Held && !w.Served && report.Usage != nil && report.Usage.Workspace.Found != "" {
		w.Served = true
		t.do(WorkspaceServed{})
	}
}

func blamesWorkspace(result *wire.Result) bool {
	return result != nil && result.Failure != nil && result.Failure.Reason == job.SystemFailure && result.Failure.Cause == job.CauseWorkspace &&
		(!result.Sealed || result.Rerun)
}

// leavesFailedWorkspace reports that the job is to start anew, as no script has begun.
func (t *turn) leavesFailedWorkspace() bool {
	return t.s.Attempt.Workspace.Failed && !t.s.Stop.wanted() && !t.s.RecordGone && t.now.Before(t.s.Ticket.Deadline())
}

// dropRefusedWorkspace reports whether the job has moved on from a pod that admission may refuse for its claim or its fsGroup.
func (t *turn) dropRefusedWorkspace(call Call, problem *podstatus.Problem) bool {
	w := t.s.Attempt.Workspace
	if !w.Held || w.Used || !is[CreatePod](call) || problem.Wait.Cause != "" {
		return false
	}
	t.dropWorkspace(workspaces.Unused, problem.Failure.Message)
	return true
}

// dropLateWorkspace leaves at least half of the time for a start to the pod that follows.
func (t *turn) dropLateWorkspace() {
	a := &t.s.Attempt
	w := &a.Workspace
	if !w.Held || a.Started || a.Ran != No || a.Vanished || a.Deleted || t.s.Stop.wanted() {
		return
	}
	if obstacle := a.Pod.WorkspaceObstacle(); obstacle != "" {
		t.dropWorkspace(workspaces.Broken, obstacle)
		return
	}
	wait := min(t.limits.WorkspaceWait, t.startDeadline().Sub(a.Since)/2)
	if w.Mounted || a.Pod.Mounted() || a.Pod.Over() || !t.overdue(a.Since.Add(wait)) || pending[AskIfMounted](t.s.Calls) {
		return
	}
	if a.Scheduled && !w.Asked {
		w.Asked = true
		t.enqueue(AskIfMounted{}) // A slow pull looks the same, and is no fault of the workspace.
		return
	}
	end := workspaces.NoVolume
	if a.Pod.LacksOnlyRoom() {
		end = workspaces.NoRoom
	}
	t.dropWorkspace(end, fmt.Sprintf("after %s the pod was still waiting for %s", wait.Round(time.Second), a.Pod.Pending().For))
}

// dropWorkspace gives the job all its time for a start again.
func (t *turn) dropWorkspace(end workspaces.End, why string) {
	s := &t.s
	s.Attempt.Workspace = Workspace{}
	s.Began, s.DroppedWorkspace = t.now, true
	s.Replacements++
	t.newPod(Replace{Why: "it goes on without a workspace, since " + why}, 0, ReturnWorkspace{end})
}

// returnUnused frees the claim of a pod that was never made. That of any other is freed when the pod has gone.
func (t *turn) returnUnused() []Call {
	if w := t.s.Attempt.Workspace; w.Held && !w.Used {
		return []Call{ReturnWorkspace{workspaces.Unused}}
	}
	return nil
}
