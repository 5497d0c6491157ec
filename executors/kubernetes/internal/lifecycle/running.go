package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

func (t *turn) noteStream(event Event) {
	if t.s.Phase == Waiting {
		t.noteEarlyStream(event)
	}
	if t.s.Phase != Running && t.s.Phase != Explaining {
		return
	}
	stream := &t.s.Attempt.Stream
	switch e := event.(type) {
	case StreamUp:
		stream.Phase = Open
		if !e.Intact && !t.s.Attempt.EverAttached {
			// A first hello fixes the log's start, to which another runner may have added.
			t.checkOwnership()
		}
	case StreamDown:
		if stream.Phase == Attached {
			stream.DownSince = t.now
		}
		stream.Phase, stream.Problem, stream.NeedsPlan, stream.Sent = Down, e.Problem, false, Sent{}
		t.do(HangUp{})
		t.checkStreamProblem(t.noteTry(&stream.Retry, e.Problem))
	case Reported:
		t.noteReport(e.Report)
	case LogCopied:
		switch a := &t.s.Attempt; {
		case a.Workspace.Failed:
			t.dropWorkspace(workspaces.Broken, a.Result.Failure.Message)
		case a.Result.Rerun:
			t.enqueue(DeletePod{Short}) // The next pod waits for this one's end.
		default:
			t.finishWithHelper()
		}
	}
}

func (t *turn) noteReport(report wire.Report) {
	a := &t.s.Attempt
	if report.Refused {
		t.takenOver()
		return
	}
	a.Stream.Phase, a.Stream.Retry, a.Stream.Problem, a.Stream.NeedsPlan = Attached, Retry{}, nil, report.NeedsPlan
	if a.ToldOfOutage {
		t.do(Say{wire.Line{Text: "The runner can reach the job's pod again"}})
	}
	a.ToldOfOutage, a.NodeLostAt = false, time.Time{}
	if !a.EverAttached {
		a.EverAttached = true
		t.countStep("attached")
	}
	if a.HelperHasPlan = !report.NeedsPlan; a.HelperHasPlan {
		a.Ran = Yes
	}
	a.Passed, a.Usage = report.Passed, report.Usage
	t.noteWorkspaceReport(report)
	if a.Uploading = report.Uploading; a.Uploading != nil {
		t.once(&a.UploadingAt)
	}
	if report.Stage != a.Stage {
		a.Stage = report.Stage
		t.do(EnterStage{report.Stage})
	}
	if report.Result != nil {
		if a.Result == nil {
			t.quoteAwaitedServices(report.Result)
		}
		t.s.Phase, a.Result = Explaining, report.Result
		t.once(&a.ResultAt)
	}
}

// keepStream connects to the helper, over as many streams as it takes, and tells it what it has yet to hear.
func (t *turn) keepStream() {
	a := &t.s.Attempt
	stream := &a.Stream
	if problem := stream.Problem; problem != nil && !a.EverAttached && a.Announced.Cause != podstatus.Stream &&
		problem.Wait.Cause != "" && t.reached(stream.DownSince.Add(quietStart)) {
		a.Announced = problem.Wait
		t.do(Announce{problem.Wait})
	}
	switch {
	case stream.Phase == Down && t.reached(stream.Retry.At):
		stream.Phase = Dialing
		t.do(Dial{})
	case stream.Phase == Open && t.mayGreet():
		if !a.Warm {
			a.Ran = Yes
		}
		hello := t.unsentCommands()
		hello.Hello, hello.Start = &wire.Hello{Epoch: t.s.Epoch, Remaining: t.s.Ticket.Deadline().Sub(t.now)}, true
		stream.Phase = Greeted
		t.do(Send{hello})
	case stream.Phase == Attached:
		t.sendPlan()
		before := stream.Sent
		if command := t.unsentCommands(); stream.Sent != before {
			t.do(Send{command})
		}
	}
}

// tellOfOutage explains a log that has stopped.
func (t *turn) tellOfOutage() {
	a := &t.s.Attempt
	if a.Stream.Phase >= Greeted || a.ToldOfOutage || !a.EverAttached && !a.Inherited {
		return
	}
	var text string
	switch {
	case a.Pod.NodeLost():
		text = fmt.Sprintf("Node %s does not answer. The job waits for it for up to %s, which node_timeout sets", a.Pod.Node(), t.limits.NodeTimeout)
	case t.overdue(later(a.Stream.DownSince, a.Looks.Failed).Add(quietOutage)):
		text = fmt.Sprintf("The job's pod on node %s does not answer. The job may still be running, and its log will follow", a.Pod.Node())
	default:
		return
	}
	a.ToldOfOutage = true
	t.do(Interject{text})
	t.checkOwnership() // which stores the line's place
}

// mayGreet holds the hello back, since it carries the order to start.
func (t *turn) mayGreet() bool {
	a := &t.s.Attempt
	return a.EverAttached || a.BoundSaved && !pending[Save](t.s.Calls) && !a.Pod.Unclaimed()
}

func (t *turn) sendPlan() {
	a := &t.s.Attempt
	switch {
	case !a.Stream.NeedsPlan || a.Stream.Sent.Plan:
	case t.s.HasPlan:
		a.Ran, a.Stream.Sent.Plan = Yes, true
		t.do(SendPlan{})
	case !pending[Plan](t.s.Calls):
		t.enqueue(Plan{})
	}
}

