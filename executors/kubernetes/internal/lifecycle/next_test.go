package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

func unclaimed(p *corev1.Pod) { p.Labels = map[string]string{pod.WarmLabel: "true"} }

func TestTheUsualWay(t *testing.T) {
	run(t, map[string]func(*testing.T){
		"a job passes, and its record goes last": func(t *testing.T) {
			s := running(t).pass(time.Minute).expect("")
			s.reports(wire.Report{Result: &wire.Result{}}).expect("Send:seal")
			s.reports(wire.Report{Result: &wire.Result{Sealed: true}}).expect("").on(LogCopied{}).expect("Finish").endsAs("", "")
			assert.False(t, s.finish.CloseLog)
			s.on(PodGone{}, StreamDown{noStream}, Release{}).expect("DeletePod").on(CallDone{}).expect("DeleteRecord").on(CallDone{}).expect("Leave:clean")
			assert.Zero(t, s.looks, "a watched pod costs no reads")
		},
		"a warm pod is sent its plan once": func(t *testing.T) {
			warm(t).reports(wire.Report{NeedsPlan: true}).expect("SendPlan").reports(wire.Report{NeedsPlan: true}).expect("")
		},
		"with no warm pod, the job starts cold": func(t *testing.T) {
			stored(t).on(Planned{MayBeWarm: true}, CallDone{}, Saved{}).expect("ClaimWarmPod Save CreatePod")
		},
		"a pod that cannot be watched is read, quickly at first": func(t *testing.T) {
			s := waitingWith(t, Traits{})
			assert.True(t, s.state.Starting())
			assert.Equal(t, 4, s.pass(time.Second).looks)
			s.pass(4 * time.Second).looks = 0
			assert.Equal(t, 3, s.pass(9*time.Second).looks)
		},
		"a watch that stalls does not hold the job up": func(t *testing.T) {
			waiting(t).becomes(accepted, podtest.Running).pass(pendingPoll).expect("Dial Save:bound")
		},
		"a stream may open before the API shows the pod, and the order to start still waits": func(t *testing.T) {
			s := waiting(t).on(HelperStarted{}, HelperStarted{}).expect("Dial").on(streamUp).pass(time.Second).expect("")
			s.sees(accepted, podtest.Running).expect("Save:bound").on(Saved{}).expect("Send:hello")
			s.on(HelperStarted{}).expect("")
		},
		"a simple pod is told to start once it is bound, and is greeted when the API shows it": func(t *testing.T) {
			s := startingEarly(t).on(streamUp).expect("").on(Saved{}).expect("StartEarly").pass(time.Second).expect("")
			s.sees(accepted, podtest.Running).expect("Send:hello")
		},
		"such a pod is not replaced": func(t *testing.T) {
			startingEarly(t).on(Saved{}, streamUp, PodGone{}).endsAs(job.SystemFailure, "deleted")
		},
		"nor is it told to start after a cancel, or by a runner that has lost the job": func(t *testing.T) {
			startingEarly(t).sees(accepted).on(Cancel{}, Saved{}, streamUp).expect("")
			startingEarly(t).on(streamUp, TakenOver{}).expect("Leave:takenover")
		},
		"an early stream that fails is not tried again until the pod runs": func(t *testing.T) {
			waiting(t).on(HelperStarted{}, StreamDown{refused}).pass(time.Minute).expect("Dial").attach()
		},
		"a pod with an early stream has run nothing": func(t *testing.T) {
			waiting(t).on(HelperStarted{}, streamUp, PodGone{}).expect("Dial Replace")
		},
		"only a pod whose scripts are known to have ended is idle": func(t *testing.T) {
			s := running(t)
			assert.False(t, s.state.Idle())
			assert.True(t, s.reports(wire.Report{Result: &wire.Result{Sealed: true}}).on(LogCopied{}).state.Idle())
			assert.False(t, running(t).on(Crashed{exitOne}).endsAs(job.ScriptFailure, "").state.Idle())
		},
		"an old event does not undo a newer one": func(t *testing.T) {
			s := waiting(t)
			old := s.becomes(accepted, podtest.Waiting("build", "ErrImagePull", "not found")).pod
			s.sees(accepted).on(PodSeen{Pod: podstatus.Of(old)}).expect("")
		},
		"a broken stream is opened again, for as long as it takes": func(t *testing.T) {
			running(t).keepFailing(30*time.Minute, StreamDown{noStream}).expect("Dial Interject Save:bound Dial").keepFailing(time.Minute, StreamDown{noRight}).expect("Dial")
		},
		"the end of the build container is passed on": func(t *testing.T) {
			running(t).sees(podtest.Ended("build", "Error", 1, "")).expect("Send:buildended").sees().expect("")
		},
		"a pod that is deleted by force after its scripts may still deliver its result": func(t *testing.T) {
			s := running(t).reports(wire.Report{Stage: plan.UploadStage}).on(PodGone{}).expect("")
			s.reports(wire.Report{Stage: plan.CleanUpStage, Result: &wire.Result{Disrupted: true}}).expect("Send:seal")
			s.reports(wire.Report{Stage: plan.CleanUpStage, Result: &wire.Result{Sealed: true}}).on(LogCopied{}).endsAs("", "")
		},
		"but not once its stream has ended": func(t *testing.T) {
			running(t).reports(wire.Report{Stage: plan.UploadStage}).on(PodGone{}, StreamDown{noStream}).endsAs(job.SystemFailure, "deleted")
		},
		"a drain is announced once": func(t *testing.T) {
			s := running(t).sees(podtest.Deleting(start.Add(time.Minute))).sees().pass(time.Minute).expect("")
			assert.Equal(t, []string{"The job has until 2026-01-01T00:01:00Z to finish: the job's pod was deleted"}, s.said)
		},
	})
}

