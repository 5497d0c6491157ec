//go:build linux

package stages

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/agent"
)

func TestCostLines(t *testing.T) {
	times := []stageTime{{"get_sources", 123456 * time.Microsecond}, {"step_script", 79940 * time.Millisecond}, {"after_script", 60 * time.Millisecond}}
	assert.Equal(t, []string{
		"get_sources                  123ms",
		"step_script                  1m19.9s",
		"after_script                 60ms",
		"Peak memory of build         300.5 MiB with file cache (request 256Mi, limit 1Gi)",
		"CPU time of build            2m0s, 1.50 cores on average (request 500m, limit none)",
	}, costLines(times, agent.Usage{PeakMemory: 601 << 19, CPU: 2 * time.Minute},
		plan.Resources{CPURequest: "500m", MemoryRequest: "256Mi", MemoryLimit: "1Gi"}))

	assert.Contains(t, costLines(times, agent.Usage{}, plan.Resources{}), "Peak memory of build         not known (request none, limit none)")
	assert.Len(t, costLines(times[:1], agent.Usage{}, plan.Resources{}), 1, "no script ran")
}
