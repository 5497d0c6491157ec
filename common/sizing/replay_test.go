//go:build !race

package sizing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// The workload is synthetic. docs/develop/benchmarks.md describes it.
const replayKinds, replayRuns = 100, 20_000

type syntheticRun struct {
	kind    int
	peak    int64
	seconds float64
	failed  bool
}

func syntheticWorkload(seed uint64) (runs []syntheticRun) {
	random := rand.New(rand.NewPCG(seed, 0))
	logNormal := func(median, sigma float64) float64 { return median * math.Exp(sigma*random.NormFloat64()) }
	type kind struct{ memory, seconds, noise, drift float64 }
	kinds := make([]kind, replayKinds)
	for i := range kinds {
		kinds[i] = kind{min(logNormal(500*mib, 1), 6<<30), logNormal(240, 0.8), 0.02 + 0.08*random.Float64(), logNormal(1.1, 0.25)}
	}
	popularity := rand.NewZipf(random, 1.1, 5, replayKinds-1)
	for i := range replayRuns {
		n := int(popularity.Uint64())
		k := &kinds[n]
		if random.Float64() < 0.002 { // a commit that changes the job for good
			k.memory *= logNormal(1, 0.2)
		}
		peak := logNormal(k.memory*math.Pow(k.drift, float64(i)/replayRuns), k.noise)
		if random.Float64() < 0.01 {
			peak *= 1.2 + 0.6*random.Float64()
		}
		run := syntheticRun{n, int64(peak), logNormal(k.seconds, 0.2), random.Float64() < 0.08}
		if done := random.Float64(); run.failed {
			run.peak, run.seconds = int64(peak*done)+1, run.seconds*done
		}
		runs = append(runs, run)
	}
	return runs
}

type replayed struct {
	// requested and peak are in byte-seconds, and the others are shares of the runs.
	requested, peak, killed, overRequest float64
}

// replay gives each run the request and limit that 99% of them fit in, or what sizing makes of those.
// It raises no limit in place, so every run that passes its limit is killed.
func replay(runs []syntheticRun, apply bool) (total replayed) {
	peaks := make([]int64, len(runs))
	for i, run := range runs {
		peaks[i] = run.peak
	}
	slices.Sort(peaks)
	fixed := peaks[len(peaks)*99/100]
	configured, defaults, records := Resources{MemoryRequest: fixed, MemoryLimit: fixed}, BoundsOf(&config.Kubernetes{}), map[int]Record{}
	for _, run := range runs {
		given := configured
		if apply {
			given, _ = records[run.kind].Choose(false, configured, Own{}, defaults)
		}
		outcome := Outcome{Failed: run.failed, Given: configured, Use: job.Use{PeakMemory: min(run.peak, given.MemoryLimit), Elapsed: time.Second}}
		if run.peak > given.MemoryLimit {
			outcome.Failed, outcome.KilledAt = true, given.MemoryLimit
			total.killed += 1.0 / replayRuns
		} else if run.peak > given.MemoryRequest {
			total.overRequest += 1.0 / replayRuns
		}
		total.requested += float64(given.MemoryRequest) * run.seconds
		total.peak += float64(outcome.Use.PeakMemory) * run.seconds
		records[run.kind] = records[run.kind].Plus(outcome.Record())
	}
	return total
}

func BenchmarkSyntheticReplay(b *testing.B) {
	for _, policy := range []string{"fixed", "sized"} {
		b.Run(policy, func(b *testing.B) {
			var r replayed
			for b.Loop() {
				r = replay(syntheticWorkload(1), policy == "sized")
			}
			b.ReportMetric(r.requested/(1<<30)/3600, "GiB-hours-requested")
			b.ReportMetric(100*r.peak/r.requested, "%-peak/request")
			b.ReportMetric(100*r.killed, "%-killed")
			b.ReportMetric(100*r.overRequest, "%-over-request")
		})
	}
}

func TestSizingMeetsItsGoalsInTheReplay(t *testing.T) {
	runs := syntheticWorkload(1)
	fixed, sized := replay(runs, false), replay(runs, true)
	assert.LessOrEqual(t, sized.requested/fixed.requested, 0.5)
	assert.GreaterOrEqual(t, sized.peak/sized.requested, 0.7)
	assert.Less(t, sized.killed, 0.005)
}
