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

	// maxMessage keeps a cause within what the API server takes as an event's note.
	maxMessage = 1000
)

// A situation is one row of the status table in docs/runtime-controller.md. Clients match on
// these words, so they never change.
type situation struct {
	state     runtimev1.State
	condition string
	reason    string
	message   string
}

var (
	creating = situation{runtimev1.StatePending, provisioned, "Pending", "Shoot creation in progress"}
	created  = situation{runtimev1.StateReady, provisioned, "ShootCreationCompleted", "Shoot creation completed"}
	updating = situation{runtimev1.StatePending, provisioned, "Processing", "Shoot update is in progress"}
	updated  = situation{runtimev1.StateReady, provisioned, "ConfigurationCompleted", "Runtime processing completed successfully"}
	deleting = situation{runtimev1.StateTerminating, deprovisioned, "GardenerShootDeleted", "Runtime shoot deletion started"}

	invalidSpec    = situation{runtimev1.StateFailed, provisioned, "ConversionErr", "Runtime conversion error"}
	createRefused  = situation{runtimev1.StateFailed, provisioned, "GardenerErr", "Gardener API create error:"}
	creationFailed = situation{runtimev1.StateFailed, provisioned, "CreationErr", "Shoot creation failed"}
	updateFailed   = situation{runtimev1.StateFailed, provisioned, "ProcessingErr", ""}
	foreignShoot   = situation{runtimev1.StateFailed, provisioned, "ProcessingErr", "The Shoot does not belong to this Runtime:"}
	deleteRefused  = situation{runtimev1.StateFailed, deprovisioned, "GardenerShootDeleted", "Gardener API shoot delete error"}

	creationTimedOut = situation{runtimev1.StateFailed, provisioned, "ShootCreationTimeout", "Shoot creation timeout"}
	upgradeTimedOut  = situation{runtimev1.StateFailed, provisioned, "ShootProcessingTimeout", "Shoot reconcile timeout"}
	deletionTimedOut = situation{runtimev1.StateFailed, deprovisioned, "ShootDeletionTimeout", "Runtime deprovisioning timeout"}
)

// because appends a cause to the message.
func (s situation) because(cause string) situation {
	s.message = shorten(strings.TrimSpace(s.message + " " + cause))
	return s
}

func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage], "") + "..."
}

// describes tells whether the Runtime's status reports this situation, whatever the cause.
func (s situation) describes(rt *runtimev1.Runtime) bool {
	condition := meta.FindStatusCondition(rt.Status.Conditions, s.condition)
	return condition != nil && condition.Reason == s.reason && strings.HasPrefix(condition.Message, s.message)
}

// describesCurrent also asks that the spec has not changed since.
func (s situation) describesCurrent(rt *runtimev1.Runtime) bool {
	return s.describes(rt) && meta.FindStatusCondition(rt.Status.Conditions, s.condition).ObservedGeneration == rt.Generation
}

func (s situation) conditionStatus() metav1.ConditionStatus {
	switch s.state {
	case runtimev1.StateReady:
		return metav1.ConditionTrue
	case runtimev1.StateFailed:
		return metav1.ConditionFalse
	default:
		return metav1.ConditionUnknown
	}
}

func (p *pass) report(s situation) {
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