// unsentCommands marks them as sent. The helper does not mind one that comes again over a later stream.
func (t *turn) unsentCommands() (command wire.Command) {
	a := &t.s.Attempt
	sent := &a.Stream.Sent
	if !sent.Cancel && !t.s.Stop.Cancel.IsZero() {
		sent.Cancel, command.Cancel = true, true
	}
	if !sent.Abort && a.Result == nil {
		command.Abort = t.abortReason()
		sent.Abort = command.Abort != nil
	}
	if !sent.BuildEnded && a.Pod.Ended(podstatus.Build) {
		sent.BuildEnded, command.BuildEnded = true, true
	}
	if notice := a.Pod.DeletionGrace(); notice != sent.Notice && a.Result == nil {
		sent.Notice, command.Notice = notice, notice
	}
	if !sent.Upload && a.Stream.Phase == Attached {
		if allowed, settled := t.answerUpload(); settled {
			sent.Upload, command.Upload = true, &allowed
		}
	}
	if !sent.Seal && a.Explained != nil && a.Stream.Phase == Attached {
		sent.Seal, command.Seal = true, a.Explained
	}
	return command
}

// savesOutputs reports that the scripts have ended, and that the helper's result can still come.
func (a *Attempt) savesOutputs() bool {
	return a.Stream.Phase == Attached && slices.Contains([]string{plan.SaveCacheStage, plan.UploadStage, plan.CleanUpStage}, a.Stage)
}

func (t *turn) abortReason() *job.Failure {
	a := &t.s.Attempt
	switch {
	case t.s.Stop.AbortReason != nil:
		return t.s.Stop.AbortReason
	case (a.Vanished || a.Deleted) && !a.savesOutputs(): // by force, and a rerun waits for the script's end
		return a.Pod.Deleted()
	case a.Unhealthy != nil && a.Stage == plan.ServicesStage:
		return a.Unhealthy
	case t.reached(t.s.Ticket.Deadline()):
		return job.TimedOut(t.s.Ticket.Timeout)
	}
	return nil
}

// scriptStops is when the helper stops the script of a pod that is being deleted.
func (t *turn) scriptStops() time.Time {
	ends, grace := t.s.Attempt.Pod.GraceEnds(), t.s.Attempt.Pod.DeletionGrace()
	notice := min(grace, t.s.Notice)
	if saving := plan.SavingTime(notice); saving > 0 {
		return ends.Add(notice - grace - saving)
	}
	return ends
}

// followServices tells of a pod that is being stopped, or else once of each service that has ended.
func (t *turn) followServices() {
	a := &t.s.Attempt
	if disruption := a.Pod.Disruption(); disruption != nil {
		if ends := t.scriptStops(); ends.After(t.now) && a.Stream.Phase == Attached && !a.WarnedOfDeletion {
			a.WarnedOfDeletion = true
			t.warn("The job has until %s to finish: %s", ends.UTC().Format(time.RFC3339), disruption.Message)
		}
		return
	}
	for _, service := range t.s.Services {
		if !a.Pod.Ended(service.Name) || slices.Contains(a.EndedServices, service.Name) {
			continue
		}
		a.EndedServices = slices.Concat(a.EndedServices, []string{service.Name})
		t.enqueue(ReportService{service.Name, a.Pod.Exit(service.Name)})
		if service.HasPort {
			a.Unhealthy = cmp.Or(a.Unhealthy, job.Failf(job.ScriptFailure, "the service %s ended before its %s was open", service.Name, plan.PortVariable).Because(job.CauseService))
		}
	}
}

// quoteAwaitedServices shows on which port a service does listen, or why on none.
func (t *turn) quoteAwaitedServices(result *wire.Result) {
	if result.Sealed || result.Failure == nil || result.Failure.Symptom != job.PortClosed {
		return
	}
	for _, service := range t.s.Services {
		if service.HasPort && !t.s.Attempt.Pod.Ended(service.Name) {
			t.enqueue(ReportService{Name: service.Name})
		}
	}
}

// explain settles the final result, once the cluster has had time to show a cause.
func (t *turn) explain() {
	a := &t.s.Attempt
	if a.Result == nil || a.Result.Sealed || a.Explained != nil {
		return
	}
	if t.leavesFailedWorkspace() {
		a.Explained = &wire.Result{Failure: a.Result.Failure, Rerun: true}
		return
	}
	var lag time.Duration
	switch failure := a.Result.Failure; {
	case a.Pod.Unexplained(a.Result), pending[ReportService](t.s.Calls):
		lag = maxStatusLag
	case failure != nil && failure.Reason == job.ScriptFailure && len(t.s.Services) > 0:
		lag = statusLag // the script may have failed because a service has just died
	case t.s.CopiesOutput:
		lag = outputLag
	}
	if !t.reached(a.ResultAt.Add(lag)) || t.awaitsTerminal() {
		return
	}
	failure := t.explainWithSize()
	if t.wouldRerunAfter(a.Result) {
		a.Explained = &wire.Result{Failure: failure, Rerun: true}
	} else if failure, settled := t.withHold(failure); settled {
		a.Explained = &wire.Result{Failure: failure}
	}
}
