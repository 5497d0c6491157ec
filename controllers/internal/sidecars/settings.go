// Package sidecars restarts workloads whose Istio proxy is outdated, and never a CI job.
//
// A pass (pass.go) reads every pod into a survey (survey.go), follows owners to workloads (owners.go),
// decides about each (decide.go), acts (restart.go) and reports (status.go).
package sidecars

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// PlatformNamespace holds the Istio resource, and the platform's own workloads.
const PlatformNamespace = "kyma-system"

// Settings configure the controller.
type Settings struct {
	ProxyImage string
	// ProxyResources apply where the Istio resource has no value.
	ProxyResources istiov1alpha2.Resources
	// Runners selects the runner's own pods, which wait while CI jobs run.
	Runners  labels.Selector
	PageSize int
	// MaxAttempts bounds the restarts of one workload towards one image and set of resources.
	MaxAttempts   int
	StallDeadline time.Duration
	BackoffBase   time.Duration
	BackoffCap    time.Duration
	// Resync is the wait after a pass that found every proxy up to date.
	Resync time.Duration
	// Retry is the first wait between the quick retries of an API call.
	Retry time.Duration
}

// backoff is the wait after the n-th pass in a row that did not end Ready.
func (s Settings) backoff(n int) time.Duration {
	wait := s.BackoffBase
	for ; n > 1 && wait < s.BackoffCap; n-- {
		wait += min(wait, s.BackoffCap-wait)
	}
	return min(wait, s.BackoffCap)
}
