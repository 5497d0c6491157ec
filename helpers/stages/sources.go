//go:build linux

package stages

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

func (p *player) getSources(ctx context.Context, alongside func() (stop func() bool)) (err error) {
	if timeout := p.Plan.Sources.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout,
			job.Failf(job.Timeout, "getting the sources took longer than %s, which get_sources_timeout sets", timeout))
		defer cancel()
	}
	if p.sources, err = git.New(p.job(), p.ScriptsDir); err != nil {
		return err
	}
	var killed killedProcesses
	p.sources.Alongside, p.sources.BeforeKill = alongside, killed.note
	attempts := jobenv.Attempts(p.settings(), "GET_SOURCES_ATTEMPTS")
	pauses := backoff.ExponentialBackOff{InitialInterval: 5 * time.Second, Multiplier: 2, MaxInterval: 5 * time.Minute}
	for attempt := 1; ; attempt++ {
		if err = p.sources.Get(ctx); err == nil {
			return nil
		}
		if timedOut(context.Cause(ctx)) {
			p.printProcesses(killed.all)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if attempt == attempts {
			return err
		}
		// The hook runs again, and may change the builds folder or the variables.
		if p.inputs != nil && len(p.Plan.Sources.Before) > 0 {
			p.inputs.Close()
			p.inputs = nil
		}
		var pause time.Duration
		if jobenv.Flag(p.settings(), featureflags.UseExponentialBackoffStageRetry) {
			pause = pauses.NextBackOff()
		}
		p.notices.Warnf("Attempt %d of %d failed: %v. Trying again in %s.", attempt, attempts, err, pause)
		if !latch.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
		// Later attempts keep what the one before them fetched.
		if attempt == 1 {
			if err := p.sources.Wipe(); err != nil {
				return err
			}
		}
	}
}