func TestAScriptNeverRunsTwice(t *testing.T) {
	bound, selfStart := record(jobstore.Progress{Bound: true}), record(jobstore.Progress{Bound: true, SelfStart: true})
	run(t, map[string]func(*testing.T){
		"a sidecar's failed restart proves nothing": func(t *testing.T) {
			running(t).sees(podtest.SidecarInterrupted).expect("")
		},
		"nor does it to a successor": func(t *testing.T) {
			adopted(t, bound, accepted, podtest.Running, podtest.SidecarInterrupted).expect("Dial")
		},
		"nor before the API shows the pod running": func(t *testing.T) {
			selfStarting(t).sees(accepted, podtest.SidecarInterrupted).expect("")
		},
		"a new pod waits for the record, which shows a second holder": func(t *testing.T) {
			s := waiting(t).on(PodGone{}).expect("Replace").pass(time.Second).expect("Save")
			s.on(TakenOver{}).expect("Leave:takenover").on(Tick{}).expect("")
		},
		"the order to start waits for the record too": func(t *testing.T) {
			waiting(t).sees(accepted, podtest.Running).on(streamUp, TakenOver{}).expect("Dial Save:bound Leave:takenover")
		},
		"a create with no answer is not repeated": func(t *testing.T) {
			s := placing(t, Traits{}).on(CallFailed{Problem: noAnswer}).pass(time.Second).expect("CreatePod:find")
			s.on(PodMissing{}, Saved{}, CallDone{}).expect("Replace Save DeleteOldPods CreatePod")
			assert.Zero(t, s.state.Replacements)
		},
		"a successor only looks for the pod that was named": func(t *testing.T) {
			adopted(t, record(jobstore.Progress{})).expect("CreatePod:find")
		},
		"a record that took several tries may be one that was finished": func(t *testing.T) {
			s := newStory(t, Begin(ticket, start)).on(CallFailed{Problem: noAnswer}).pass(time.Second).on(Saved{}).expect("Save Save AskGitLab")
			s.on(CallDone{}).expect("Plan")
		},
		"with the record gone, nothing starts": func(t *testing.T) {
			waiting(t).sees(accepted, podtest.Running).on(streamUp, RecordGone{}).expect("Dial Save:bound Finish").endsAs(job.SystemFailure, "Secret was deleted")
		},
		"and no pod is replaced": func(t *testing.T) {
			s := selfStarting(t).on(Lapsed{}).expect("Save:bound:selfstart").on(RecordGone{}).expect("")
			s.sees(podtest.Deleting(start)).endsAs(job.SystemFailure, "Secret was deleted")
		},
		"a pod that vanishes while it saves a cache has passed": func(t *testing.T) {
			s := running(t).reports(wire.Report{Passed: true}).on(PodGone{}, StreamDown{noStream})
			assert.Equal(t, &wire.Result{}, s.state.Verdict)
		},
		"a pod that vanishes may have started by itself": func(t *testing.T) {
			selfStarting(t).on(PodGone{}).expect("Save:bound:selfstart:verdict").endsAs(job.SystemFailure, "pod was deleted")
		},
		"a kubelet may refuse a pod that it has run": func(t *testing.T) {
			selfStarting(t).sees(accepted).sees(podtest.Rejected(start)).endsAs(job.SystemFailure, "OutOfcpu")
		},
		"even if we missed its start": func(t *testing.T) {
			selfStarting(t).pass(10*time.Second).sees(podtest.Rejected(start)).endsAs(job.SystemFailure, "OutOfcpu")
		},
		"or another runner saw it": func(t *testing.T) {
			adopted(t, selfStart, podtest.Rejected(start)).endsAs(job.SystemFailure, "OutOfcpu")
		},
		"a warm pod that format 1 never claimed is not greeted": func(t *testing.T) {
			s := &story{T: t, state: Resume(bound, true, start), limits: LimitsOf(&config.Runner{}), now: start, pod: podtest.New(), apiDown: true}
			s.sees(accepted, podtest.Running, unclaimed).on(streamUp).expect("Dial")
		},
		"after a gap in the heartbeat, the first hello waits for the record": func(t *testing.T) {
			s := selfStarting(t).sees(accepted, podtest.Running).on(StreamUp{}).expect("Dial Save:bound:selfstart")
			s.on(Saved{}).expect("Send:hello")
		},
		"a later holder is known to the helper": func(t *testing.T) {
			running(t).reports(wire.Report{Refused: true}).expect("Leave:takenover")
		},
	})
}

