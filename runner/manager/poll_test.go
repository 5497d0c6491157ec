package manager

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func (w *world) queueFor(runner int64, seconds string) *standin.Job {
	return w.gitlab.Queue(standin.JobSpec{Script: []string{seconds}, RunnerID: runner, Edit: withVariable("FF_TIMESTAMPS", "false")})
}

func TestLimitsAndSlotNumbers(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		otherProject := func(p *job.Payload) { p.Info.ProjectID++ }
		a, b, c, d := w.queue(5), w.queue(50, otherProject), w.queue(50), w.queue(50, otherProject)
		second := w.gitlab.AddRunner()
		m := w.start("concurrent = 4", w.entry(token, "limit = 3"))
		assert.Equal(w, "running running running pending", statuses(a, b, c, d))
		assert.Equal(w, job.Slot{Runner: 2, Project: 1}, w.cluster.slotOf(c))

		assert.Equal(w, d.Reached(w, standin.Taken).Time(standin.Taken), a.Time(standin.Ended))
		assert.Equal(w, job.Slot{Runner: 0, Project: 1}, w.cluster.slotOf(d))

		e, f := w.queueFor(second.ID, "50"), w.queueFor(second.ID, "50")
		m.Apply(w.config("concurrent = 4", w.entry(token, "limit = 3"), w.entry(second.Token)))
		assert.Equal(w, job.Slot{}, w.cluster.slotOf(e))
		asked := w.gitlab.Calls(standin.RequestJob)
		w.sleep(30 * time.Second)
		assert.Equal(w, "running pending", statuses(e, f))
		assert.Equal(w, asked, w.gitlab.Calls(standin.RequestJob), "nothing is asked for without a slot")
	})
}

func TestCheckInterval(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		first := w.queue(62)
		w.start("concurrent = 5", "check_interval = 10", w.entry(token))
		w.sleep(61 * time.Second)
		assert.Equal(w, 2+6, w.gitlab.Calls(standin.RequestJob))

		next := w.queue(1).Wait(w)
		assert.Equal(w, first.Time(standin.Ended), next.Time(standin.Taken), "a job's end cuts the pause short")
	})
	inWorld(t, standin.Options{}, func(w *world) {
		first, second := w.queue(1), w.queue(1)
		w.start("concurrent = 5", "check_interval = 10", w.entry(token, "strict_check_interval = true"))
		assert.Equal(w, 10*time.Second, second.Wait(w).Time(standin.Taken).Sub(first.Time(standin.Taken)))
	})
}

func TestRequestConcurrency(t *testing.T) {
	for flags, idleRequests := range map[string]int{"": 1, "feature_flags.FF_USE_ADAPTIVE_REQUEST_CONCURRENCY = false": 4} {
		inWorld(t, standin.Options{LongPoll: time.Minute}, func(w *world) {
			m := w.start("concurrent = 100", w.entry(token, "request_concurrency = 4", flags))
			w.sleep(time.Second)
			assert.Equal(w, idleRequests, m.Status().Runners[0].Requests)

			w.gitlab.Inject(standin.Fault{Route: standin.RequestJob, Delay: time.Second, Times: 60})
			for range 40 {
				w.queue(100)
			}
			w.sleep(5500 * time.Millisecond)
			assert.Equal(w, 4, m.Status().Runners[0].Requests)
			w.sleep(7 * time.Second)
			assert.Len(w, m.Status().Jobs, 40)
		})
	}
}

func TestLongPollBringsAJobAtOnce(t *testing.T) {
	inWorld(t, standin.Options{LongPoll: 50 * time.Second}, func(w *world) {
		w.start(w.entry(token))
		w.sleep(170 * time.Second)
		assert.Equal(w, 1+4, w.gitlab.Calls(standin.RequestJob))
		assert.Empty(w, w.complaints())
		assert.Equal(w, time.Now(), w.queue(0).Wait(w).Time(standin.Taken))
	})
}

func TestLongPollDoesNotKeepTheLastSlotFromAnotherRunner(t *testing.T) {
	inWorld(t, standin.Options{LongPoll: 50 * time.Second}, func(w *world) {
		m := w.start(w.entry(token), w.entry(w.gitlab.AddRunner().Token))
		asked := w.gitlab.Calls(standin.RequestJob)
		w.sleep(30 * time.Second)
		assert.Equal(w, 2*10, w.gitlab.Calls(standin.RequestJob)-asked)
		assert.Zero(w, m.Status().Runners[0].Requests+m.Status().Runners[1].Requests)
	})
}

