// Package runtimes keeps each Runtime's Shoot as the Runtime asks, and reports how that goes.
//
// A pass (pass.go) is a pure function of the Runtime, the Shoot and the time. The reconciler
// (reconciler.go) reads the two objects, and writes what the pass decides.
package runtimes

import (
	"time"

	"github.com/podrunner/gitlab-runner/controllers/internal/shoots"
)

// Settings configure the controller.
type Settings struct {
	Shoots    shoots.Settings
	Timeouts  Timeouts
	Intervals Intervals
}

// Timeouts bound each operation. Zero turns a timeout off.
type Timeouts struct {
	Provisioning, Upgrade, Deprovisioning time.Duration
}

// Intervals say how long to wait for the next pass.
type Intervals struct {
	// Creation, Update and Deletion apply while Gardener is at work.
	Creation, Update, Deletion time.Duration
	// Retry applies after an API call has failed.
	Retry time.Duration
	// Resync applies when nothing is awaited.
	Resync time.Duration
}
