package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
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

func TestEachRunnerWithWorkspacesKeepsAHeartbeat(t *testing.T) {
	var all shared
	group := func(identity, workspaces string) *replicas.Group {
		e := newSite().executor
		e.identity, e.settings.Workspaces.Size = identity, workspaces
		return all.join(e, "host")
	}
	assert.Same(t, group("a", ""), group("b", ""))
	assert.NotSame(t, group("a", ""), group("b", "1Gi"))
}
