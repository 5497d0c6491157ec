//go:build linux

package stages

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
)

func TestCostLines(t *testing.T) {
	c := cost{
		times: []stageTime{{"get_sources", 123456 * time.Microsecond}, {"step_script", 79940 * time.Millisecond}},
		usage: job.Usage{
			Waited: 2 * time.Second, Disk: 3 << 20,
			Build:  job.Use{PeakMemory: 601 << 19, CPU: 2 * time.Minute, PeakCores: 1.9, Throttled: 3 * time.Second, Elapsed: 80 * time.Second},
			Helper: job.Use{PeakMemory: 9 << 20, CPU: 40 * time.Millisecond},
		},
		resources: plan.Resources{CPURequest: "500m", MemoryRequest: "256Mi", MemoryLimit: "1Gi"},
	}
	assert.Equal(t, []string{
		"Wait for the pod             2s",
		"get_sources                  123ms",
		"step_script                  1m19.9s",
		"Peak memory of build         300.5 MiB (request 256Mi, limit 1Gi)",
		"CPU time of build            2m0s, 1.50 cores on average, 1.90 at most, throttled for 3s (request 500m, limit none)",
		"Peak memory of helper        9.0 MiB",
		"CPU time of helper           40ms",
		"Project folder on disk       3.0 MiB",
	}, c.lines())

	c.buildEnded = true
	assert.Contains(t, c.lines(), "Peak memory of build         300.5 MiB or more (request 256Mi, limit 1Gi)")
	c.usage.Build = job.Use{Elapsed: time.Second}
	assert.Contains(t, c.lines(), "Peak memory of build         not known (request 256Mi, limit 1Gi)")
	c.usage.Build = job.Use{}
	assert.Len(t, c.lines(), 6, "no script ran")
}

func TestDiskUsedCountsEachFileOnce(t *testing.T) {
	dir, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "large")
	require.NoError(t, os.WriteFile(elsewhere, make([]byte, 1<<20), 0o600))
	require.NoError(t, os.WriteFile(dir+"/file", make([]byte, 1<<20), 0o600))
	require.NoError(t, os.Link(dir+"/file", dir+"/again"))
	require.NoError(t, os.Symlink(elsewhere, dir+"/link"))
	assert.InDelta(t, 1<<20, diskUsed(t.Context(), dir), 64<<10)

	ended, end := context.WithCancel(t.Context())
	end()
	assert.Less(t, diskUsed(ended, dir), int64(1<<20))
}

func TestALostPodsTimeIsNoWait(t *testing.T) {
	p := newPod(t, "true")
	deadline := time.Now().Add(8 * time.Minute)
	p.Plan.Timeout, p.Plan.RerunAfter, p.Deadline = time.Hour, 50*time.Minute, func() time.Time { return deadline }
	var usage job.Usage
	p.OnUsage = func(u job.Usage) { usage = u }
	require.Nil(t, p.play())
	assert.Equal(t, 2*time.Minute, usage.Waited.Truncate(time.Minute))
}

func TestAJobThatEndsBeforeTheHelloLearnsItsWaitFromIt(t *testing.T) {
	for name, row := range map[string]struct{ helloAfter, took, waited time.Duration }{
		"a late hello": {3 * time.Second, 3 * time.Second, time.Minute},
		"no runner":    {time.Hour, helloPatience, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, hello := time.Now(), latch.New()
			defer time.AfterFunc(row.helloAfter, hello.Set).Stop()
			p := &player{Setup: Setup{Plan: &plan.Plan{Timeout: time.Hour}, AllStarted: hello.Done, Deadline: func() time.Time {
				if hello.IsSet() {
					return began.Add(59 * time.Minute)
				}
				return began.Add(time.Hour - time.Second)
			}}}
			assert.Equal(t, row.waited, p.waitedUntil(t.Context(), began), name)
			assert.Equal(t, row.took, time.Since(began), name)
		})
	}
}
