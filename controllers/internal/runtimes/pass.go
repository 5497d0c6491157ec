package runtimes

import (
	"cmp"
	"fmt"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
	"github.com/podrunner/gitlab-runner/controllers/internal/shoots"
)

const (
	finalizer  = "runtime-controller.infrastructure-manager.kyma-project.io/deletion-hook"
	dirtyLabel = "kyma-project.io/shoot-dirty"

	// atOnce is the shortest wait; to controller-runtime, zero means never.
	atOnce = time.Nanosecond
)

// A pass decides what to do about one Runtime at one moment. It does no I/O: it edits its copy
// of the Runtime's metadata and status, and returns a step.
type pass struct {
	runtime *runtimev1.Runtime
	// undecodable is why the stored spec does not fit the Go types, if so.
	undecodable error
	now         time.Time
	settings    Settings
	op          operation
	// reportedGeneration goes into conditions. It lags while a spec is deferred.
	reportedGeneration int64
}

// A step is what remains to be done once the Runtime has been saved: a write, or else a wait.
type step struct {
	write write
	// shoot is what to create, or to patch towards.
	shoot *gardener.Shoot
	// recordOnly marks a patch that leaves the Shoot's spec alone, and so is no operation.
	recordOnly bool
	after      time.Duration
	// deferred means that the Shoot is out of sync because it is hibernated.
	deferred bool
}

type write string

const (
	noWrite     write = ""
	createShoot write = "create"
	patchShoot  write = "patch"
	deleteShoot write = "delete"
)

func newPass(rt *runtimev1.Runtime, undecodable error, now time.Time, settings Settings) *pass {
	p := &pass{
		runtime: rt.DeepCopy(), undecodable: undecodable, now: now, settings: settings,
		op: operationOf(rt, settings), reportedGeneration: rt.Generation,
	}
	if p.op.timeout == 0 {
		p.stopClock()
	}
	return p
}

// decide takes the Shoot as it was just read, or nil if there is none.
func (p *pass) decide(shoot *gardener.Shoot) step {
	next := p.choose(shoot)
	if next.write == noWrite {
		p.clearFailedCall()
	}
	return next
}

func (p *pass) choose(shoot *gardener.Shoot) step {
	beingDeleted := p.runtime.DeletionTimestamp != nil
	ours := shoot != nil && shoot.Annotations[shoots.IDAnnotation] == shoots.ID(p.runtime)
	switch {
	case beingDeleted && !ours:
		controllerutil.RemoveFinalizer(p.runtime, finalizer)
		return step{}
	case p.recoveryRequested():
		// A new start time would hide that a retry was asked for, so a separate pass records that first.
		p.runtime.Status.Recovering = true
		return step{after: atOnce}
	case p.timedOut():
		return p.waitForResync()
	case beingDeleted:
		return p.deprovision(shoot)
	case shoot != nil && !ours:
		return p.conclude(foreignShoot.because(fmt.Sprintf("its annotation %s is %q. Set that to %q to adopt it, or create the Runtime with another Shoot name",
			shoots.IDAnnotation, shoot.Annotations[shoots.IDAnnotation], shoots.ID(p.runtime))))
	}

	controllerutil.AddFinalizer(p.runtime, finalizer)
	if shoot == nil || !shoots.Applied(p.runtime, shoot) || p.runtime.Status.Recovering {
		return p.apply(shoot)
	}
	next := p.follow(shoot)
	// Without a record, the next update could not tell what the Runtime has changed.
	if p.settled() && !shoots.HasRecord(shoot) && !hibernated(shoot) {
		if recorded, err := shoots.WithRecord(p.runtime, shoot); err == nil {
			return step{write: patchShoot, shoot: recorded, recordOnly: true}
		}
	}
	return next
}

