//go:build linux

package agent

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestMeterAddsUpReadings(t *testing.T) {
	const mib, ms = 1 << 20, time.Millisecond
	var m Meter
	at := func(d time.Duration) time.Time { return time.Unix(0, 0).Add(d) }
	m.add(reading{at: at(0), memory: 10 * mib, cpu: 9000 * ms, throttled: 100 * ms, kills: 1})
	assert.Zero(t, m.add(reading{at: at(500 * ms), memory: 30 * mib, cpu: 11000 * ms}).PeakCores, "half a second makes no rate")
	assert.EqualValues(t, 40*mib, m.add(reading{at: at(1000 * ms), memory: 50 * mib, cpu: 11000 * ms}).MemoryGrowth)
	assert.Equal(t, climbingPause, m.Pause())

	assert.Equal(t, job.Use{
		Memory: 10 * mib, PeakMemory: 50 * mib, MemoryLimit: 64 * mib, MemoryGrowth: -40 * mib, MemorySeconds: 60 * mib, Kills: 1,
		CPU: 2500 * ms, PeakCores: 2, Throttled: 300 * ms, Elapsed: 2000 * ms,
	}, m.add(reading{at: at(2000 * ms), memory: 10 * mib, limit: 64 * mib, cpu: 11500 * ms, throttled: 400 * ms, kills: 2}))
	assert.Equal(t, steadyPause, m.Pause())
	assert.EqualValues(t, 70*mib, m.add(reading{at: at(2100 * ms), largestChild: 70 * mib}).PeakMemory)
}

func TestShortProcessCountsForThePeak(t *testing.T) {
	f := start(t, "")
	var last job.Use
	f.OnSample = func(use job.Use) { last = use }
	path := f.dir + "/script"
	require.NoError(t, os.WriteFile(path, []byte("dd if=/dev/zero of=/dev/null bs=30M count=1"), 0o600))
	_, err := f.Run(t.Context(), path, nil)
	require.NoError(t, err)
	assert.Greater(t, last.PeakMemory, int64(30<<20))
}

func TestSamplesOutliveTheAgent(t *testing.T) {
	f := start(t, "")
	samples := 0
	f.OnSample = func(job.Use) {
		if samples++; samples == 3 {
			require.NoError(t, f.agent.Process.Kill())
		}
	}
	path := f.dir + "/script"
	require.NoError(t, os.WriteFile(path, []byte("while kill -0 $PPID; do sleep 0.05; done"), 0o600))
	_, err := f.Run(t.Context(), path, nil)
	require.ErrorIs(t, err, ErrEnded)
	assert.GreaterOrEqual(t, samples, 3)
}
