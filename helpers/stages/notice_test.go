//go:build linux

package stages

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestTheScriptStopsInTheLastThirdOfANotice(t *testing.T) {
	for length, want := range map[time.Duration]time.Duration{120: 80, 30: 20, 21: 11, 20: 10, 18: 12} {
		times := noticeTimes(length * time.Second)
		assert.Equal(t, want*time.Second, times[scriptStops])
		assert.IsIncreasing(t, append(times[:], length*time.Second))
	}
}

func TestTheShortestNoticeCountsFromTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notice, began := NewNotice(), time.Now()
		ctx, stop := notice.until(t.Context(), scriptStops)
		defer stop()
		for _, length := range []time.Duration{10 * time.Minute, time.Minute, time.Hour} {
			notice.Give(length)
			time.Sleep(time.Second)
		}
		<-ctx.Done()
		assert.Equal(t, 40*time.Second, time.Since(began))
	})
}

func TestANoticeLeavesTimeForAfterScriptAndArtifacts(t *testing.T) {
	for name, rerun := range map[string]bool{"the last run": false, "a job that will run again": true} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, "trap 'echo saved >state; echo trapped' TERM", "echo started", "while :; do sleep 0.05 || :; done")
			p.Plan.AfterScript = []string{`echo "status $CI_JOB_STATUS"`, "sleep 600"}
			p.Plan.Artifacts.Uploads = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"state"}, When: "always"}}
			p.Plan.MayRerun, p.MayUpload = true, func(_ context.Context, soFar *job.Failure) bool {
				assert.Equal(t, job.CauseEvicted, soFar.Cause)
				return !rerun
			}
			p.at("started", p.Notice.due[scriptStops].Set)
			p.at("trapped", p.Notice.due[scriptIsKilled].Set)
			p.at("status failed", p.Notice.due[afterScriptIsKilled].Set)

			assert.Equal(t, job.SystemFailure, p.play().Reason)
			assert.Empty(t, p.triggers)
			assert.Equal(t, rerun, p.job.Artifact("archive").Data == nil)
		})
	}
}
