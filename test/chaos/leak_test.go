//go:build e2e && linux

package chaos

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestRunnerReturnsToIdle(t *testing.T) {
	s := harness.New(t, harness.Options{})
	runner := s.Start(harness.Config{Concurrent: 2 * jobsPerReplica, Global: harness.Listen})
	usage := func() (goroutines, files float64) {
		return runner.Metric("go_goroutines", ""), runner.Metric("process_open_fds", "")
	}
	run := func(count int) {
		jobs := make([]*gitlab.Job, count)
		for i := range jobs {
			jobs[i] = s.Script("true")
		}
		for _, job := range jobs {
			assert.Equal(t, "success", job.Wait(t).Outcome())
		}
		s.AwaitClean()
	}
	run(1) // Some goroutines start with the first call of their kind.
	idleGoroutines, idleFiles := usage()

	count := setting(t, "CHAOS_JOBS", shortForm)
	run(count)
	var goroutines, files float64
	defer func() {
		t.Logf("after %d jobs: %v goroutines and %v open files; idle: %v and %v", count, goroutines, files, idleGoroutines, idleFiles)
	}()
	harness.Await(t, "the idle counts", func() bool {
		goroutines, files = usage()
		return goroutines <= idleGoroutines && files <= idleFiles
	})
}
