package kubernetes

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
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
		onVirtualClock(t, func(t *testing.T) {
			s := newSite()
			costs := s.keepBill()
			s.executor.runner.MetricsProjectPaths = c.allPaths
			assert.Nil(t, s.runJob(t.Context(), variables...))
			assert.Equal(t, []string{c.want}, slices.Collect(maps.Keys(costs)), c)
		})
	}
}