func TestAPodThatRanNothingIsReplaced(t *testing.T) {
	deleting := podtest.Deleting(start.Add(time.Second))
	for name, lose := range map[string]func(*testing.T) *story{
		"deleted before the order to start": func(t *testing.T) *story { return waiting(t).sees(accepted, deleting) },
		"refused by the kubelet":            func(t *testing.T) *story { return selfStarting(t).sees(podtest.Rejected(start)) },
		"deleted before it had a node":      func(t *testing.T) *story { return selfStarting(t).sees(deleting) },
		"stopped before its containers": func(t *testing.T) *story {
			return selfStarting(t).sees(accepted, deleting).expect("").sees(podtest.StoppedFirst)
		},
		"its helper's start was broken off": func(t *testing.T) *story {
			return selfStarting(t).sees(accepted, podtest.Running, podtest.Interrupted("helper"))
		},
		"a service's start was broken off": func(t *testing.T) *story {
			return waiting(t).sees(accepted, podtest.Running, podtest.Interrupted("db"))
		},
		"warm, and lost before it had the plan": func(t *testing.T) *story { return warm(t).sees(podtest.Killed(nil)) },
		"bound early by format 1, and still pending": func(t *testing.T) *story {
			return adopted(t, record(jobstore.Progress{Bound: true}), accepted).expect("WriteDirectly").on(PodGone{})
		},
		"warm, and never claimed by format 1": func(t *testing.T) *story {
			return adopted(t, record(jobstore.Progress{Bound: true}), accepted, podtest.Running, unclaimed).dropFirst("WriteDirectly")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := lose(t).expect("Replace").pass(replacementPause).on(Saved{}, CallDone{}).expect("Save DeleteOldPods CreatePod")
			assert.Equal(t, No, s.state.Attempt.Ran)
		})
	}
	t.Run("but not for ever", func(t *testing.T) {
		s := waiting(t)
		for range maxReplacements {
			s.on(PodGone{}).pass(replacementPause).on(Saved{}, CallFailed{Problem: refused}, PodCreated{Pod: podstatus.Of(s.pod)})
		}
		s.forget().on(PodGone{}).expect("Save:verdict").endsAs(job.SystemFailure, "pod was deleted")
	})
	t.Run("nor once it has had the plan", func(t *testing.T) {
		warm(t).reports(wire.Report{NeedsPlan: true}).sees(podtest.Killed(nil)).endsAs(job.SystemFailure, "helper container ended")
	})
	t.Run("with each pull policy in turn", func(t *testing.T) {
		noImage := podtest.Waiting("build", "ErrImagePull", "not found")
		s := waitingWith(t, Traits{SparePulls: map[string]int{"build": 1}}).sees(accepted, noImage).expect("Replace:build Save")
		s.on(Saved{}, CallDone{}, PodCreated{Pod: podstatus.Of(s.pod)}).endsAs(job.ConfigurationError, "does not exist")
	})
}

