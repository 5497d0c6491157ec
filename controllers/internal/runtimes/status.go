package runtimes

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

const (
	provisioned   = "Provisioned"
	deprovisioned = "Deprovisioned"
	// callFailed has a condition of its own, so that a cause can stand beside any row, a timeout's too.
	callFailed = "GardenerCallFailed"

	// maxMessage keeps a cause within what the API server takes as an event's note.
	maxMessage = 1000
)

// A statusRow is one row of the status table in docs/controllers/runtime.md. Clients match on
// these words, so they never change.
type statusRow struct {
	state     runtimev1.State
	condition string
	reason    string
	message   string
}

var (
	creating = statusRow{runtimev1.StatePending, provisioned, "Pending", "Shoot creation in progress"}
	created  = statusRow{runtimev1.StateReady, provisioned, "ShootCreationCompleted", "Shoot creation completed"}
	updating = statusRow{runtimev1.StatePending, provisioned, "Processing", "Shoot update is in progress"}
	updated  = statusRow{runtimev1.StateReady, provisioned, "ConfigurationCompleted", "Runtime processing completed successfully"}
	deleting = statusRow{runtimev1.StateTerminating, deprovisioned, "GardenerShootDeleted", "Runtime shoot deletion started"}

	invalidSpec    = statusRow{runtimev1.StateFailed, provisioned, "ConversionErr", "Runtime conversion error"}
	createRefused  = statusRow{runtimev1.StateFailed, provisioned, "GardenerErr", "Gardener API create error:"}
	creationFailed = statusRow{runtimev1.StateFailed, provisioned, "CreationErr", "Shoot creation failed"}
	updateFailed   = statusRow{runtimev1.StateFailed, provisioned, "ProcessingErr", ""}
	patchRefused   = statusRow{runtimev1.StateFailed, provisioned, "ProcessingErr", "Gardener API patch error:"}
	foreignShoot   = statusRow{runtimev1.StateFailed, provisioned, "ProcessingErr", "The Shoot does not belong to this Runtime:"}
	deleteRefused  = statusRow{runtimev1.StateFailed, deprovisioned, "GardenerShootDeleted", "Gardener API shoot delete error"}

	creationTimedOut = statusRow{runtimev1.StateFailed, provisioned, "ShootCreationTimeout", "Shoot creation timeout"}
	upgradeTimedOut  = statusRow{runtimev1.StateFailed, provisioned, "ShootProcessingTimeout", "Shoot reconcile timeout"}
	deletionTimedOut = statusRow{runtimev1.StateFailed, deprovisioned, "ShootDeletionTimeout", "Runtime deprovisioning timeout"}
)

// because appends a cause to the message.
func (s statusRow) because(cause string) statusRow {
	s.message = shorten(strings.TrimSpace(s.message + " " + cause))
	return s
}

func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}

// describes tells whether the Runtime's status reports this row, whatever the cause.
func (s statusRow) describes(rt *runtimev1.Runtime) bool {
	condition := meta.FindStatusCondition(rt.Status.Conditions, s.condition)
	return condition != nil && condition.Reason == s.reason && strings.HasPrefix(condition.Message, s.message)
}

// describesCurrent also asks that the spec has not changed since.
func (s statusRow) describesCurrent(rt *runtimev1.Runtime) bool {
	return s.describes(rt) && meta.FindStatusCondition(rt.Status.Conditions, s.condition).ObservedGeneration == rt.Generation
}

func (s statusRow) conditionStatus() metav1.ConditionStatus {
	switch s.state {
	case runtimev1.StateReady:
		return metav1.ConditionTrue
	case runtimev1.StateFailed:
		return metav1.ConditionFalse
	default:
		return metav1.ConditionUnknown
	}
}

func (p *pass) report(s statusRow) {
	status := &p.runtime.Status
	status.State = s.state
	status.ProvisioningCompleted = status.ProvisioningCompleted || s.state == runtimev1.StateReady
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type:               s.condition,
		Status:             s.conditionStatus(),
		Reason:             s.reason,
		Message:            s.message,
		ObservedGeneration: p.reportedGeneration,
		LastTransitionTime: metav1.NewTime(p.now),
	})
}

// reportFailedCall takes "read", or the name of a write.
func (p *pass) reportFailedCall(call string, err error) {
	meta.SetStatusCondition(&p.runtime.Status.Conditions, metav1.Condition{
		Type:               callFailed,
		Status:             metav1.ConditionTrue,
		Reason:             strings.ToUpper(call[:1]) + call[1:],
		Message:            shorten(err.Error()),
		ObservedGeneration: p.runtime.Generation,
		LastTransitionTime: metav1.NewTime(p.now),
	})
}

// clearFailedCall keeps the refusal of a write that a timeout has stopped from being retried.
func (p *pass) clearFailedCall() {
	failure := meta.FindStatusCondition(p.runtime.Status.Conditions, callFailed)
	if failure != nil && (failure.Reason == "Read" || !p.timedOut()) {
		meta.RemoveStatusCondition(&p.runtime.Status.Conditions, callFailed)
	}
}
