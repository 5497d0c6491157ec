package metrics

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
)

func TestCostsHaveBoundedSeries(t *testing.T) {
	m := New("system")
	r := m.Runner(&config.Runner{})
	for i := range maxProjects + 3 {
		r.Spent(fmt.Sprint("group/", i), executors.Cost{UsedCPU: 1, UsedMemory: -1})
	}
	r.Spent("group/0", executors.Cost{UsedCPU: 1})
	families, err := m.registry.Gather()
	require.NoError(t, err)
	used := map[string]int{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "podrunner_used_cpu_seconds_total" {
				used[series.GetLabel()[0].GetValue()] = int(series.GetCounter().GetValue())
			}
		}
	}
	assert.Len(t, used, maxProjects+1)
	assert.Equal(t, []int{2, 1, 3}, []int{used["group/0"], used["group/1"], used[otherProjects]})
}
