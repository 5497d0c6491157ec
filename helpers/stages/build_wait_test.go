//go:build linux

package stages

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// waitForBuild returns once a pull of an hour is over, and the wait has lasted as long as given.
func waitForBuild(t *testing.T, entrypoint bool, lasts time.Duration) (log string, failure *job.Failure) {
	synctest.Test(t, func(t *testing.T) {
		out, started := &pod{}, make(chan struct{})
		flags := map[string]bool{string(featureflags.KubernetesHonorEntrypoint): entrypoint}
		jobLog := joblog.New(out, plan.Log{})
		p := &player{Setup: Setup{Plan: &plan.Plan{Flags: flags}, AllStarted: started, ScriptsDir: "/scripts"}, notices: jobLog.Stream(joblog.Runner)}
		ctx, stop := p.limitBuildWait(t.Context())
		time.Sleep(time.Hour)
		close(started)
		time.Sleep(lasts)
		synctest.Wait()
		failure = job.AsFailure(context.Cause(ctx))
		stop()
		require.NoError(t, jobLog.Close())
		log = out.text()
	})
	return log, failure
}

func TestTheWaitForBuildIsToldAndLimited(t *testing.T) {
	log, failure := waitForBuild(t, false, quietBuildWait-time.Second)
	assert.Empty(t, log)
	assert.Nil(t, failure)

	log, failure = waitForBuild(t, false, maxBuildWait-time.Second)
	assert.Contains(t, log, "Waiting up to 2m0s for the build container")
	assert.Nil(t, failure)

	_, failure = waitForBuild(t, false, maxBuildWait)
	require.NotNil(t, failure)
	assert.Equal(t, job.SystemFailure, failure.Reason)
	assert.Regexp(t, "did not connect to the helper within 2m0s; .* /scripts$", failure.Message)

	log, failure = waitForBuild(t, true, time.Hour)
	assert.Contains(t, log, "for the build image's entrypoint")
	assert.Nil(t, failure)
}
