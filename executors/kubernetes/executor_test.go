package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
)

func TestTheBoundOnHeldPodsOutlastsAReload(t *testing.T) {
	var all shared
	underNewExecutor := func(identity string) *run {
		s := newSite()
		s.executor.identity, s.executor.settings.HoldOnFailurePods = identity, 1
		all.join(s.executor, "host")
		r := s.executor.newRun(jobstore.Job{})
		r.store = siteStore{s}
		return r
	}
	first, second := underNewExecutor("a"), underNewExecutor("a")
	assert.Empty(t, first.reserveHold())
	assert.Contains(t, second.reserveHold(), "hold_on_failure_pods")
	assert.Empty(t, underNewExecutor("b").reserveHold())
	first.stopWork()
	assert.Empty(t, second.reserveHold())
}
