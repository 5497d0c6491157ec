//go:build linux

package supervisor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestWorthReporting(t *testing.T) {
	at := func(memory, limit int64) job.Usage {
		return job.Usage{Build: job.Use{Memory: memory, MemoryLimit: limit}}
	}
	assert.False(t, worthReporting(at(100, 320), at(109, 320)))
	assert.True(t, worthReporting(at(100, 320), at(110, 320)))
	assert.True(t, worthReporting(at(100, 320), at(90, 320)))
	assert.True(t, worthReporting(at(100, 320), at(100, 640)), "a new limit")
	assert.False(t, worthReporting(at(100, 0), at(900, 0)), "no limit to raise")
	assert.True(t, worthReporting(job.Usage{}, job.Usage{Helper: job.Use{Elapsed: usageInterval}}))
}
