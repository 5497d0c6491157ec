package kubernetes

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
	"github.com/podrunner/gitlab-runner/test/virtualclock"
)

// bill has each project's last cost.
type bill struct {
	executors.Unobserved
	costs map[string]executors.Cost
}

func (b bill) Spent(project string, cost executors.Cost) { b.costs[project] = cost }

func (s *site) keepBill() map[string]executors.Cost {
	b := bill{costs: map[string]executors.Cost{}}
	s.executor.observer = b
	return b.costs
}

func TestOnlyAPublicProjectIsCountedByItsPath(t *testing.T) {
	for _, c := range []struct {
		visibilities []string
		allPaths     bool
		want         string
	}{
		{nil, false, "1"},
		{[]string{"internal"}, false, "1"},
		{[]string{"private", "public"}, false, "1"},
		{[]string{"public"}, false, "group/project"},
		{[]string{"private"}, true, "group/project"},
	} {
		var variables job.Variables
		for _, visibility := range c.visibilities {
			variables = append(variables, job.Variable{Key: "CI_PROJECT_VISIBILITY", Value: visibility})
		}
		virtualclock.Test(t, func(t *testing.T) {
			s := newSite()
			costs := s.keepBill()
			s.executor.runner.MetricsProjectPaths = c.allPaths
			assert.Nil(t, s.runJob(t.Context(), variables...))
			assert.Equal(t, []string{c.want}, slices.Collect(maps.Keys(costs)), c)
		})
	}
}

func TestALostPodIsCountedAndItsTimeIsNoWait(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		s := newSite()
		require.Nil(t, s.runJob(t.Context()))
		costs, stored := s.keepBill(), s.saved
		var err error
		stored.Plan, err = (&plan.Plan{Timeout: time.Hour}).Encode()
		require.NoError(t, err)
		r := s.executor.newRun(stored)
		defer r.letGo(true)
		r.lines = runnerlog.New(s, r.masks, nil, false)
		time.Sleep(time.Until(stored.Ticket.Taken.Add(50 * time.Minute)))

		r.perform(lifecycle.Replace{Rerun: true, Requests: sizing.Resources{MemoryRequest: 10, CPURequest: 2000}, Usage: &job.Usage{
			Build: job.Use{CPU: time.Minute, MemorySeconds: 7}, Helper: job.Use{CPU: time.Second, MemorySeconds: 1, Elapsed: 3000 * time.Second},
		}})
		assert.Equal(t, executors.Cost{RequestedMemory: 30000, RequestedCPU: 6000, UsedMemory: 8, UsedCPU: 61}, costs["1"])
		p, err := plan.Decode(r.job.Plan)
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{50 * time.Minute, 10 * time.Minute}, []time.Duration{p.RerunAfter, p.TimeLeft})
	})
}
