package executors

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/common/version"
)

// Job is a job as it was handed out, before it is planned.
type Job struct {
	Ticket job.Ticket
	// Payload is GitLab's JSON, which is stored so that a successor can plan the job. It may be nil.
	Payload []byte
	Server  plan.Server
	// Log is for the lines that come before the plan.
	Log plan.Log
	// PatchedMounts is for planner.Input. The executor sets it for JobIO.Prepare.
	PatchedMounts func(*job.Spec) []string
}

// JobOf describes the job of a planner's input.
func JobOf(in planner.Input, payload []byte) Job {
	return Job{Ticket: planner.Ticket(in.Payload, in.Taken, in.Slot), Payload: payload, Server: in.Server, Log: planner.Log(in.Runner, in.Payload)}
}

// Header is the first line of every job's log.
func Header() string {
	return fmt.Sprintf("Running with Podrunner %s (%s), in place of gitlab-runner %s", version.Version, version.Revision, version.GitLabRunner)
}

// PrepareRequest is a payload, and how to plan it.
type PrepareRequest struct {
	Input planner.Input
	// CompletePlan, if set, adds to the plan, such as cache URLs. Its error is only a warning.
	CompletePlan func(context.Context, *plan.Plan, *job.Ticket) error
	// PayloadError is why the job must fail without being planned.
	PayloadError *job.Failure
}

// Prepare can be a JobIO's.
func (r PrepareRequest) Prepare(ctx context.Context, j Job) Prepared {
	r.Input.PatchedMounts = j.PatchedMounts
	return Prepare(ctx, r)
}

// Prepared is a planned job.
type Prepared struct {
	planner.Output
	// Log has the masks for the Warnings and for Err.
	Log plan.Log
	// Err is a *job.Failure, and means that there is no plan.
	Err error
}

// Prepare is the one way from a payload to a plan. It is what JobIO.Prepare calls.
func Prepare(ctx context.Context, request PrepareRequest) (out Prepared) {
	in := request.Input
	// Any user can shape a payload. One that finds a bug must not take the other jobs' runner down.
	defer func() {
		if bug := recover(); bug != nil {
			out.Warnings, out.Err = append(out.Warnings, string(debug.Stack())), BugFailure(bug)
		}
	}()
	if out.Log = planner.Log(in.Runner, in.Payload); request.PayloadError != nil {
		out.Err = request.PayloadError
		return out
	}
	ticket := planner.Ticket(in.Payload, in.Taken, in.Slot)
	ctx, cancel := context.WithDeadlineCause(ctx, ticket.Deadline(), job.TimedOut(ticket.Timeout))
	defer cancel()

	if out.Output, out.Err = planner.Build(ctx, in); out.Err == nil {
		// The plan's masks include the secrets that were fetched for it.
		if out.Log = out.Plan.Log; request.CompletePlan != nil {
			if err := request.CompletePlan(ctx, out.Plan, &out.Spec.Ticket); err != nil {
				out.Warnings = append(out.Warnings, "The cache may not be restored or saved: "+err.Error())
			}
		}
	}
	if err := cmp.Or(context.Cause(ctx), out.Err); err != nil {
		out.Err = job.AsFailure(err)
	}
	return out
}

// BugFailure is the result of a job that made the runner panic.
func BugFailure(recovered any) *job.Failure {
	return job.Failf(job.SystemFailure, "a bug in the runner; please report it to its maintainers: %v", recovered)
}
