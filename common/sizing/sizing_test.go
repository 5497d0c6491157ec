package sizing

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

const mib = mebibyte

var bounds = Bounds{MinMemory: 16 * mib, MaxMemory: 1024 * mib, MinCPU: 10, MaxCPU: 2000}

// ran is a success that kept half a core busy.
func ran(peak int64) Outcome {
	return Outcome{Took: time.Minute, Use: job.Use{PeakMemory: peak * mib, CPU: 30 * time.Second, PeakCores: 0.5, Elapsed: time.Minute}}
}

func failed(peak int64) Outcome {
	o := ran(peak)
	o.Failed = true
	return o
}

func killed(limit int64) Outcome {
	o := failed(1)
	o.Killed, o.KilledAt = true, limit*mib
	return o
}

func with(o Outcome, change func(*Outcome)) Outcome {
	change(&o)
	return o
}

func protected(o Outcome) Outcome { return with(o, func(o *Outcome) { o.Protected = true }) }

func times(n int, o Outcome) []Outcome { return slices.Repeat([]Outcome{o}, n) }

func recordOf(runs ...Outcome) (r Record) {
	for _, run := range runs {
		r = r.Plus(run.Record())
	}
	return r
}

func TestChoose(t *testing.T) {
	size := func(request, limit, cpu int64) Resources {
		return Resources{MemoryRequest: request * mib, MemoryLimit: limit * mib, CPURequest: cpu}
	}
	generous, tight, thrice := size(1024, 1024, 1000), size(64, 128, 100), times(3, ran(100))
	for name, c := range map[string]struct {
		runs        []Outcome
		protected   bool
		given, want Resources
		own         Own
		says        string
	}{
		"no history":  {given: generous, want: generous, says: "0 of 3"},
		"two runs":    {runs: append(times(2, ran(100)), failed(100)), given: generous, want: generous, says: "2 of 3"},
		"three runs":  {runs: thrice, given: generous, want: size(115, 1024, 580), says: "Sizing: memory request 115Mi, for a peak of 100Mi in the last 3 runs; CPU request 580m, for a use of 500m"},
		"the largest": {runs: []Outcome{ran(100), ran(200), ran(100)}, given: generous, want: size(230, 1024, 580)},
		"an old peak": {runs: append(times(1, ran(800)), times(window, ran(100))...), given: generous, want: size(115, 1024, 580)},
		"the minimum": {runs: times(3, ran(1)), given: generous, want: size(16, 1024, 580)},
		"the maximum": {runs: times(3, ran(2000)), given: size(64, 4096, 0), want: size(1024, 4096, 580)},
		"no limit":    {runs: append(times(1, killed(50)), thrice...), want: size(115, 0, 580)},
		"a low limit": {runs: times(3, ran(200)), given: tight, want: size(230, 230, 580), says: "to hold the request"},
		"a CPU limit": {runs: thrice, given: Resources{CPULimit: 200}, want: Resources{MemoryRequest: 115 * mib, CPURequest: 200, CPULimit: 200}},

		"small failures":  {runs: slices.Concat(thrice, times(50, failed(1))), given: generous, want: size(115, 1024, 580)},
		"a large failure": {runs: slices.Concat(thrice, []Outcome{failed(200), failed(1)}), given: generous, want: size(230, 1024, 580)},

		"own requests": {runs: thrice, given: generous, own: Own{MemoryRequest: true, CPURequest: true}, want: generous, says: "the job's own"},
		"own limit":    {runs: append(times(3, ran(200)), killed(128)), given: tight, own: Own{MemoryLimit: true}, want: size(128, 128, 580)},

		"unprotected runs for a protected job": {runs: thrice, protected: true, given: generous, want: generous, says: "on protected refs"},
		"cannot shrink it":                     {runs: append(times(3, protected(ran(200))), times(50, ran(1))...), protected: true, given: generous, want: size(230, 1024, 580)},
		"protected runs for a new branch":      {runs: times(3, protected(ran(100))), given: generous, want: size(115, 1024, 580)},

		"a kill":                 {runs: times(1, killed(128)), given: tight, want: size(64, 256, 100), says: "memory limit 256Mi, since a run was killed for memory at 128Mi"},
		"is remembered":          {runs: append(times(1, killed(128)), times(50, ran(100))...), given: tight, want: size(115, 256, 580)},
		"up to the maximum":      {runs: times(1, killed(800)), given: tight, want: size(64, 1024, 100)},
		"and never down to it":   {runs: times(1, killed(2048)), given: size(64, 2048, 0), want: size(64, 2048, 0)},
		"in a Guaranteed pod":    {runs: times(1, killed(128)), given: size(128, 128, 0), want: size(256, 256, 0)},
		"at the job's own limit": {runs: times(1, with(killed(512), func(o *Outcome) { o.Own.MemoryLimit = true })), given: tight, want: tight},
	} {
		chosen, says := recordOf(c.runs...).Choose(c.protected, c.given, c.own, bounds)
		assert.Equal(t, c.want, chosen, name)
		assert.Contains(t, says, c.says, name)
	}
}

