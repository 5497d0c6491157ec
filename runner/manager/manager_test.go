package manager

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// stop returns how long it took.
func (w *world) stop(m *Manager, way Stop) time.Duration {
	began := time.Now()
	m.Stop(way)
	require.NoError(w, m.Wait())
	return time.Since(began)
}

func TestDrain(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(100)
		m := w.start("concurrent = 2", w.entry(token))
		m.Stop(Drain)
		late := w.queue(1)
		assert.Equal(w, []string{"draining"}, w.cluster.states())
		assert.Equal(w, metrics.Draining, m.Status().State)

		assert.Equal(w, 100*time.Second, w.stop(m, Drain))
		w.passedWhole(j, 100)
		assert.Equal(w, "pending", late.Status())
		assert.Equal(w, []string{"closed"}, w.cluster.states())
	})
}

func TestAbort(t *testing.T) {
	for way, cannotList := range map[Stop]bool{Abort: false, HandOver: true} {
		inWorld(t, standin.Options{}, func(w *world) {
			w.cluster.cannotList = cannotList
			j := w.queue(100)
			m := w.start(w.entry(token))
			m.Stop(Drain)
			assert.Zero(w, w.stop(m, way))
			assert.Equal(w, "runner_interrupted", j.Outcome())
			assert.Zero(w, w.cluster.podCount())
		})
	}
}

func TestShutdownTimeout(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.queue(100)
		m := Start(w.config("shutdown_timeout = 7", w.entry(token)), w.options)
		w.sleep(time.Second)
		w.gitlab.Outage(true)
		began := time.Now()
		m.Stop(Abort)
		require.ErrorContains(w, m.Wait(), "shutdown_timeout (7s); unfinished jobs: 1")
		assert.WithinRange(w, time.Now(), began.Add(7*time.Second), began.Add(7*time.Second+partingGrace))
		w.sleep(time.Second)
		assert.Equal(w, 1, w.cluster.podCount(), "a pod whose result GitLab lacks is left for the next runner")
		assert.Equal(w, []string{"closed"}, w.cluster.states())
	})
}

func TestHandOverToARunnerWithANewTokenAndLessRoom(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		ended, short, long, dropped := w.queue(6), w.queue(20), w.queue(40), w.queue(40)
		first := w.start("concurrent = 4", w.entry(token))
		w.sleep(4500 * time.Millisecond)
		assert.Zero(w, w.stop(first, HandOver))
		assert.Equal(w, 4, w.cluster.podCount())

		w.gitlab.SetToken(1, "glrt-rotated")
		dropped.Drop()
		late := w.queue(5)
		w.sleep(5 * time.Second)
		w.start("concurrent = 2", w.entry("glrt-rotated"))
		assert.Equal(w, "success running running canceled pending", statuses(ended, short, long, dropped, late))
		assert.Equal(w, 2, w.cluster.podCount())

		w.passedWhole(ended, 6)
		w.passedWhole(short, 20)
		assert.Equal(w, job.Slot{}, w.cluster.slotOf(late))
		w.passedWhole(long, 40)
		assert.Empty(w, w.complaints())
	})
}

func TestHandOverDoesNotWaitForAnOutage(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		ended, running := w.queue(2), w.queue(30)
		first := w.start("concurrent = 2", w.entry(token))
		w.gitlab.Outage(true)
		w.sleep(10 * time.Second)
		assert.Equal(w, partingGrace, w.stop(first, HandOver))

		w.gitlab.Outage(false)
		w.gitlab.SetToken(1, "glrt-lost")
		w.start(w.entry(token, "id = 1"))
		w.passedWhole(ended, 2)
		w.passedWhole(running, 30)
	})
}

func TestStopStrandsNoJobInFlight(t *testing.T) {
	for way, outcome := range map[Stop]string{Drain: "success", HandOver: "success", Abort: "runner_interrupted"} {
		inWorld(t, standin.Options{}, func(w *world) {
			j := w.queue(3)
			w.gitlab.Inject(standin.Fault{Route: standin.RequestJob, Delay: 5 * time.Second})
			m := w.start(w.entry(token))
			require.Equal(w, "running", j.Status())
			w.stop(m, way)
			if way == HandOver {
				w.start(w.entry(token))
			}
			assert.Equal(w, outcome, j.Wait(w).Outcome())
		})
	}
}