func TestACancelEndsInBoundedTime(t *testing.T) {
	run(t, map[string]func(*testing.T){
		"through the helper, which may take its time": func(t *testing.T) {
			running(t).on(Cancel{}).expect("Send:cancel").pass(5 * time.Minute).expect("")
		},
		"while it is planned": func(t *testing.T) {
			stored(t).on(Cancel{}).expect("Interrupt").on(CallFailed{Problem: refused}).expect("Save:verdict").endsAs(job.Canceled, "")
		},
		"before the order to start": func(t *testing.T) {
			waiting(t).on(Cancel{}).expect("Save:verdict").endsAs(job.Canceled, "")
		},
		"before the pod has a node": func(t *testing.T) {
			selfStarting(t).on(Cancel{}, Saved{}).expect("Save:bound:selfstart:verdict DeletePod:short").endsAs(job.Canceled, "")
		},
		"a script that started unseen keeps its log and its after_script": func(t *testing.T) {
			s := selfStarting(t).becomes(accepted).on(Cancel{}).pass(3 * time.Second).expect("")
			s.becomes(podtest.Running).pass(lookPause).on(streamUp).expect("Dial Send:hello:cancel")
		},
		"with no stream, the pod is deleted before GitLab is told": func(t *testing.T) {
			s := running(t).on(StreamDown{noStream}, Cancel{}).keepFailing(cancelPatience+time.Second, StreamDown{noStream})
			s.on(Saved{}).expect("Dial Save:bound:verdict DeletePod:short").endsAs(job.Canceled, "no stream")
		},
		"a result that came just before the stream went stands": func(t *testing.T) {
			s := running(t).on(Cancel{}).reports(wire.Report{Result: &wire.Result{}})
			s.keepFailing(cancelPatience+time.Second, StreamDown{noStream}).endsAs("", "")
		},
		"an outage of the API server does not cost after_script": func(t *testing.T) {
			s := running(t)
			s.apiDown = true
			s.on(Cancel{}).keepFailing(time.Minute, StreamDown{noStream}).expect("Send:cancel Dial")
		},
		"nor does it hold up the result of a job that never began": func(t *testing.T) {
			waiting(t).on(Cancel{}).keepFailing(stopPatience+time.Second, CallFailed{Problem: noAnswer}).endsAs(job.Canceled, "")
		},
		"an abort gives the helper a moment": func(t *testing.T) {
			running(t).on(Abort{stopping}).expect("Send:abort").pass(abortPatience).endsAs(job.Interrupted, "stops")
		},
		"and waits for no stream": func(t *testing.T) { waiting(t).on(Abort{stopping}).endsAs(job.Interrupted, "stops") },
	})
}

