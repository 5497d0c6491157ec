package runtimes

import (
	"slices"
	"strings"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"k8s.io/utils/ptr"
)

// result is how Gardener's work on the Shoot's present spec stands, or "" if it has not begun:
// until observedGeneration catches up, lastOperation is about the operation before.
func result(shoot *gardener.Shoot) gardener.LastOperationState {
	if shoot.Status.LastOperation == nil || shoot.Status.ObservedGeneration < shoot.Generation {
		return ""
	}
	return shoot.Status.LastOperation.State
}

func done(shoot *gardener.Shoot) bool {
	return result(shoot) == gardener.LastOperationStateSucceeded && shoot.DeletionTimestamp == nil
}

// failed means that Gardener has given up, and has not been asked to try again.
func failed(shoot *gardener.Shoot) bool {
	return result(shoot) == gardener.LastOperationStateFailed &&
		shoot.Annotations[constants.GardenerOperation] != constants.ShootOperationRetry
}

// fatal means a failure that waiting will not cure.
func fatal(shoot *gardener.Shoot) bool {
	codes := errorCodes(shoot)
	return failed(shoot) && (len(shoot.Status.LastErrors) == 0 ||
		slices.Contains(codes, string(gardener.ErrorInfraUnauthenticated)) ||
		slices.Contains(codes, string(gardener.ErrorInfraUnauthorized)))
}

func errorCodes(shoot *gardener.Shoot) []string {
	var codes []string
	for _, lastError := range shoot.Status.LastErrors {
		for _, code := range lastError.Codes {
			codes = append(codes, string(code))
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// failureCodes lists the codes of a failed Shoot, and is empty for any other.
func failureCodes(shoot *gardener.Shoot) string {
	if !failed(shoot) {
		return ""
	}
	return strings.Join(errorCodes(shoot), ", ")
}

// hibernated is also true while the Shoot falls asleep or wakes, when only its spec or only its status says so.
func hibernated(shoot *gardener.Shoot) bool {
	return shoot.Status.IsHibernated || shoot.Spec.Hibernation != nil && ptr.Deref(shoot.Spec.Hibernation.Enabled, false)
}

func healthy(shoot *gardener.Shoot) bool {
	return !slices.ContainsFunc(shoot.Status.Conditions, func(c gardener.Condition) bool {
		return c.Status == gardener.ConditionFalse
	})
}
