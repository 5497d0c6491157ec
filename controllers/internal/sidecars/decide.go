package sidecars

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

const restartedAtAnnotation = "istio-operator.kyma-project.io/restartedAt"

type action string

const (
	roll  action = "roll"
	evict action = "evict"
	// await waits for a rollout or for the workload's pods, and counts that time towards a stall.
	await action = "await"
	// leave is for a workload that is put off or has vanished. It is no failure.
	leave action = "leave"
	fail  action = "fail"
)

// A verdict is what to do about a workload, or what was done.
type verdict struct {
	action action
	why    string
	// attempts is the record to store along with a roll or an eviction.
	attempts attempts
}

// protectsJobs comes first, and puts off any restart that could harm a CI job.
func protectsJobs(w *workload, objectLabels labels.Set, s *survey) (verdict, bool) {
	switch {
	case w.hasJob:
		return verdict{action: leave, why: "one of its pods runs a CI job"}, true
	case s.jobsRunning && (w.runner || objectLabels != nil && s.runners.Matches(objectLabels)):
		return verdict{action: leave, why: "it is a runner, and CI jobs are running"}, true
	default:
		return verdict{}, false
	}
}

// decide is a pure function of what was read and of the time.
func decide(w *workload, t target, s *survey, maxAttempts int, now time.Time) verdict {
	if v, putOff := protectsJobs(w, t.object.GetLabels(), s); putOff {
		return v
	}
	switch {
	case t.object.GetDeletionTimestamp() != nil:
		return verdict{action: leave, why: "it is being deleted"}
	case w.ready == 0:
		return verdict{action: await, why: "its outdated pods are not ready"}
	case t.manual != "":
		return verdict{action: fail, why: t.manual}
	case t.busy != "":
		return verdict{action: await, why: t.busy}
	case t.template != nil && stillRolling(t.template.Annotations[restartedAtAnnotation], w.births, now):
		return verdict{action: await, why: "pods from before its last restart still run"}
	case w.refusal != "":
		return verdict{action: fail, why: "a dry run of its new pod was refused: " + w.refusal}
	}

	next := verdict{action: roll, attempts: attemptsOf(t.object, s.expected.fingerprint(w.next))}
	if t.template == nil {
		next.action = evict
		if !t.victims[0].CreationTimestamp.After(next.attempts.Through) {
			return next // The same restart goes on.
		}
		next.attempts.Through = t.victims[len(t.victims)-1].CreationTimestamp.UTC()
	}
	if next.attempts.Count >= maxAttempts {
		return verdict{action: fail, why: fmt.Sprintf(
			"its pods are still outdated after %d restarts; find what sets their proxy, then restart it by hand", next.attempts.Count)}
	}
	next.attempts.Count++
	return next
}

// stillRolling asks the listed pods, not the workload's status: a rollout that ended after the
// listing would look complete, with all of its new pods outdated.
func stillRolling(restartedAt string, births map[string]time.Time, now time.Time) bool {
	restarted, err := time.Parse(time.RFC3339, restartedAt)
	if err != nil {
		return false
	}
	if restarted.Unix() == now.Unix() {
		return true // The same stamp again would roll nothing.
	}
	for stamp, born := range births {
		if stamp != restartedAt && !born.After(restarted) {
			return true
		}
	}
	return false
}

// A stall measures for how long a workload's number of outdated pods has not fallen.
type stall struct {
	outdated int
	duration time.Duration
	seen     time.Time
	paused   bool
}

// advance takes the stall to now. The zero stall is that of a workload not seen before.
func (s stall) advance(pods tally, now time.Time) stall {
	next := stall{outdated: pods.outdated, duration: s.duration, seen: now, paused: pods.leaving}
	switch {
	case s.seen.IsZero() || pods.outdated < s.outdated:
		next.duration = 0
	case !s.paused && !pods.leaving:
		next.duration += now.Sub(s.seen)
	}
	return next
}
