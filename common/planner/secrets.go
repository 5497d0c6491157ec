package planner

import (
	"context"
	"fmt"
	"strconv"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const (
	// defaultAttempts matches the stores' own clients, which try again by themselves.
	defaultAttempts = 3
	maxAttempts     = 10
)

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
	attempts, err := strconv.Atoi(vs.final.Get("SECRETS_RETRIEVAL_ATTEMPTS"))
	if err != nil {
		attempts = defaultAttempts
	}
	resolved, warnings, err := p.FetchSecrets(ctx, p.Payload.Secrets, job.SecretOptions{
		Expand:              vs.Expand,
		Attempts:            min(attempts, maxAttempts),
		AllowMissing:        !p.flags.On(featureflags.SecretResolvingFailsIfMissing),
		AllowRunnerIdentity: p.Runner.Secrets.AllowRunnerIdentity,
		SessionName:         fmt.Sprintf("%d-%d-%s", p.Payload.ID, p.Payload.Info.ProjectID, vs.final.Get("CI_SERVER_HOST")),
	})
	// Past a limit, references give nothing, which the store's error would not explain.
	if vs.Err() != nil {
		return vs.Err()
	}
	if ctx.Err() != nil && err != nil && job.AsFailure(err).Reason == job.DependencyFailure {
		return context.Cause(ctx)
	}
	for _, warning := range warnings {
		p.warnf("%s", warning)
	}
	p.secrets = resolved
	return err
}