func TestGitLabIsAlwaysTold(t *testing.T) {
	run(t, map[string]func(*testing.T){
		"by the successor of a runner that had only stored the job": func(t *testing.T) {
			adopted(t, jobstore.Job{Record: jobstore.Record{Ticket: ticket}, Payload: []byte("x"), Epoch: 1}).on(Planned{}, Saved{}).expect("Plan Save CreatePod")
		},
		"of a job that was too big to store": func(t *testing.T) {
			adopted(t, jobstore.Job{Record: jobstore.Record{Ticket: ticket}, Epoch: 1}).endsAs(job.SystemFailure, "too big")
		},
		"of one whose plan has to be made again": func(t *testing.T) {
			j := record(jobstore.Progress{})
			j.Plan, j.Payload = nil, []byte("x")
			adopted(t, j).on(Planned{}).expect("Plan CreatePod:find")
			j.Bound = true
			s := adopted(t, j, accepted, podtest.Running).on(streamUp).reports(wire.Report{NeedsPlan: true}).on(Tick{}, Planned{})
			s.expect("Dial Send:hello Plan SendPlan")
		},
		"of a pod that went while no runner lived": func(t *testing.T) {
			adopted(t, record(jobstore.Progress{Bound: true, SelfStart: true})).on(PodGone{}).endsAs(job.SystemFailure, "pod was deleted")
		},
		"of the result that a dead helper left": func(t *testing.T) {
			s := adopted(t, record(jobstore.Progress{Bound: true}), accepted, podtest.Killed(&wire.Result{})).endsAs("", "")
			assert.True(t, s.hasSaid("the end of the log may be missing").finish.CloseLog)
		},
		"of the verdict that an earlier runner stored": func(t *testing.T) {
			adopted(t, record(jobstore.Progress{Bound: true, Verdict: &wire.Result{Failure: stopping}})).expect("DeletePod:short").endsAs(job.Interrupted, "stops")
		},
		"of a panic": func(t *testing.T) {
			running(t).on(Crashed{job.Failf(job.SystemFailure, "a bug")}, Crashed{exitOne}).endsAs(job.SystemFailure, "a bug")
		},
		"of a timeout, by the helper if it can": func(t *testing.T) {
			running(t).pass(time.Hour).expect("Send:abort").pass(resultPatience).endsAs(job.Timeout, "1h0m0s")
		},
		"of a lost node, whose pod no kubelet will confirm": func(t *testing.T) {
			s := running(t).on(StreamDown{noStream}).sees(podtest.NodeLost).expect("Interject Save:bound").on(Saved{})
			s.keepFailing(time.Hour, StreamDown{noStream}).on(Saved{}).expect("Dial Save:bound:verdict DeletePod:force")
			s.endsAs(job.SystemFailure, "node n1 was lost: it did not answer within node_timeout (5m0s)")
			assert.Equal(t, 5*time.Minute, s.now.Sub(start).Round(time.Second))
			assert.Equal(t, job.CauseNodeLost, s.finish.Failure.Cause)
		},
		"not of one that the runner can still reach, or can again": func(t *testing.T) {
			s := running(t).sees(podtest.NodeLost).pass(10*time.Minute).expect("").on(StreamDown{noStream}, Saved{}).pass(4 * time.Minute)
			s.forget().on(streamUp).reports(wire.Report{}).pass(10 * time.Minute).expect("Send:hello").hasSaid("can reach the job's pod again")
		},
		"of a silent pod past its grace period": func(t *testing.T) {
			running(t).sees(podtest.Deleting(start)).keepFailing(time.Minute, StreamDown{noStream}).endsAs(job.SystemFailure, "pod was deleted")
		},
		"before the token expires, whatever the cluster does": func(t *testing.T) {
			s := running(t)
			s.apiDown = true
			s.keepFailing(2*time.Hour, StreamDown{noStream}).endsAs(job.SystemFailure, "token expired")
			assert.Less(t, s.now.Sub(ticket.Deadline()), job.TokenGrace)
		},
		"but not by a runner that has lost the job": func(t *testing.T) {
			s := running(t).on(PodGone{}).keepFailing(time.Minute, CallFailed{Problem: noAnswer}).pass(2 * time.Second)
			s.on(TakenOver{}).expect("Save:bound:verdict Leave:takenover")
		},
		"at once, if the heartbeat shows that it has not": func(t *testing.T) {
			running(t).on(PodGone{}, CallFailed{Problem: noAnswer, Intact: true}).expect("Save:bound:verdict Finish")
		},
	})
}

