package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/sizing"
)

func TestUsageTable(t *testing.T) {
	var out strings.Builder
	require.NoError(t, writeUsageTable(&out, []sizing.Row{
		{Project: "group/app", ProjectID: 42, Job: "test", Runs: 12, Seconds: 3600, MemoryRequest: 4 << 30, MemoryPeak: 890<<20 - 1, MemorySuggested: 1 << 30, CPURequest: 2000, CPUUse: 430, CPUSuggested: 500},
		{Project: "group/app", ProjectID: 42, Job: "a\tb\x1b", Runs: 1, Seconds: 1800, MemoryPeak: 1 << 30, MemoryKills: 1, MemorySuggested: 2 << 30},
	}))
	assert.Equal(t, `PROJECT     ID   JOB    RUNS   TIME     MEMORY REQUEST   PEAK    KILLS   SUGGESTED   CPU REQUEST   USE    SUGGESTED
group/app   42   test   12     1h0m0s   4Gi              890Mi   0       1Gi         2             430m   500m
group/app   42   a b    1      30m0s    -                1Gi     1       2Gi         -             -      -

Jobs that request too little would get 1.00 GiB-hours and 0.00 core-hours more.
In total, sizing would free 3.00 GiB-hours of memory (75% of the requests) and 1.50 core-hours (75%).
`, out.String())
}
