package runtimes

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// The clock lives in the Runtime's annotations, so that it outlasts the controller.
const (
	startedAnnotation   = "kyma-project.io/runtime-operation-started"
	operationAnnotation = "kyma-project.io/runtime-operation"
)

// An operation is provisioning, upgrade or deprovisioning.
type operation struct {
	name              string
	timeout, poll     time.Duration
	waiting, finished statusRow
	timedOut          statusRow
}

func operationOf(rt *runtimev1.Runtime, s Settings) operation {
	switch {
	case rt.DeletionTimestamp != nil:
		return operation{name: "deprovisioning", timeout: s.Timeouts.Deprovisioning, poll: s.Intervals.Deletion,
			waiting: deleting, timedOut: deletionTimedOut}
	case !rt.Status.ProvisioningCompleted:
		return operation{name: "provisioning", timeout: s.Timeouts.Provisioning, poll: s.Intervals.Creation,
			waiting: creating, finished: created, timedOut: creationTimedOut}
	default:
		return operation{name: "upgrade", timeout: s.Timeouts.Upgrade, poll: s.Intervals.Update,
			waiting: updating, finished: updated, timedOut: upgradeTimedOut}
	}
}

// cycle identifies one attempt at an operation.
func (p *pass) cycle() string { return fmt.Sprintf("%s/%d", p.op.name, p.runtime.Generation) }

// startClock notes the start time on the Runtime, unless this cycle already has a valid one.
func (p *pass) startClock() {
	if p.op.timeout == 0 {
		return
	}
	if _, running := p.deadline(); running && p.runtime.Annotations[operationAnnotation] == p.cycle() {
		return
	}
	metav1.SetMetaDataAnnotation(&p.runtime.ObjectMeta, startedAnnotation, p.now.UTC().Format(time.RFC3339))
	metav1.SetMetaDataAnnotation(&p.runtime.ObjectMeta, operationAnnotation, p.cycle())
}

func (p *pass) stopClock() {
	delete(p.runtime.Annotations, startedAnnotation)
	delete(p.runtime.Annotations, operationAnnotation)
}

func (p *pass) deadline() (deadline time.Time, running bool) {
	started, err := time.Parse(time.RFC3339, p.runtime.Annotations[startedAnnotation])
	// The stamp has whole seconds, so a shorter timeout could end before the first write.
	return started.Add(max(p.op.timeout, time.Second)), err == nil && !started.After(p.now)
}

func (p *pass) overdue() bool {
	deadline, running := p.deadline()
	return running && !p.now.Before(deadline)
}

// wait asks for the next pass after the interval, or at the deadline if that comes first.
func (p *pass) wait(interval time.Duration) step {
	if deadline, running := p.deadline(); running && deadline.After(p.now) {
		interval = min(interval, deadline.Sub(p.now))
	}
	return step{after: interval}
}

// timeOut keeps the annotation with the start time, because a client removes it to ask for a retry.
func (p *pass) timeOut() step {
	p.report(p.op.timedOut)
	p.runtime.Status.Recovering = false
	return p.waitForResync()
}

// timedOut means that this cycle has timed out, and that nobody has asked for another.
func (p *pass) timedOut() bool {
	return p.op.timedOut.describesCurrent(p.runtime) && !p.runtime.Status.Recovering
}

func (p *pass) recoveryRequested() bool {
	return p.op.timedOut.describes(p.runtime) && !p.runtime.Status.Recovering &&
		!metav1.HasAnnotation(p.runtime.ObjectMeta, startedAnnotation)
}
