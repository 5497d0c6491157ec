package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

const mib = 1 << 20

func limited(limit int64) podtest.Change {
	return func(p *corev1.Pod) {
		for i, c := range p.Spec.Containers {
			if c.Name == podstatus.Build {
				p.Spec.Containers[i].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: *sizing.Memory(limit * mib)}
			}
		}
	}
}

func using(memory, growth, limit int64) wire.Report {
	return wire.Report{Usage: &job.Usage{Build: job.Use{Memory: memory * mib, MemoryGrowth: growth * mib, MemoryLimit: limit * mib}}}
}

// growable has a limit of 100Mi.
func growable(t *testing.T, maxMemory int64) *story {
	return waitingWith(t, Traits{Watched: true, Size: Size{MaxMemory: maxMemory * mib}}).attach().sees(limited(100))
}

func TestGrowth(t *testing.T) {
	near := func(t *testing.T) *story { return growable(t, 300).reports(using(90, 0, 100)).expect("Grow:200") }
	run(t, map[string]func(*testing.T){
		"up to the maximum": func(t *testing.T) {
			s := near(t).reports(using(95, 0, 100)).on(Grown{}).reports(using(99, 0, 100)).expect("")
			s.reports(using(100, 0, 200)).hasSaid("which is now 200Mi").reports(using(190, 0, 200)).expect("Grow:300")
			s.on(Grown{}).reports(using(299, 9, 300)).pass(time.Minute).expect("")
			assert.Len(t, s.said, 2)
		},
		"early for a job that climbs": func(t *testing.T) {
			growable(t, 300).reports(using(39, 50, 100)).reports(using(60, 5, 100)).expect("").reports(using(60, 10, 100)).expect("Grow:200")
		},
		"with the request in a Guaranteed pod": func(t *testing.T) {
			growable(t, 300).sees(func(p *corev1.Pod) { p.Status.QOSClass = corev1.PodQOSGuaranteed }).reports(using(90, 0, 100)).expect("Grow:200:request")
		},
		"not without sizing":       func(t *testing.T) { growable(t, 0).reports(using(99, 9, 100)).expect("") },
		"never down":               func(t *testing.T) { growable(t, 50).reports(using(99, 9, 100)).expect("") },
		"again after no answer":    func(t *testing.T) { near(t).on(Grown{noAnswer}).expect("").pass(time.Second).expect("Grow:200") },
		"and when a quota is full": func(t *testing.T) { near(t).on(Grown{quota}).hasSaid("room").pass(growthPatience).expect("Grow:200") },
		"a refusal is told once": func(t *testing.T) {
			s := near(t).on(Grown{noRight}).reports(using(99, 9, 100)).pass(time.Minute).expect("").hasSaid("could not be raised: no right")
			assert.Len(t, s.said, 1)
		},
		"as is a node with no room": func(t *testing.T) {
			s := near(t).on(Grown{}).sees(func(p *corev1.Pod) {
				p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: "Infeasible"})
			})
			assert.Len(t, s.hasSaid("its node says: Infeasible").pass(time.Minute).said, 1)
		},
		"and one that does nothing": func(t *testing.T) { near(t).on(Grown{}).pass(growthPatience).hasSaid("its node has not done so") },
	})
}

func TestAKillForMemory(t *testing.T) {
	for name, c := range map[string]struct {
		maxMemory, inSpec int64
		says              string
	}{
		"doubles the limit":      {1000, 100, `limit of 100Mi.*Its next run gets a limit of 200Mi$`},
		"that the container had": {1000, 200, `limit of 100Mi.*Its next run gets a limit of 200Mi$`},
		"up to the maximum":      {150, 100, `Its next run gets a limit of 150Mi$`},
		"which it then names":    {100, 100, `max_memory, 100Mi$`},
		"and only under sizing":  {0, 100, `raise memory_limit in config.toml$`},
	} {
		report := using(1, 0, 100)
		report.Result = &wire.Result{Failure: &job.Failure{Reason: job.ScriptFailure, Symptom: job.OutOfMemory}}
		a := growable(t, c.maxMemory).sees(limited(c.inSpec)).reports(report).expect("Send:seal").state.Attempt
		assert.Regexp(t, c.says, a.Explained.Failure.Message, name)
		assert.EqualValues(t, 100*mib, a.KilledAt, name)
	}
	assert.Zero(t, growable(t, 1000).reports(result(exitOne)).state.Attempt.KilledAt)
}

func TestASizedPodFallsBackOnTheConfig(t *testing.T) {
	sized := Traits{Watched: true, Size: Size{Sized: true}}
	const fallBack = "UseConfiguredSize Replace Save"
	run(t, map[string]func(*testing.T){
		"once, if admission refuses it": func(t *testing.T) {
			s := placing(t, sized).on(CallFailed{Problem: refused}).expect(fallBack).hasSaid("used instead, since refused")
			s.on(Saved{}, CallDone{}).expect("DeleteOldPods CreatePod").on(CallFailed{Problem: refused}).endsAs(job.ConfigurationError, "refused")
		},
		"or no quota could hold it": func(t *testing.T) {
			placing(t, sized).on(CallFailed{Problem: &podstatus.Problem{Wait: podstatus.Wait{Cause: podstatus.Quota}}}).expect(fallBack)
		},
		"not for what may pass": func(t *testing.T) {
			for _, problem := range []*podstatus.Problem{quota, noAnswer, noRight} {
				assert.True(t, placing(t, sized).on(CallFailed{Problem: problem}).state.Size.Sized)
			}
		},
		"if it is larger, and finds no node": func(t *testing.T) {
			waitingWith(t, Traits{Watched: true, Size: Size{Sized: true, Enlarged: true}}).pass(89 * time.Second).expect("").pass(time.Second).expect(fallBack)
			waitingWith(t, sized).pass(2 * time.Minute).expect("")
		},
	})
}

func TestAKillNamesWhatSetTheLimit(t *testing.T) {
	for own, says := range map[string]string{"build": "raise the variable KUBERNETES_MEMORY_LIMIT$", "db": "raise memory_limit in config.toml$"} {
		j := record(jobstore.Progress{})
		j.Objects.OwnMemoryLimits = []string{own}
		killed := wire.Report{Result: &wire.Result{Failure: &job.Failure{Reason: job.ScriptFailure, Symptom: job.OutOfMemory}}}
		s := waitingWith(t, TraitsOf(j, true)).attach().sees(limited(100)).reports(killed).pass(statusLag)
		assert.Regexp(t, says, s.state.Attempt.Explained.Failure.Message)
	}
}
