package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

func claiming(t *testing.T, traits Traits) *story {
	traits.Watched = true
	return stored(t).on(Planned{Traits: traits, WantsWorkspace: true, MayBeWarm: true}).expect("ClaimWorkspace")
}

func placingOnWorkspace(t *testing.T, traits Traits) *story {
	return claiming(t, traits).on(WorkspaceClaimed{}, Saved{Recoverable: true}).expect("Save CreatePod")
}

func onWorkspace(t *testing.T, traits Traits) *story {
	s := placingOnWorkspace(t, traits)
	return s.on(PodCreated{Pod: podstatus.Of(s.pod)}).expect("")
}

// movesOn expects that the record leaves the pod before the pool hears of it.
func (s *story) movesOn(end string) *story {
	s.Helper()
	s.expect("Replace Save").on(Saved{}, CallDone{}, CallDone{}).expect("ReturnWorkspace:" + end + " DeleteOldPods CreatePod")
	s.pod = podtest.New("db")
	return s.on(PodCreated{Pod: podstatus.Of(s.pod)})
}

func unschedulable(message string) podtest.Change {
	return podtest.Condition(corev1.PodScheduled, corev1.ConditionFalse, "Unschedulable", message)
}

// cannotMount fails the helper at one of its mounts, of which the second is the workspace.
func cannotMount(place string) podtest.Change {
	return func(p *corev1.Pod) {
		p.Spec.Containers = slices.Clone(p.Spec.Containers)
		p.Spec.Containers[1].VolumeMounts = []corev1.VolumeMount{{Name: "certs"}, {Name: pod.WorkspaceVolume}}
		podtest.Ended("helper", "StartError", 128, `error mounting "/var/lib/kubelet/pods/u/volume-subpaths/pv/helper/`+place+`" to rootfs: not a directory`)(p)
	}
}

func TestGettingAWorkspace(t *testing.T) {
	run(t, map[string]func(*testing.T){
		"with none free, a warm pod will do": func(t *testing.T) { claiming(t, Traits{}).on(CallDone{}).expect("ClaimWarmPod") },
		"the pod's end frees it": func(t *testing.T) {
			onWorkspace(t, Traits{}).attach().on(Release{}).expect("DeletePod")
		},
		"the pool hears once that it serves": func(t *testing.T) {
			report := wire.Report{Usage: &job.Usage{Workspace: job.WorkspaceUse{Found: job.WorkspaceCold}}}
			onWorkspace(t, Traits{}).attach().reports(report).reports(report).expect("WorkspaceServed")
		},
		"a job that ends before its pod gives it back": func(t *testing.T) {
			claiming(t, Traits{}).on(Cancel{}, WorkspaceClaimed{}).endsAs(job.Canceled, "canceled").forget().on(Release{}).expect("ReturnWorkspace:unused")
			placingOnWorkspace(t, Traits{}).on(CallFailed{Problem: quota}).forget().on(Release{}).expect("ReturnWorkspace:unused")
		},
		"but not if the pod may yet come": func(t *testing.T) {
			placingOnWorkspace(t, Traits{}).on(CallFailed{Problem: noAnswer}, Release{}).expect("DeletePod")
			placingOnWorkspace(t, Traits{}).on(CallFailed{Problem: noAnswer}).pass(time.Second).on(CallFailed{Problem: quota}).forget().on(Release{}).expect("DeletePod")
			placingOnWorkspace(t, Traits{}).on(Release{}, CallFailed{Problem: noAnswer}).expect("DeletePod")
		},
		"a pod that is refused is tried without": func(t *testing.T) {
			placingOnWorkspace(t, Traits{}).on(CallFailed{Problem: refused}).movesOn("unused")
		},
		"a refused size does not cost it": func(t *testing.T) {
			s := placingOnWorkspace(t, Traits{Size: Size{Sized: true}}).on(CallFailed{Problem: refused}, Saved{}).expect("UseConfiguredSize Save CreatePod")
			assert.True(t, s.state.Attempt.Workspace.Held)
		},
		"a rerun has none": func(t *testing.T) {
			s := onWorkspace(t, Traits{MaxReruns: 1}).attach().sees(podtest.Reason("Evicted", ""), podtest.Killed(nil)).on(Saved{})
			assert.False(t, s.expect("Replace:rerun Save DeleteOldPods").hasSaid("No workspace: only a job's first pod").state.Attempt.Workspace.Held)
		},
	})
}

