//go:build linux

package stages

import (
	"context"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// Both count from when the build container is known to run, so a slow pull is no part of them.
const (
	quietBuildWait = 10 * time.Second
	maxBuildWait   = 2 * time.Minute
)

// awaitBuild waits for the build container's agent.
func (p *player) awaitBuild(ctx context.Context) (err error) {
	ctx, stop := p.limitBuildWait(ctx)
	defer stop()
	// Each script has a stream, so that a later one cannot break a secret that a background process prints in parts.
	p.session, err = p.Agent.Open(ctx, func() agent.Output { return p.output.Fork() })
	if err == nil {
		p.account, _ = p.session.Account(ctx) // If the agent has gone, the first script finds that out.
	}
	return explain(err)
}

// limitBuildWait says in the log that the wait is long, and then ends it.
func (p *player) limitBuildWait(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-p.AllStarted:
		case <-ctx.Done():
		}
		if !latch.Sleep(ctx, quietBuildWait) {
			return
		}
		// An entrypoint is the job's own code, and has the job's time.
		if jobenv.Flag(p.settings(), featureflags.KubernetesHonorEntrypoint) {
			p.notices.Printf(`Waiting, until the job's timeout, for the build image's entrypoint to run its arguments (exec "$@")...`)
			return
		}
		p.notices.Printf("Waiting up to %s for the build container, which has started, to connect to the helper...", maxBuildWait)
		if latch.Sleep(ctx, maxBuildWait-quietBuildWait) {
			cancel(job.Failf(job.SystemFailure, "the build container started, but did not connect to the helper within %s; "+
				"check that no pod_spec patch or webhook replaces its command, and that the pod's runtime lets containers share the volume at %s",
				maxBuildWait, p.ScriptsDir).Because(job.CauseContainer))
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}
