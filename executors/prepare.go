package executors

import (
	"cmp"
	"context"
	"io"
	"runtime/debug"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/common/version"
)

// PrepareRequest is a job for an executor to take on.
type PrepareRequest struct {
	Input    planner.Input
	Executor Executor
	// Log gets the first lines of the job's log.
	Log io.Writer
	// CompletePlan, if set, adds to the plan, such as cache URLs. Its error is only a warning.
	CompletePlan func(context.Context, *plan.Plan, *job.Ticket) error

	// SystemID, if set, is named in the log.
	SystemID string
	// PayloadError is why the job must fail without being planned.
	PayloadError *job.Failure
	// OnPlanned, if set, sees the job before the executor does.
	OnPlanned func(*job.Spec)
}

// Prepare opens a job's log, plans the job and gives it to the executor. If that
// fails, it has closed the log. A *job.Failure that ends ctx is the job's result.
func Prepare(ctx context.Context, request PrepareRequest) (Run, *job.Failure) {
	in := request.Input
	log := joblog.New(request.Log, planner.Log(in.Runner, in.Payload))
	request.writeHeader(log.Stream(joblog.Runner))

	ticket := planner.Ticket(in.Payload, in.Taken, in.Slot)
	ctx, cancel := context.WithDeadlineCause(ctx, ticket.Deadline(), job.TimedOut(ticket.Timeout))
	defer cancel()
	out, run, err := request.prepare(ctx)
	if out.Plan != nil {
		// The plan's masks include the secrets that were fetched for it.
		_ = log.Close()
		log = joblog.New(request.Log, out.Plan.Log)
	}
	for _, warning := range out.Warnings {
		log.Stream(joblog.Runner).Warnf("%s", warning)
	}
	_ = log.Close()
	if failure := job.AsFailure(err); failure != nil {
		log.Verdict(failure)
		return nil, failure
	}
	return run, nil
}

func (r PrepareRequest) writeHeader(lines *joblog.Stream) {
	lines.Printf("Running with Podrunner %s (%s), in place of gitlab-runner %s", version.Version, version.Revision, version.GitLabRunner)
	if r.SystemID != "" {
		lines.Printf("  on %s %s, system ID: %s", r.Input.Runner.Name, r.Input.Runner.ShortToken(), r.SystemID)
	}
}

func (r PrepareRequest) prepare(ctx context.Context) (out planner.Output, run Run, err error) {
	if r.PayloadError != nil {
		return out, nil, r.PayloadError
	}
	// Any user can shape a payload. One that finds a bug must not take the other jobs' runner down.
	defer func() {
		if bug := recover(); bug != nil {
			out.Warnings = append(out.Warnings, string(debug.Stack()))
			err = job.Failf(job.SystemFailure, "a bug in the runner, which its maintainers should hear of: %v", bug)
		}
	}()

	out, err = planner.Build(ctx, r.Input)
	if err == nil && r.CompletePlan != nil {
		if err := r.CompletePlan(ctx, out.Plan, &out.Spec.Ticket); err != nil {
			out.Warnings = append(out.Warnings, "The cache may not be restored or saved: "+err.Error())
		}
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return out, nil, err
	}
	if r.OnPlanned != nil {
		r.OnPlanned(out.Spec)
	}
	run, err = r.Executor.Prepare(out.Spec, out.Plan)
	return out, run, err
}
