//go:build linux

package supervisor

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// usageInterval bounds how old the runner's figures are when a pod is lost.
const usageInterval = 10 * time.Second

// setUsage keeps each sample for the next report, and makes a report of those that matter.
func (s *supervisor) setUsage(usage job.Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.usage = &usage; worthReporting(s.reportedUsage, usage) {
		s.reportedUsage = usage
		s.changed.notify()
	}
}

// worthReporting is true for a change that may call for another memory limit.
func worthReporting(last, now job.Usage) bool {
	step := now.Build.MemoryLimit / 32
	moved := step > 0 && max(now.Build.Memory-last.Build.Memory, last.Build.Memory-now.Build.Memory) >= step
	return moved || now.Build.MemoryLimit != last.Build.MemoryLimit || now.Helper.Elapsed-last.Helper.Elapsed >= usageInterval
}
