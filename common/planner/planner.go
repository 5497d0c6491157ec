// Package planner decides all that follows from a job's payload and the
// runner's config: the Spec for the executor, and the Plan for the pod.
package planner

import (
	"context"
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// Warnings are limited, so that they cannot fill the job's log.
const (
	maxWarnings  = 100
	moreWarnings = "The job has more warnings, which will show once these are fixed."
)

// Input is a job, with the config of the runner that took it.
type Input struct {
	Runner  *config.Runner
	Payload *job.Payload
	Slot    job.Slot
	// Taken is when GitLab handed the job out.
	Taken  time.Time
	Server plan.Server
	// FetchSecrets gives a masked variable for each of `secrets:`. If it is nil, such a job fails.
	FetchSecrets func(context.Context, map[string]job.Secret, job.SecretOptions) (values job.Variables, warnings []string, err error)
	// PatchedMounts, if set, gives the paths at which the Spec's pod, once patched, has volumes that outlive it.
	PatchedMounts func(*job.Spec) []string
	// OnExpression, if set, hears of each ${{ }}, with the type of its error or "".
	OnExpression func(errorType string)
}

// Output is the planned job. Its cache URLs are not signed yet.
type Output struct {
	Spec *job.Spec
	Plan *plan.Plan
	// Warnings are for the job's log.
	Warnings []string
}

// planner holds what has been decided so far.
type planner struct {
	Input
	ticket    job.Ticket
	flags     featureflags.Set
	dirs      dirs
	secrets   job.Variables
	variables *variables
	warnings  []string
}

// Build plans a job. It has no effect but the calls of FetchSecrets and PatchedMounts.
// An error is a *job.Failure, and comes with the warnings so far.
func Build(ctx context.Context, in Input) (Output, error) {
	p := &planner{Input: in, ticket: Ticket(in.Payload, in.Taken, in.Slot)}
	out, err := p.build(ctx)
	if err != nil {
		return Output{Warnings: p.warnings}, job.AsFailure(err)
	}
	out.Warnings = p.warnings
	return out, nil
}

func (p *planner) build(ctx context.Context) (Output, error) {
	if err := p.refuseUnsupported(); err != nil {
		return Output{}, err
	}
	p.flags, p.warnings = resolveFlags(p.Runner, p.Payload)
	if err := p.interpolateInputs(); err != nil {
		return Output{}, err
	}
	if err := p.chooseDirs(); err != nil {
		return Output{}, err
	}
	if err := p.resolveSecrets(ctx); err != nil {
		return Output{}, err
	}
	p.variables = expandAll(p.definitions())
	p.ticket.DebugTrace, p.ticket.Hold, p.ticket.MaxReruns = p.debugSwitch("CI_DEBUG_TRACE"), p.hold(), p.maxReruns()

	spec, err := p.spec()
	if err != nil {
		return Output{}, err
	}
	jobPlan, err := p.plan(spec)
	if err != nil {
		return Output{}, err
	}
	if spec.Workspace != nil {
		spec.Workspace.CacheKeys = cacheKeys(jobPlan.Cache)
	}
	return Output{Spec: spec, Plan: jobPlan}, p.variables.Err()
}

func (p *planner) spec() (*job.Spec, error) {
	build, services, err := p.containers()
	if err != nil {
		return nil, err
	}
	return &job.Spec{
		Ticket:      p.ticket,
		Payload:     p.Payload,
		Flags:       p.flags,
		Variables:   p.variables.final,
		SetByJob:    p.variables.setByJob,
		Masks:       masks(p.Payload, p.variables.all),
		Build:       build,
		Services:    services,
		BuildsDir:   p.dirs.builds,
		Workspace:   p.workspace(),
		ServiceLogs: p.debugSwitch("CI_DEBUG_SERVICES"),
	}, nil
}

func (p *planner) plan(spec *job.Spec) (*plan.Plan, error) {
	ports, otherServices, err := serviceWaits(spec.Services)
	if err != nil {
		return nil, err
	}
	steps, afterScript := p.steps()
	return &plan.Plan{
		JobID:           p.Payload.ID,
		Token:           p.Payload.Token,
		Deadline:        p.ticket.Deadline(),
		Timeout:         p.ticket.Timeout,
		Server:          p.Server,
		UserAgent:       version.UserAgent,
		Log:             logSettings(p.Runner, p.Payload, p.flags, p.variables.all),
		Variables:       p.variables.final,
		Flags:           p.flags.Values(),
		ProjectDir:      p.dirs.project,
		SharedBuildsDir: p.dirs.shared,
		DebugTrace:      p.ticket.DebugTrace,
		MayHold:         p.ticket.Hold > 0,
		MayRerun:        p.ticket.MaxReruns > 0,
		ServicePorts:    ports,
		OtherServices:   otherServices,
		Sources:         p.sources(),
		Cache:           p.cache(),
		Artifacts:       p.artifacts(),
		Steps:           steps,
		AfterScript:     afterScript,
	}, nil
}

func (p *planner) warnf(format string, args ...any) {
	if len(p.warnings) < maxWarnings {
		p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
	} else if p.warnings[len(p.warnings)-1] != moreWarnings {
		p.warnings = append(p.warnings, moreWarnings)
	}
}

func refusef(format string, args ...any) error {
	return job.Failf(job.ConfigurationError, format, args...)
}
