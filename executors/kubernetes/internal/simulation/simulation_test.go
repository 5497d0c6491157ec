//go:build !race

package simulation

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// defaultJobs make about 2,300 histories.
const defaultJobs = 6000

var (
	jobCount = flag.Int("jobs", defaultJobs, "how many jobs to simulate")
	maxJobs  = flag.Int("jobs-per-history", 3, "the most jobs in one history")
	first    = flag.Uint64("first-seed", 1, "the seed of the first history")
	replay   = flag.Uint64("replay", 0, "print the history of this seed")
)

func storyOf(seed uint64) (*world, string) {
	var story strings.Builder
	w := newWorld(seed, *maxJobs, &story)
	w.play()
	return w, story.String()
}

// tally adds histories up.
type tally struct {
	mu                                                         sync.Mutex
	seed                                                       uint64
	histories, jobs, lost, outOfSight, started, failed, reuses int
	reruns, holds, rivals                                      int
	faults                                                     map[string]int
}

// next returns nil when enough has been drawn.
func (a *tally) next() (*world, uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.jobs >= *jobCount || a.failed >= 5 {
		return nil, 0
	}
	w := newWorld(a.seed, *maxJobs, nil)
	a.seed, a.histories, a.jobs = a.seed+1, a.histories+1, a.jobs+len(w.jobs)
	return w, a.seed - 1
}

func (a *tally) add(w *world) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reuses, a.holds = a.reuses+w.reuses, a.holds+w.holds
	a.failed += min(len(w.wrong), 1)
	for _, j := range w.jobs {
		a.reruns, a.rivals = a.reruns+max(len(j.ranIn)-1, 0), a.rivals+max(len(j.verdicts)-1, 0)
		if a.started += min(len(j.ranIn), 1); j.lost() {
			a.lost++
		}
	}
	for _, o := range w.cluster.objects {
		if w.outOfSight(o) {
			a.outOfSight++
		}
	}
	for name, count := range w.faults {
		a.faults[name] += count
	}
}

// A history has one goroutine, so the race detector would only make it ten times slower.
func TestHistories(t *testing.T) {
	if *replay != 0 {
		w, story := storyOf(*replay)
		t.Log("\n" + story)
		require.Empty(t, w.wrong)
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // a history keeps little, and allocates much
	all := &tally{seed: *first, faults: map[string]int{}}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for w, seed := all.next(); w != nil; w, seed = all.next() {
				w.play()
				if all.add(w); len(w.wrong) > 0 {
					t.Errorf("seed %d: %s\nreplay it with: -run TestHistories -v -jobs-per-history %d -replay %[1]d", seed, strings.Join(w.wrong, "; "), *maxJobs)
				}
			}
		})
	}
	workers.Wait()

	t.Logf("%d jobs in %d histories; %d started; %d lost before their record was written; %d objects out of sight; %d found a used workspace",
		all.jobs, all.histories, all.started, all.lost, all.outOfSight, all.reuses)
	t.Logf("%d reruns; %d holds; %d second results that could have come first", all.reruns, all.holds, all.rivals)
	for _, name := range slices.Sorted(maps.Keys(all.faults)) {
		t.Logf("%9d  %s", all.faults[name], name)
	}
	if !t.Failed() {
		assert.Len(t, all.faults, 23, "every kind of fault must strike")
		assert.Greater(t, all.started, all.jobs*3/4, "most jobs must get as far as their scripts")
		assert.Greater(t, all.reuses, all.jobs/100, "workspaces must be used again")
		assert.Greater(t, min(all.reruns, all.holds, all.rivals), all.jobs/500, "jobs must run again, be held, and get second results")
	}
}

func TestAHistoryFollowsFromItsSeed(t *testing.T) {
	for seed := range uint64(20) {
		_, story := storyOf(seed)
		_, again := storyOf(seed)
		require.Equal(t, story, again, "seed %d", seed)
		require.Contains(t, story, "takes job 0")
	}
}