func TestWaits(t *testing.T) {
	registryDown := podtest.Waiting("build", "ErrImagePull", "503 Service Unavailable")
	run(t, map[string]func(*testing.T){
		"for quota, until poll_timeout": func(t *testing.T) {
			s := placing(t, Traits{}).on(CallFailed{Problem: quota}).expect("MakeRoom")
			assert.True(t, s.state.WaitsForQuota())
			s.keepFailing(time.Hour, CallFailed{Problem: quota}).endsAs(job.SystemFailure, "poll_timeout (3m0s); it was waiting for room")
			assert.Equal(t, []string{"Waiting for room"}, s.said)
			assert.False(t, s.state.WaitsForQuota())
		},
		"for the probe of build": func(t *testing.T) {
			s := waiting(t).sees(accepted, podtest.Running, podtest.Probed(false)).pass(time.Minute).expect("").hasSaid("readiness probe")
			s.sees(podtest.Probed(true)).expect("Dial Save:bound")
		},
		"for that probe, until poll_timeout": func(t *testing.T) {
			waiting(t).sees(accepted, podtest.Running, podtest.Probed(false)).pass(4*time.Minute).endsAs(job.SystemFailure, "waiting for the readiness probe")
		},
		"not for a probe that fails once the job may run": func(t *testing.T) {
			adopted(t, record(jobstore.Progress{Bound: true}), accepted, podtest.Running, podtest.Probed(false)).expect("Dial")
		},
		"for a larger quota, which holds up no other job": func(t *testing.T) {
			s := placing(t, Traits{}).on(CallFailed{Problem: &podstatus.Problem{Wait: podstatus.Wait{Cause: podstatus.Quota}}}).expect("")
			assert.False(t, s.state.WaitsForQuota())
		},
		"for a node, until prepare_timeout": func(t *testing.T) {
			s := waiting(t)
			s.limits.PrepareTimeout = time.Minute
			s.sees(podtest.Condition(corev1.PodScheduled, corev1.ConditionFalse, "", "Insufficient cpu")).expect("MakeRoom").hasSaid("Insufficient cpu")
			s.pass(time.Minute).endsAs(job.Timeout, "prepare_timeout (1m0s); it was waiting for a node")
		},
		"until the job's timeout": func(t *testing.T) {
			s := waiting(t)
			s.limits.PollTimeout = 2 * time.Hour
			s.pass(time.Hour).endsAs(job.Timeout, "timeout of 1h0m0s; it was waiting for the scheduler")
		},
		"not on an old reading": func(t *testing.T) {
			s := waiting(t)
			s.apiDown = true
			s.pass(10*time.Minute).expect("").becomes(accepted, podtest.Running).apiDown = false
			s.pass(time.Second).expect("Dial Save:bound")
		},
		"for the kubelet's next pull after a 5xx": func(t *testing.T) {
			waiting(t).sees(accepted, registryDown).pass(30 * time.Second).expect("").attach()
		},
		"but not for a registry that stays down": func(t *testing.T) {
			waiting(t).sees(accepted, registryDown).pass(time.Minute).endsAs(job.DependencyFailure, "503")
		},
		"nor for an image with no shell": func(t *testing.T) {
			noShell := podtest.Ended("helper", "StartError", 128, `exec: "sh": executable file not found`)
			waiting(t).sees(accepted, podtest.Running, noShell).endsAs(job.ConfigurationError, "has no shell")
		},
		"for a first stream, and says so": func(t *testing.T) {
			s := selfStarting(t).sees(accepted, podtest.Running).keepFailing(5*time.Second, StreamDown{noStream}).hasSaid("a stream to the pod: no agent")
			s.keepFailing(time.Hour, StreamDown{noStream}).endsAs(job.SystemFailure, "poll_timeout (3m0s); it was waiting for a stream")
		},
		"a moment for a right": func(t *testing.T) {
			s := placing(t, Traits{}).keepFailing(9*time.Second, CallFailed{Problem: noRight}).expect("CreatePod")
			s.keepFailing(time.Minute, CallFailed{Problem: noRight}).endsAs(job.SystemFailure, "no right")
			selfStarting(t).sees(accepted, podtest.Running).keepFailing(time.Minute, StreamDown{noRight}).endsAs(job.SystemFailure, "no right")
		},
		"for an API server that fails each create, at a falling pace and in one line": func(t *testing.T) {
			failing := CallFailed{Problem: &podstatus.Problem{Failure: noRight.Failure, Wait: noAnswer.Wait, Unclear: true, MaxTries: 8}}
			s := placing(t, Traits{})
			for range 7 {
				s.on(failing).pass(s.state.Calls.Tries.Retry.At.Sub(s.now)).on(PodMissing{}, Saved{}, CallDone{})
			}
			assert.Greater(t, s.now.Sub(start), 7*time.Second)
			assert.Len(t, s.on(failing).endsAs(job.SystemFailure, "no right").said, 1)
		},
		"as often as the config says": func(t *testing.T) {
			limited := CallFailed{Problem: &podstatus.Problem{Failure: refused.Failure, Wait: noAnswer.Wait, MaxTries: 2, Pause: 5 * time.Second}}
			placing(t, Traits{}).on(limited).pass(4*time.Second).expect("").pass(time.Second).on(limited).endsAs(job.ConfigurationError, "refused")
		},
	})
}

