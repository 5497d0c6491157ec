package sidecars

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

const (
	restartCondition = "ProxySidecarRestartSucceeded"
	readyCondition   = "Ready"

	// namedWorkloads is how many a message names. The log has them all.
	namedWorkloads = 5
)

// An outcome sums up a pass.
type outcome struct {
	// unlisted is why the pods could not be read, if so.
	unlisted error
	// awaitedIstiod is why nothing was restarted, if so.
	awaitedIstiod  string
	platform, user results
	// outdated counts all outdated pods, those left alone included.
	outdated int
	// unmet and unchecked count the pods with those findings.
	unmet, unchecked int
}

// results are those of the platform's workloads, or of the users'.
type results struct {
	failed   []string
	underWay int
}

// A report is one row of the status table in docs/controllers/sidecars.md.
type report struct {
	state                        istiov1alpha2.State
	reason, message, description string
}

// report picks the first row that matches.
func (o outcome) report() report {
	platformFailure := func(cause string) report {
		return report{istiov1alpha2.StateError, "ProxySidecarRestartFailed", "Proxy sidecar restart failed",
			cause + ". The platform team must act; the controller's log has every cause."}
	}
	underWay := func(description string) report {
		return report{istiov1alpha2.StateProcessing, "ProxySidecarRestartPartiallySucceeded", "Proxy sidecar restart partially succeeded", description}
	}
	switch {
	case o.unlisted != nil:
		return platformFailure("The cluster's pods cannot be read: " + o.unlisted.Error())
	case len(o.platform.failed) > 0:
		return platformFailure("The sidecars of these platform workloads could not be restarted: " + name(o.platform.failed))
	case len(o.user.failed) > 0:
		message := "The sidecars of the following workloads could not be restarted: " + name(o.user.failed)
		return report{istiov1alpha2.StateWarning, "ProxySidecarManualRestartRequired", message,
			message + ". Their owners must fix or restart them; each workload's events have the cause."}
	case o.awaitedIstiod != "":
		return underWay("Restarts wait, as " + o.awaitedIstiod + ". The platform team must act if this lasts.")
	case o.platform.underWay+o.user.underWay > 0:
		return underWay("Workloads with an outdated proxy are being restarted. Nobody needs to act until that ends.")
	default:
		return report{istiov1alpha2.StateReady, "ProxySidecarRestartSucceeded", "Proxy sidecar restart succeeded", ""}
	}
}

func name(workloads []string) string {
	workloads = slices.Sorted(slices.Values(workloads))
	if more := len(workloads) - namedWorkloads; more > 0 {
		return fmt.Sprintf("%s and %d additional workload(s)", strings.Join(workloads[:namedWorkloads], ", "), more)
	}
	return strings.Join(workloads, ", ")
}

// nextStatus keeps a Warning or Error while the retries that may cure it are under way, so that
// alerts on the state do not flap.
func nextStatus(istio *istiov1alpha2.Istio, o outcome, now time.Time) istiov1alpha2.IstioStatus {
	status, next := *istio.Status.DeepCopy(), o.report()
	wasError := status.State == istiov1alpha2.StateError
	retrying := next.state == istiov1alpha2.StateProcessing && (wasError || status.State == istiov1alpha2.StateWarning) ||
		next.state == istiov1alpha2.StateWarning && wasError && o.platform.underWay > 0
	if retrying {
		const note = " Since then: "
		cause, _, _ := strings.Cut(status.Description, note)
		status.Description = cause + note + next.description
		return status
	}

	status.State, status.Description = next.state, next.description
	restart := metav1.Condition{Type: restartCondition, Status: metav1.ConditionFalse, Reason: next.reason}
	ready := metav1.Condition{Type: readyCondition, Status: metav1.ConditionFalse, Reason: "ReconcileFailed"}
	switch next.state {
	case istiov1alpha2.StateReady:
		restart.Status, ready.Status, ready.Reason = metav1.ConditionTrue, metav1.ConditionTrue, "ReconcileSucceeded"
	case istiov1alpha2.StateProcessing:
		ready.Status, ready.Reason = metav1.ConditionUnknown, "ReconcileUnknown"
	}
	for _, condition := range []metav1.Condition{ready, restart} {
		condition.Message, condition.ObservedGeneration, condition.LastTransitionTime = next.message, istio.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}
