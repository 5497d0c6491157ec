package gitlab

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// callsIn counts the calls of a span in which the job prints a line at each interval.
func (r *reported) callsIn(trace *Trace, span, interval time.Duration) int {
	calls := func() int { return r.server.Calls(standin.AppendTrace) + r.server.Calls(standin.UpdateJob) }
	before := calls()
	for range span / interval {
		r.write(trace, "line\n")
		sleep(interval)
	}
	return calls() - before
}

func TestThePaceFollowsGitLabsAdvice(t *testing.T) {
	const span = 4 * time.Minute
	for name, test := range map[string]struct {
		watched, relaxed bool
		printsEvery      time.Duration
		perMinute        int
	}{
		"printing":              {printsEvery: time.Second, perMinute: 3},
		"printing now and then": {printsEvery: 24 * time.Second, perMinute: 3},
		"silent":                {printsEvery: span, perMinute: 3},
		"watched and printing":  {watched: true, printsEvery: time.Second, perMinute: 20},
		"watched and slow":      {watched: true, printsEvery: 30 * time.Second, perMinute: 20},
		"relaxed and printing":  {relaxed: true, printsEvery: time.Second, perMinute: 1},
		"relaxed and silent":    {relaxed: true, printsEvery: span, perMinute: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				r.job.Watch(test.watched)
				r.options.Relaxed = test.relaxed
				trace := r.open()
				r.callsIn(trace, 10*time.Second, 2500*time.Millisecond)
				assert.InDelta(r, 4*test.perMinute, r.callsIn(trace, span, test.printsEvery), 1)
			})
		})
	}
}

func TestThePaceChangesWithTheWatcher(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		r.callsIn(trace, time.Minute, time.Second)
		r.job.Watch(true)
		r.callsIn(trace, longestInterval, time.Second)
		assert.Equal(r, 10, r.callsIn(trace, 30*time.Second, time.Second))

		sleep(adviceLife + longestInterval)
		before := r.server.Calls(standin.UpdateJob)
		sleep(time.Minute)
		assert.Equal(r, 3, r.server.Calls(standin.UpdateJob)-before, "a silent job does not hear that the watcher has left")

		r.write(trace, "late\n")
		sleep(shortInterval)
		assert.Contains(r, r.job.Lines(), "late", "the watcher may still be there")
	})
}

func TestAWarningAndTheResultDoNotWaitForThePace(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		lines := joblog.New(trace, plan.Log{}).Stream(joblog.Runner)
		r.write(trace, "first\n")
		sleep(eagerTime)
		r.write(trace, "WARNING: a script's own\n")
		sleep(2 * logInterval)
		assert.Equal(r, []string{"first"}, r.job.Lines())

		lines.Warnf("ours")
		sleep(0)
		assert.Equal(r, []string{"first", "WARNING: a script's own", "WARNING: ours"}, r.job.Lines())

		before := r.server.Calls(standin.AppendTrace)
		for range 20 {
			lines.Errorf("again")
			sleep(logInterval / 10)
		}
		assert.Equal(r, 20, strings.Count(r.job.Log(), "ERROR: again"))
		assert.Equal(r, 2, r.server.Calls(standin.AppendTrace)-before, "many go together")

		r.write(trace, "last\n")
		assert.Zero(r, r.finish(trace, nil))
		assert.Contains(r, r.job.Lines(), "last")
	})
}
