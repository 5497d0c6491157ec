// Package jobenv is the job as a stage in the helper container sees it. It also reads
// the variables that tune a stage: a bad value gets a warning, and the default is used.
package jobenv

import (
	"net/http"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// MountedCA is where GitLab's helper image looks for a private CA, so operators mount theirs there.
const MountedCA = "/etc/gitlab-runner/certs/ca.crt"

// Job is the job as a stage finds it. Stages run with umask 022.
type Job struct {
	Plan *plan.Plan
	// Variables are those that a script would see now: file variables hold
	// their paths, and the lines of $GITLAB_ENV come last.
	Variables job.Variables
	Log       *joblog.Stream
	// Runner carries requests for plan.RunnerURL. It fails after a short wait if no runner is attached.
	Runner http.RoundTripper
	// Home is a writable folder that only the helper container sees.
	Home string
	// Private are the volumes of the helper's own. Nothing of them may be packed.
	Private []string
	Memory  Memory
	// Workspace is nil if the job has none.
	Workspace *workspace.Workspace
}

// Memory is the helper container's, in bytes.
type Memory struct {
	// Limit is 0 if there is none. Used is then not set.
	Limit int64
	// Used leaves out what the kernel can free.
	Used func() int64
}