func TestStopWaitsNeitherForALongPollNorForAHungGitLab(t *testing.T) {
	inWorld(t, standin.Options{LongPoll: time.Minute}, func(w *world) {
		m := w.start(w.entry(token))
		w.sleep(10 * time.Second)
		assert.Zero(w, w.stop(m, Drain))
		assert.Empty(w, w.complaints())

		w.gitlab.Inject(standin.Fault{Route: standin.RequestJob, Delay: time.Hour})
		assert.Equal(w, answerGrace, w.stop(w.start(w.entry(token)), HandOver))
		w.complainedOnce("is still open")
	})
}

func TestTokenThatIsRejectedAtFirstDecidesNoIdentity(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.start(w.entry("glrt-not-yet"))
		assert.Empty(w, w.cluster.states())
		w.gitlab.SetToken(1, "glrt-not-yet")
		w.queue(0).Wait(w)
		assert.Equal(w, Identity(w.gitlab.URL, 1, ""), w.cluster.executors[0].options.Identity)
	})
}

func TestReload(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		old := w.queue(20)
		m := w.start("concurrent = 1", w.entry(token, "limit = 2"))

		m.Apply(w.config("# moved down a line", "concurrent = 9", w.entry(token, "limit = 2")))
		assert.Equal(w, []string{"open"}, w.cluster.states())

		m.Apply(w.config("concurrent = 9", w.entry(token, "limit = 2", "output_limit = 1")))
		assert.Equal(w, []string{"draining", "open"}, w.cluster.states())
		second, third := w.queue(60), w.queue(60)
		w.sleep(5 * time.Second)
		assert.Equal(w, "running running pending", statuses(old, second, third), "the limit spans both executors")
		assert.Equal(w, job.Slot{Runner: 1, Project: 1}, w.cluster.slotOf(second))

		w.passedWhole(old, 20)
		assert.Equal(w, []string{"closed", "open"}, w.cluster.states())

		m.Apply(w.config())
		assert.Zero(w, w.stop(m, HandOver), "a stop reaches the runners that a reload retired")
		assert.Equal(w, []string{"closed", "closed"}, w.cluster.states())
	})
}

func TestMaxJobsAndMaxIdle(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		a, b, c := w.queue(20), w.queue(20), w.queue(20)
		w.options.MaxJobs, w.options.MaxIdle = 2, 10*time.Second
		require.NoError(w, w.start(w.entry(token)).Wait())
		assert.Equal(w, "success success pending", statuses(a, b, c))

		require.NoError(w, w.start(w.entry(token)).Wait())
		assert.Equal(w, 10*time.Second, time.Since(c.Time(standin.Ended)))
	})
}

func TestWrongIdentityAfterAProxysAnswerIsMended(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(10)
		w.stop(w.start(w.entry(token)), HandOver)
		w.gitlab.Inject(standin.Fault{Route: standin.Verify, Status: 404})
		w.start(w.entry(token))
		w.passedWhole(j, 10)
		assert.Equal(w, []string{"closed", "closed", "open"}, w.cluster.states())
	})
}

func TestIdentity(t *testing.T) {
	// Running jobs carry this value, so a release that changes it cannot adopt them.
	const pinned = "c6dc1b154425831bc08b"
	for _, url := range []string{"https://gitlab.example.com", "https://GitLab.example.com:443/ci/", "http://gitlab.example.com/"} {
		assert.Equal(t, pinned, Identity(url, 7, url), url)
	}
	others := map[string]bool{pinned: true}
	for _, identity := range []string{
		Identity("https://gitlab.example.com", 8, ""), Identity("https://gitlab.example.com/other", 7, ""),
		Identity("https://gitlab.example.com:8443", 7, ""), Identity("https://gitlab.example.com", 0, "a"), Identity("https://gitlab.example.com", 0, "b"),
	} {
		assert.False(t, others[identity])
		others[identity] = true
	}
}
