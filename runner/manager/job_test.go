package manager

import (
	"encoding/json"
	"runtime"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

const token = standin.RunnerToken

func withVariable(key, value string) func(*job.Payload) {
	return func(p *job.Payload) { p.Variables = append(p.Variables, job.Variable{Key: key, Value: value}) }
}

func TestJobIsCarriedReportedAndReleased(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(3)
		m := w.start(w.entry(token))

		assert.Equal(w, []metrics.JobStatus{{
			Entry: m.runners[0].entry, URL: j.Payload().Variables.Get("CI_JOB_URL"), Taken: j.Time(standin.Taken),
			State: "running", Stage: "step_script", ExecutorStage: "run",
		}}, m.Status().Jobs)
		runtime.GC()
		assert.Nil(w, w.cluster.pods[j.ID].payload.Value(), "the payload is kept while the job runs")

		w.passedWhole(j, 3)
		assert.Contains(w, j.Lines()[0], "Running with Podrunner")
		assert.Equal(w, "  on test standin01, system ID: s_0123456789ab", j.Lines()[1])
		assert.Equal(w, 3*time.Second, j.Time(standin.Ended).Sub(j.Time(standin.Taken)))
		assert.Zero(w, w.cluster.podCount())
		assert.Empty(w, m.Status().Jobs)
		assert.Empty(w, w.complaints())
	})
}

func TestJobThatCannotRunSaysWhy(t *testing.T) {
	for name, test := range map[string]struct {
		spec          standin.JobSpec
		outcome, line string
	}{
		"planner": {standin.JobSpec{Edit: func(p *job.Payload) { p.Steps, p.Run = nil, "[{}]" }}, "runner_configuration_error", "run"},
		"executor": {
			standin.JobSpec{Script: []string{"hunter2hunter2"}, Variables: job.Variables{{Key: "KEY", Value: "hunter2hunter2", Masked: true}}},
			"runner_configuration_error", "no pod for [MASKED]",
		},
		"bug":     {standin.JobSpec{Script: []string{"panic"}}, "runner_system_failure", "a bug in the runner"},
		"payload": {standin.JobSpec{Fields: map[string]json.RawMessage{"steps": []byte(`"echo"`)}}, "runner_system_failure", "cannot read the job's description"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, standin.Options{}, func(w *world) {
				j, next := w.gitlab.Queue(test.spec), w.queue(0)
				w.start(w.entry(token))
				assert.Equal(w, test.outcome+" success", statuses(j, next))
				last := j.Lines()[len(j.Lines())-1]
				assert.Contains(w, last, "ERROR: Job failed")
				assert.Contains(w, last, test.line)
				for _, entry := range w.logged.AllEntries() {
					line, _ := entry.String()
					assert.NotContains(w, line, "hunter2")
				}
			})
		})
	}
}

func TestWhatAJobAsksOfTheManager(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(1, withVariable("FF_SCRIPT_SECTIONS", "maybe"), withVariable("CI_DEBUG_TRACE", "true"),
			withVariable("FF_LOG_IMAGES_CONFIGURED_FOR_JOB", "true"), func(p *job.Payload) { p.Services = []job.Image{{Name: "redis"}} })
		w.start(w.entry(token))
		assert.Regexp(w, "WARNING: .*FF_SCRIPT_SECTIONS", j.Wait(w).Log())
		assert.True(w, j.Debug())
		var images []string
		for _, entry := range w.logged.AllEntries() {
			if name, ok := entry.Data["image_name"].(string); ok {
				images = append(images, name)
			}
		}
		assert.Equal(w, []string{"alpine", "redis"}, images)
	})
}

func TestJobEndedByGitLab(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		canceled, dropped, next := w.queue(100), w.queue(100), w.queue(0)
		w.start("concurrent = 2", w.entry(token))
		canceled.Cancel()
		dropped.Drop()
		w.sleep(2 * time.Second)
		assert.Equal(w, "canceled canceled success", statuses(canceled, dropped, next))
		assert.Zero(w, w.cluster.podCount())
	})
}

func TestPodStaysUntilGitLabHasTheResult(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(5)
		w.start(w.entry(token))
		w.gitlab.Outage(true)
		w.sleep(time.Hour)
		assert.Equal(w, 1, w.cluster.podCount())
		w.gitlab.Outage(false)
		w.passedWhole(j, 5)
		assert.Zero(w, w.cluster.podCount())
		w.complainedOnce("502 Bad Gateway")
	})
}

func TestFinalUpdateRetryLimit(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(1)
		w.gitlab.Inject(standin.Fault{Route: standin.UpdateJob, Status: 500, Times: 2})
		w.start(w.entry(token, "job_status_final_update_retry_limit = 2"))
		w.sleep(time.Minute)
		assert.Equal(w, "running", j.Status())
		assert.Zero(w, w.cluster.podCount())
		assert.Contains(w, w.complaints()[1], "result is lost")
	})
}

func TestSlotIsFreeBeforeThePodIsGone(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.cluster.releaseTime = time.Minute
		first, second := w.queue(1), w.queue(1)
		m := w.start(w.entry(token))
		assert.Equal(w, second.Wait(w).Time(standin.Taken), first.Time(standin.Ended))

		m.Stop(Drain)
		require.NoError(w, m.Wait())
		assert.Zero(w, w.cluster.podCount(), "a stop waits for releases")
	})
}

func TestJobTakenOverIsDroppedInSilence(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j, next := w.queue(100), w.queue(0)
		w.start(w.entry(token))
		w.cluster.edit(func() { w.cluster.pods[j.ID].holder = &executor{} })
		w.sleep(time.Minute)
		assert.Equal(w, "running success", statuses(j, next))
		assert.Equal(w, 1, w.cluster.podCount())
		assert.Empty(w, w.complaints())
	})
}

func TestSuccessorPlansAJobThatWasOnlyStored(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.cluster.storesOnly = true
		j, first := w.queue(2), w.start(w.entry(token))
		first.Stop(HandOver)
		require.NoError(w, first.Wait())
		require.Equal(w, "running", j.Outcome())

		w.cluster.storesOnly = false
		w.start(w.entry(token))
		w.passedWhole(j, 2)
	})
}

func TestJobAdoptedOnlyToBeRemovedIsNotCounted(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j, first := w.queue(100), w.start(w.entry(token))
		first.Stop(HandOver)
		require.NoError(w, first.Wait())
		j.Drop()

		second := w.start(w.entry(token))
		w.sleep(time.Second)
		assert.Zero(w, w.cluster.podCount())
		assert.NotContains(w, w.metricsPage(second), "job_canceled")
	})
}

func TestTheLineOfAFinishedJobSaysWhyWithoutItsText(t *testing.T) {
	failure := &job.Failure{Reason: job.ScriptFailure, Cause: job.CauseOutOfMemory, ExitCode: 137, Message: "a secret"}
	assert.Equal(t, logrus.Fields{
		"project_path": "group/app", "pipeline": int64(7), "duration_s": 1.5, "failure_reason": job.ScriptFailure, "cause": job.CauseOutOfMemory, "exit_code": 137,
	}, resultFields(job.Ticket{Project: "group/app", Pipeline: 7}, failure, 1500*time.Millisecond))
}
