package planner

import (
	"context"
	"strconv"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const maxAttempts = 10

func (p *planner) resolveSecrets(ctx context.Context) error {
	if len(p.Payload.Secrets) == 0 {
		return nil
	}
	if p.FetchSecrets == nil {
		return refusef("the job has secrets:, which only gitlab-runner run can fetch")
	}
	ctx, cancel := context.WithDeadlineCause(ctx, p.ticket.Deadline(), job.TimedOut(p.ticket.Timeout))
	defer cancel()

	vs := expandAll(p.definitions())
	attempts, _ := strconv.Atoi(vs.final.Get("SECRETS_RETRIEVAL_ATTEMPTS"))
	resolved, warnings, err := p.FetchSecrets(ctx, p.Payload.Secrets, job.SecretOptions{
		Expand:       vs.Expand,
		Attempts:     min(attempts, maxAttempts),
		AllowMissing: !p.flags.On(featureflags.SecretResolvingFailsIfMissing),
	})
	if ctx.Err() != nil && err != nil && job.AsFailure(err).Reason == job.DependencyFailure {
		return context.Cause(ctx)
	}
	p.secrets, p.warnings = resolved, append(p.warnings, warnings...)
	return err
}
