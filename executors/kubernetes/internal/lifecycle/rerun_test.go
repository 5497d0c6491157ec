package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

func TestReruns(t *testing.T) {
	consenting := func(t *testing.T) *story { return waitingWith(t, Traits{Watched: true, MaxReruns: 1}).attach() }
	evicted := func(p *corev1.Pod) {
		podtest.Deleting(start.Add(30 * time.Second))(p)
		podtest.Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "EvictionByEvictionAPI", "")(p)
		p.DeletionGracePeriodSeconds = new(int64(30))
	}
	stopped := &wire.Result{Failure: job.Failf(job.SystemFailure, "stopped"), Disrupted: true}
	sealed := func(t *testing.T) *story {
		s := consenting(t).sees(evicted).expect("Send:notice").sees().reports(wire.Report{Uploading: stopped}).expect("Send:noupload")
		s.reports(wire.Report{Result: stopped}).expect("Send:seal:rerun")
		result := *s.state.Attempt.Explained
		result.Sealed = true
		return s.reports(wire.Report{Result: &result}).on(LogCopied{}, CallDone{}).expect("DeletePod:short")
	}
	inherited := func(t *testing.T, progress jobstore.Progress) *story {
		j := record(progress)
		j.Ticket.MaxReruns = 1
		return adopted(t, j, accepted, podtest.Running).forget().on(PodGone{})
	}
	run(t, map[string]func(*testing.T){
		"after an eviction, once the pod has ended, and only as often as allowed": func(t *testing.T) {
			s := sealed(t).pass(10*time.Second).expect("").sees(podtest.Killed(nil)).on(Saved{}, CallDone{}).expect("Replace:rerun Save DeleteOldPods CreatePod")
			s.pod = podtest.New()
			s.on(PodCreated{Pod: podstatus.Of(s.pod)}).attach().reports(wire.Report{Uploading: stopped}).expect("Send:upload")
			s.on(PodGone{}).endsAs(job.SystemFailure, "deleted")
		},
		"not while its script may be running": func(t *testing.T) {
			s := consenting(t).sees(evicted).on(StreamDown{noStream}).keepFailing(50*time.Second, StreamDown{noStream}).expect("Send:notice Dial")
			s.sees(podtest.Ended("helper", "Error", 137, "")).forget().sees(podtest.Killed(nil)).expect("Replace:rerun Save")
		},
		"after a forced delete, once the script is stopped": func(t *testing.T) {
			s := consenting(t).on(PodGone{}).pass(time.Minute).expect("Send:abort").on(StreamDown{noStream}).expect("Replace:rerun")
			s.pass(forcedStop).expect("Save")
		},
		"when Kubernetes gives its node up": func(t *testing.T) {
			s := consenting(t).on(StreamDown{noStream}).pass(2 * time.Minute).on(Saved{}).forget()
			s.sees(podtest.Deleting(start.Add(time.Hour)), podtest.Condition(corev1.DisruptionTarget, corev1.ConditionTrue, "DeletionByTaintManager", ""))
			s.expect("Replace:rerun Save")
		},
		"when the runner does": func(t *testing.T) {
			s := consenting(t).on(StreamDown{noStream}).sees(podtest.NodeLost).on(Saved{}).pass(4 * time.Minute).forget()
			s.pass(time.Minute).on(Saved{}).expect("Replace:rerun Save DeleteOldPods:force")
		},
		"with time to start, however late in the job": func(t *testing.T) {
			s := consenting(t)
			s.limits.PrepareTimeout = time.Minute
			s.pass(30*time.Minute).sees(evicted, podtest.Killed(nil)).on(Saved{}, CallDone{}).pod = podtest.New()
			assert.Equal(t, Waiting, s.on(PodCreated{Pod: podstatus.Of(s.pod)}).pass(2*time.Minute).state.Phase)
		},
		"under a successor": func(t *testing.T) {
			inherited(t, jobstore.Progress{Bound: true}).pass(forcedStop).expect("Replace:rerun Save")
		},
		"who knows of earlier reruns and uploads": func(t *testing.T) {
			inherited(t, jobstore.Progress{Bound: true, Reruns: 1}).endsAs(job.SystemFailure, "deleted")
			inherited(t, jobstore.Progress{Bound: true, Uploads: true}).endsAs(job.SystemFailure, "deleted")
		},
		"not once it may upload, which is stored first": func(t *testing.T) {
			s := consenting(t).reports(wire.Report{Uploading: &wire.Result{}}).expect("Save:bound:uploads").on(Saved{}).expect("Send:upload")
			s.on(PodGone{}).endsAs(job.SystemFailure, "deleted")
		},
		"not if it passed within the notice": func(t *testing.T) {
			consenting(t).sees(evicted).forget().reports(wire.Report{Result: &wire.Result{Disrupted: true}}).on(PodGone{}).endsAs("", "")
		},
		"not for its own failure": func(t *testing.T) {
			consenting(t).on(Terminal{time.Hour}).reports(result(exitOne)).sees(evicted).expect("Send:seal")
			consenting(t).sees(podtest.Killed(nil), podtest.Ended("build", "OOMKilled", 137, "")).endsAs(job.SystemFailure, "memory")
		},
		"not after a cancel": func(t *testing.T) { sealed(t).on(Cancel{}, PodGone{}).endsAs(job.Canceled, "canceled") },
		"never without consent": func(t *testing.T) {
			running(t).sees(evicted).forget().reports(wire.Report{Result: stopped}).expect("Send:seal")
		},
	})
}

func TestARerunTellsWhatTheLostPodUsed(t *testing.T) {
	report := using(5, 0, 100)
	s := waitingWith(t, Traits{Watched: true, MaxReruns: 1}).attach().reports(report).on(PodGone{})
	_, actions, _ := Next(s.state, StreamDown{noStream}, s.limits, s.now)
	assert.Contains(t, actions, Replace{Why: "the job's pod was deleted", Rerun: true, Requests: s.state.Attempt.Pod.Requests(), Usage: report.Usage})
}

func TestTheLogSaysWhenTheScriptIsStopped(t *testing.T) {
	for notice, want := range map[time.Duration]string{2 * time.Minute: "00:01:20", time.Hour: "00:06:40", 0: "00:10:00"} {
		j := record(jobstore.Progress{})
		j.Notice = notice
		waitingWith(t, TraitsOf(j, true)).attach().sees(func(p *corev1.Pod) {
			podtest.Deleting(start.Add(10 * time.Minute))(p)
			p.DeletionGracePeriodSeconds = new(int64(600))
		}).hasSaid("The job has until 2026-01-01T" + want)
	}
}