func TestNoAnswerCausesABusyLoop(t *testing.T) {
	for _, status := range []int{http.StatusNoContent, http.StatusConflict, http.StatusOK, http.StatusCreated, http.StatusNotFound, http.StatusBadGateway} {
		inWorld(t, standin.Options{}, func(w *world) {
			w.gitlab.Inject(standin.Fault{Route: standin.RequestJob, Status: status, Times: 1 << 30})
			w.start(w.entry(token))
			w.sleep(time.Minute)
			assert.LessOrEqual(w, w.gitlab.Calls(standin.RequestJob), 30, status)
			assert.LessOrEqual(w, len(w.complaints()), 1, status)
		})
	}
}

func TestFaultsGiveOneLineAndPass(t *testing.T) {
	for problem, set := range map[string]func(w *world, on bool){
		"502 Bad Gateway": func(w *world, on bool) { w.gitlab.Outage(on) },
		"no kubeconfig":   func(w *world, on bool) { w.cluster.edit(func() { w.cluster.broken = errorIf(on, "no kubeconfig") }) },
		"quota is full":   func(w *world, on bool) { w.cluster.edit(func() { w.cluster.unready = errorIf(on, "quota is full") }) },
	} {
		t.Run(problem, func(t *testing.T) {
			inWorld(t, standin.Options{}, func(w *world) {
				set(w, true)
				j := w.queue(0)
				m := w.start(w.entry(token))
				w.sleep(time.Hour)
				assert.Equal(w, "pending", j.Status())
				assert.ErrorContains(w, m.Status().Runners[0].Problem, problem)
				w.complainedOnce(problem)

				set(w, false)
				w.sleep(10 * time.Second)
				assert.Equal(w, "success", j.Status())
				assert.NoError(w, m.Status().Runners[0].Problem)
			})
		})
	}
}

func TestFullRunnerStillTellsOfItsCluster(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.queue(100)
		m := w.start(w.entry(token))
		require.NoError(w, m.Status().Runners[0].Problem)
		w.cluster.edit(func() { w.cluster.unready = errors.New("no cluster") })
		assert.EqualError(w, m.Status().Runners[0].Problem, "no cluster")
	})
}

func errorIf(on bool, message string) error {
	if on {
		return errors.New(message)
	}
	return nil
}

func TestOnlyARejectedTokenRestsTheRunner(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		lines := w.entry(token, "unhealthy_requests_limit = 2", "unhealthy_interval = '10m'")
		m := w.start(lines)
		w.gitlab.Outage(true)
		w.sleep(5 * time.Minute)
		w.gitlab.Outage(false)
		w.sleep(10 * time.Second)
		require.NoError(w, m.Status().Runners[0].Problem)

		w.gitlab.SetToken(1, "glrt-other")
		asked := w.gitlab.Calls(standin.RequestJob)
		w.sleep(9 * time.Minute)
		assert.Equal(w, 2, w.gitlab.Calls(standin.RequestJob)-asked)
		w.sleep(2 * time.Minute)
		assert.Equal(w, 4, w.gitlab.Calls(standin.RequestJob)-asked)
		assert.Equal(w, 1, strings.Count(strings.Join(w.complaints(), "\n"), "GitLab rejects the token"))

		w.gitlab.SetToken(1, token)
		j := w.queue(0)
		m.Apply(w.config(lines))
		w.sleep(0)
		assert.Equal(w, "success", j.Status(), "a reload ends the rest")
	})
}

func TestUnusableEntriesDoNotStopTheOthers(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(0)
		w.start(strings.Replace(w.entry("glrt-docker"), "'kubernetes'", "'docker'", 1), w.entry(""), w.entry(token))
		w.sleep(time.Hour)
		assert.Equal(w, "success", j.Status())
		require.Len(w, w.complaints(), 2)
		assert.Contains(w, strings.Join(w.complaints(), "\n"), `executor "docker" is not supported`)
		assert.Contains(w, strings.Join(w.complaints(), "\n"), "no token")
		assert.Equal(w, 1, w.gitlab.Calls(standin.Verify))
	})
}