func TestExplaining(t *testing.T) {
	withPort := Traits{Watched: true, Services: []Service{{"db", true}}}
	dbEnds, failed := podtest.Ended("db", "Error", 3, ""), wire.Report{Result: &wire.Result{Failure: exitOne}}
	run(t, map[string]func(*testing.T){
		"the cluster gets time to name a kill for memory": func(t *testing.T) {
			died := wire.Report{Result: &wire.Result{Failure: &job.Failure{Reason: job.SystemFailure, Symptom: job.BuildEnded}}}
			s := waitingWith(t, Traits{}).attach().reports(died).pass(3 * time.Second).expect("")
			s.becomes(podtest.Ended("build", "OOMKilled", 137, "")).pass(explainingPoll).expect("Send:buildended:seal")
			assert.Contains(t, s.state.Attempt.Explained.Failure.Message, "out of memory")
		},
		"a service's last lines come before the verdict": func(t *testing.T) {
			s := waitingWith(t, withPort).attach().reports(failed).pass(time.Second).sees(dbEnds).pass(3 * time.Second).expect("ReportService")
			s.on(CallFailed{Problem: noAnswer}).expect("Send:seal")
		},
		"so do those of a service whose port never opened": func(t *testing.T) {
			closed := wire.Report{Result: &wire.Result{Failure: &job.Failure{Reason: job.Timeout, Symptom: job.PortClosed}}}
			waitingWith(t, withPort).attach().reports(closed).reports(closed).expect("ReportService").on(CallDone{}).expect("Send:seal")
		},
		"and so does other containers' output": func(t *testing.T) {
			waitingWith(t, Traits{CopiesOutput: true}).attach().reports(failed).expect("").pass(outputLag).expect("Send:seal")
		},
		"a service that ends fails only a job that waits for its port": func(t *testing.T) {
			s := waitingWith(t, withPort).attach().sees(dbEnds).on(CallDone{}).expect("ReportService")
			s.reports(wire.Report{Stage: plan.ServicesStage}).expect("Send:abort")
		},
	})
}

func TestHandOverAndRelease(t *testing.T) {
	tooBig := func(t *testing.T) *story {
		return newStory(t, Begin(ticket, start)).on(Saved{}, Planned{}, Saved{}).forget()
	}
	done := func(t *testing.T) *story { return running(t).on(PodGone{}, Saved{}).forget() }
	run(t, map[string]func(*testing.T){
		"a job is stored before it is left": func(t *testing.T) {
			newStory(t, Begin(ticket, start)).on(HandOver{}).expect("Save").on(Saved{Recoverable: true}).expect("Leave")
		},
		"one too big for its record stays until its helper has the plan": func(t *testing.T) {
			s := tooBig(t).on(HandOver{}).becomes(accepted, podtest.Running)
			s.on(PodCreated{Pod: podstatus.Of(s.pod)}, Saved{}, streamUp).reports(wire.Report{NeedsPlan: true}).forget()
			s.reports(wire.Report{}).expect("Leave")
		},
		"or else is failed, and not lost": func(t *testing.T) {
			s := tooBig(t)
			s.on(PodCreated{Pod: podstatus.Of(s.pod)}, HandOver{}).pass(handOverPatience).endsAs(job.Interrupted, "told to stop")
		},
		"after a lapse, a running job checks its record and goes on": func(t *testing.T) {
			s := running(t).on(Lapsed{}).keepFailing(10*time.Minute, CallFailed{Problem: noAnswer}).expect("Save:bound")
			assert.Empty(t, s.said)
		},
		"a release waits for the create in flight": func(t *testing.T) {
			s := placing(t, Traits{})
			s.on(Release{}).expect("").on(PodCreated{Pod: podstatus.Of(s.pod)}).expect("DeletePod")
		},
		"it outlasts an outage": func(t *testing.T) {
			s := done(t).on(Release{}).keepFailing(time.Minute, CallFailed{Problem: noAnswer}).pass(2 * time.Second).expect("DeletePod")
			s.on(CallDone{}, CallDone{}).expect("DeleteRecord Leave:clean")
		},
		"and else leaves the rest to a sweep": func(t *testing.T) {
			done(t).on(Release{}).keepFailing(time.Hour, CallFailed{Problem: noAnswer}).expect("DeletePod DeleteRecord Leave")
		},
	})
}

func TestTraitsOf(t *testing.T) {
	j := record(jobstore.Progress{})
	j.ServiceLogs, j.Objects.Pod.Spec.Containers[2].Env = true, []corev1.EnvVar{{Name: plan.PortVariable}}
	j.Ticket.Hold = time.Minute
	j.Objects.SparePullPolicies = map[string][]corev1.PullPolicy{"db": {corev1.PullAlways, corev1.PullNever}}
	assert.Equal(t, Traits{Services: []Service{{"db", true}}, SparePulls: map[string]int{"db": 2}, CopiesOutput: true, Hold: time.Minute}, TraitsOf(j, false))
}