// apply sends a spec that the Shoot does not have yet.
func (p *pass) apply(shoot *gardener.Shoot) step {
	if shoot != nil && p.gaveUp() {
		return p.waitForResync() // Gardener has rejected this very spec.
	}
	desired, err := shoots.Desired(p.runtime, shoot, p.settings.Shoots)
	if err := cmp.Or(p.undecodable, err); err != nil {
		return p.conclude(invalidSpec.because(err.Error()))
	}
	if shoot != nil && hibernated(shoot) {
		return p.postpone(shoot)
	}
	p.startClock()
	switch {
	case p.overdue():
		return p.timeOut()
	case shoot == nil:
		return step{write: createShoot, shoot: desired}
	default:
		return step{write: patchShoot, shoot: desired}
	}
}

// follow watches a Shoot that has the latest spec.
func (p *pass) follow(shoot *gardener.Shoot) step {
	if hibernated(shoot) && p.runtime.Status.ProvisioningCompleted {
		if p.underWay() || p.dirty() && !p.settled() {
			return p.postpone(shoot)
		}
		p.stopClock()
		return p.waitForResync()
	}
	if done(shoot) && healthy(shoot) {
		delete(p.runtime.Labels, dirtyLabel)
	}
	// What Gardener does by itself afterwards, such as maintenance, is not our operation.
	if p.settled() || p.gaveUp() && !done(shoot) {
		p.stopClock()
		return p.waitForResync()
	}
	p.startClock()
	return p.await(shoot)
}

// await reports on the running operation. One that has finished counts, even after the deadline.
func (p *pass) await(shoot *gardener.Shoot) step {
	switch {
	case done(shoot):
		return p.conclude(p.op.finished)
	case fatal(shoot) && !p.runtime.Status.ProvisioningCompleted:
		return p.conclude(creationFailed)
	case fatal(shoot):
		return p.conclude(updateFailed.because(cmp.Or(failureCodes(shoot), "Gardener gave up without an error code; see the Shoot's status.lastOperation")))
	case p.overdue():
		return p.timeOut()
	}
	p.report(p.op.waiting.because(failureCodes(shoot)))
	return p.wait(p.op.poll)
}

// postpone marks the Runtime as not yet applied, because an update of a hibernated Shoot would never finish.
func (p *pass) postpone(shoot *gardener.Shoot) step {
	metav1.SetMetaDataLabel(&p.runtime.ObjectMeta, dirtyLabel, "true")
	// No generation is known to be in effect, so the upgrade is followed again after waking.
	p.reportedGeneration = 0

	next := p.waitForResync()
	switch status := p.runtime.Status; {
	case !status.ProvisioningCompleted && (status.State != runtimev1.StateFailed || p.underWay()):
		next = p.await(shoot) // Creation does end on a sleeping Shoot.
	case p.underWay():
		next = p.conclude(updated)
	case status.State == runtimev1.StateReady:
		p.stopClock()
	}
	next.deferred = true
	return next
}

func (p *pass) deprovision(shoot *gardener.Shoot) step {
	p.startClock()
	switch {
	case p.overdue():
		return p.timeOut()
	case shoot.DeletionTimestamp == nil || p.runtime.Status.Recovering:
		return step{write: deleteShoot, shoot: shoot}
	}
	p.report(deleting.because(failureCodes(shoot)))
	return p.wait(p.op.poll)
}

// conclude ends the operation, in success or in a failure that is not retried.
func (p *pass) conclude(s statusRow) step {
	p.stopClock()
	p.report(s)
	p.runtime.Status.Recovering = false
	return p.waitForResync()
}

func (p *pass) waitForResync() step { return step{after: p.settings.Intervals.Resync} }

func (p *pass) dirty() bool { return p.runtime.Labels[dirtyLabel] == "true" }

// settled means Ready with the present spec.
func (p *pass) settled() bool {
	return created.describesCurrent(p.runtime) || updated.describesCurrent(p.runtime)
}

// underWay includes an update whose patch is being retried.
func (p *pass) underWay() bool {
	return p.runtime.Status.State == runtimev1.StatePending || patchRefused.describes(p.runtime)
}

// gaveUp tells whether Gardener has failed for good on the present spec.
func (p *pass) gaveUp() bool {
	return creationFailed.describesCurrent(p.runtime) ||
		updateFailed.describesCurrent(p.runtime) && !foreignShoot.describes(p.runtime) && !patchRefused.describes(p.runtime)
}