func TestNoChoiceLowersALimitOrExceedsOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var r Record
		for range random.IntN(15) {
			r = r.Plus([]func(int64) Outcome{ran, ran, failed, killed}[random.IntN(4)](1 + random.Int64N(2000)).Record())
		}
		given := Resources{MemoryLimit: (1 + random.Int64N(2000)) * mib}
		given.MemoryRequest = []int64{0, given.MemoryLimit / 2, given.MemoryLimit}[random.IntN(3)]
		chosen, _ := r.Choose(false, given, Own{MemoryRequest: random.IntN(4) == 0, MemoryLimit: random.IntN(4) == 0}, bounds)
		assert.True(t, chosen.MemoryRequest <= chosen.MemoryLimit && given.MemoryLimit <= chosen.MemoryLimit &&
			chosen.MemoryLimit <= max(given.MemoryLimit, bounds.MaxMemory), "%+v became %+v", given, chosen)
		assert.LessOrEqual(t, len(r.Unprotected.Recent), window+1)
	}
}

func TestKeys(t *testing.T) {
	for name, want := range map[string][2]string{
		"rspec 2/12": {"rspec", "2/12"}, "build: [arm, 1/2]": {"build: [arm, 1/2]"}, "1/2": {"1/2"}, "test 3": {"test 3"},
	} {
		key, part := KeyOf("", job.Ticket{Name: name})
		assert.Equal(t, want, [2]string{key.Job, part})
	}
}

func TestTheLargestPartCountsUntilItRunsAgain(t *testing.T) {
	part := func(name string, peak int64) Outcome { return with(ran(peak), func(o *Outcome) { o.Part = name }) }
	r := recordOf(append(times(1, part("1/40", 500)), times(39, part("2/40", 100))...)...)
	assert.EqualValues(t, 500*mib, r.Advise(false, bounds).PeakMemory)
	assert.EqualValues(t, 100*mib, r.Plus(part("1/40", 100).Record()).Advise(false, bounds).PeakMemory)
	assert.EqualValues(t, 100*mib, r.Plus(part("1/8", 100).Record()).Advise(false, bounds).PeakMemory, "the job is split in another way")
}

func TestBounds(t *testing.T) {
	var k config.Kubernetes
	assert.Equal(t, Bounds{64 * mib, 16 << 30, 50, 8000}, BoundsOf(&k))
	k.BuildResources.Memory.Request, k.BuildResources.CPU.Request = "24Gi", "16"
	assert.Equal(t, Bounds{64 * mib, 24 << 30, 50, 16000}, BoundsOf(&k))
	k.Sizing = config.Sizing{MinMemory: "16Mi", MaxMemory: "1Gi", MinCPU: "10m", MaxCPU: "2"}
	assert.Equal(t, bounds, BoundsOf(&k))
}

func TestRowsAndSavings(t *testing.T) {
	row := func(name string, request int64, runs ...Outcome) Row {
		r := recordOf(runs...)
		r.MemoryRequest = request * mib
		return RowOf(Key{Job: name}, r, bounds)
	}
	rows := []Row{row("small", 0, ran(100)), row("rare", 1115, ran(100)), row("often", 215, times(20, ran(100))...), row("broken", 128, killed(128))}
	Sort(rows)
	assert.Equal(t, []string{"often", "rare", "broken", "small"}, []string{rows[0].Job, rows[1].Job, rows[2].Job, rows[3].Job})
	assert.Equal(t, []int64{20, 1, 0}, []int64{rows[0].Runs, rows[2].MemoryKills, rows[2].MemorySuggested})
	memory, _ := Savings(rows)
	assert.Equal(t, Saving{Requested: (215*20 + 1115 + 128) * 60 * mib, Freed: (100*20 + 1000) * 60 * mib, Added: 115 * 60 * mib}, memory)
}

func TestAJobsOwnRequestIsNoSaving(t *testing.T) {
	for own, want := range map[Own][2]float64{{MemoryRequest: true}: {0, 420 * 60}, {CPURequest: true}: {100 * 60 * mib, 0}} {
		run := ran(100)
		run.Given, run.Own = Resources{MemoryRequest: 215 * mib, CPURequest: 1000}, own
		memory, cpu := Savings([]Row{RowOf(Key{}, recordOf(run), bounds)})
		assert.Equal(t, want, [2]float64{memory.Freed, cpu.Freed})
		assert.EqualValues(t, 215*60*mib, memory.Requested)
	}
}
