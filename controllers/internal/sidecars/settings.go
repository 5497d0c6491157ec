// Package sidecars restarts workloads whose Istio proxy is outdated, and never a CI job.
//
// A pass (pass.go) reads every pod into a survey (survey.go), learns what proxy a restart would give
// it (preview.go), follows owners to workloads (owners.go), decides about each (decide.go), acts
// (restart.go) and reports (status.go).
package sidecars

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// PlatformNamespace holds the Istio resource, and the platform's own workloads.
const PlatformNamespace = "kyma-system"

// Settings configure the controller.
type Settings struct {
	// IstioNamespace is where istiod runs.
	IstioNamespace string
	// ProxyImage, if set, holds back restarts towards any other version.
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

// backoff gives the waits after the passes that do not end Ready.
func (s Settings) backoff() wait.Backoff {
	return wait.Backoff{Duration: s.BackoffBase, Factor: 2, Cap: s.BackoffCap, Steps: math.MaxInt}
}