func TestALateWorkspace(t *testing.T) {
	run(t, map[string]func(*testing.T){
		"that does not bind costs the wait, and none of poll_timeout": func(t *testing.T) {
			s := onWorkspace(t, Traits{}).sees(unschedulable("didn't find available persistent volumes to bind")).pass(59 * time.Second).expect("")
			s.limits.PrepareTimeout = 3 * time.Minute
			assert.Equal(t, Waiting, s.pass(time.Second).movesOn("novolume").pass(179*time.Second).expect("").state.Phase)
		},
		"is not blamed for a full cluster": func(t *testing.T) {
			onWorkspace(t, Traits{}).sees(unschedulable("1 node(s) had untolerated taint")).pass(time.Minute).movesOn("noroom")
		},
		"is left before poll_timeout": func(t *testing.T) {
			s := onWorkspace(t, Traits{})
			s.limits.PollTimeout = 20 * time.Second
			s.on(Tick{}).pass(10 * time.Second).movesOn("novolume")
		},
		"that does not attach": func(t *testing.T) {
			onWorkspace(t, Traits{}).sees(accepted).pass(time.Minute).expect("AskIfMounted").on(CallDone{}).movesOn("novolume")
		},
		"is not a slow pull": func(t *testing.T) {
			onWorkspace(t, Traits{}).sees(accepted).pass(time.Minute).on(VolumesMounted{}).pass(time.Minute).expect("AskIfMounted")
			onWorkspace(t, Traits{}).sees(accepted, podtest.Waiting("build", "ImagePullBackOff", "")).pass(2 * time.Minute).expect("")
		},
		"is not judged while the API server is away": func(t *testing.T) {
			s := onWorkspace(t, Traits{})
			s.apiDown = true
			s.pass(2 * time.Minute).expect("")
		},
	})
}

func TestAnUnfitWorkspace(t *testing.T) {
	unfit := job.Failf(job.SystemFailure, "the disk is full").Because(job.CauseWorkspace)
	sealed := wire.Report{Result: &wire.Result{Failure: unfit, Sealed: true, Rerun: true}}
	reported := func(t *testing.T) *story {
		return onWorkspace(t, Traits{Hold: time.Hour}).attach().reports(result(unfit)).expect("Send:seal:rerun")
	}
	run(t, map[string]func(*testing.T){
		"is left once the log is copied, with no consent, and only once": func(t *testing.T) {
			s := reported(t).reports(sealed).expect("").on(LogCopied{}).movesOn("broken")
			assert.Zero(t, s.state.Reruns)
			s.attach().reports(result(unfit)).on(HoldAnswered{Refusal: "no"}).expect("AskToHold Send:seal")
		},
		"also if the pod goes first": func(t *testing.T) { reported(t).on(PodGone{}).movesOn("broken") },
		"also under a successor": func(t *testing.T) {
			j := record(jobstore.Progress{Bound: true})
			j.Workspace = &pod.Workspace{Claim: "c"}
			adopted(t, j, accepted, podtest.Running).on(streamUp).reports(sealed).forget().on(LogCopied{}).movesOn("broken")
		},
		"also if the node finds it so": func(t *testing.T) {
			message := `failed to create subPath directory for volumeMount "podrunner-workspace" of container "build"`
			onWorkspace(t, Traits{}).sees(accepted, podtest.Waiting("build", "CreateContainerConfigError", message)).movesOn("broken")
			onWorkspace(t, Traits{}).sees(accepted, cannotMount("1")).movesOn("broken")
		},
		"not for another volume's subPath": func(t *testing.T) {
			for _, place := range []string{"0", "10"} {
				assert.False(t, onWorkspace(t, Traits{}).sees(accepted, cannotMount(place)).state.DroppedWorkspace, place)
			}
		},
		"uploads nothing": func(t *testing.T) {
			onWorkspace(t, Traits{MaxReruns: 1}).attach().reports(wire.Report{Uploading: &wire.Result{Failure: unfit}}).expect("Send:noupload")
		},
		"not on the word of a termination message": func(t *testing.T) {
			onWorkspace(t, Traits{}).attach().sees(podtest.Killed(&wire.Result{Failure: unfit})).endsAs(job.SystemFailure, "")
		},
		"not after a cancel": func(t *testing.T) {
			onWorkspace(t, Traits{}).attach().on(Cancel{}).forget().reports(result(unfit)).expect("Send:seal")
			reported(t).reports(sealed).on(Cancel{}, LogCopied{}).endsAs(job.Canceled, "canceled")
		},
	})
}
