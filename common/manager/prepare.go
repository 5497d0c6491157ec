package manager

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
	"github.com/podrunner/gitlab-runner/executors"
)

// Order is a job for an executor to take on.
type Order struct {
	Input    planner.Input
	Executor executors.Executor
	// Log gets the first lines of the job's log.
	Log io.Writer
	// Amend, if set, completes the plan, as with cache URLs. Its error is only a warning.
	Amend func(context.Context, *plan.Plan, *job.Ticket) error

	systemID string
	// defect is why the job must fail without being planned.
	defect *job.Failure
	// planned, if set, sees the job before the executor does.
	planned func(*job.Spec)
}

// Prepare opens a job's log, plans the job and gives it to the executor. If that
// fails, it has closed the log. A *job.Failure that ends ctx is the job's result.
func Prepare(ctx context.Context, order Order) (executors.Run, *job.Failure) {
	in := order.Input
	log := joblog.New(order.Log, planner.Log(in.Runner, in.Payload))
	order.writeHeader(log.Stream(joblog.Runner))

	ticket := planner.Ticket(in.Payload, in.Taken, in.Slot)
	ctx, cancel := context.WithDeadlineCause(ctx, ticket.Deadline(), job.TimedOut(ticket.Timeout))
	defer cancel()
	out, run, err := order.prepare(ctx)
	if out.Plan != nil {
		// The plan's masks include the secrets that were fetched for it.
		_ = log.Close()
		log = joblog.New(order.Log, out.Plan.Log)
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

func (o Order) writeHeader(lines *joblog.Stream) {
	lines.Printf("Running with Podrunner %s (%s), in place of gitlab-runner %s", version.Version, version.Revision, version.GitLabRunner)
	if o.systemID != "" {
		lines.Printf("  on %s %s, system ID: %s", o.Input.Runner.Name, o.Input.Runner.ShortToken(), o.systemID)
	}
}

func (o Order) prepare(ctx context.Context) (out planner.Output, run executors.Run, err error) {
	if o.defect != nil {
		return out, nil, o.defect
	}
	// Any user can shape a payload. One that finds a bug must not take the other jobs' runner down.
	defer func() {
		if bug := recover(); bug != nil {
			out.Warnings = append(out.Warnings, string(debug.Stack()))
			err = job.Failf(job.SystemFailure, "a bug in the runner, which its maintainers should hear of: %v", bug)
		}
	}()

	out, err = planner.Build(ctx, o.Input)
	if err == nil && o.Amend != nil {
		if err := o.Amend(ctx, out.Plan, &out.Spec.Ticket); err != nil {
			out.Warnings = append(out.Warnings, "The cache may not be restored or saved: "+err.Error())
		}
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return out, nil, err
	}
	if o.planned != nil {
		o.planned(out.Spec)
	}
	run, err = o.Executor.Prepare(out.Spec, out.Plan)
	return out, run, err
}
