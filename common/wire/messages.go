package wire

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
)

// Command goes from the runner to the helper. The first one is a Hello, or a Start before that. All but
// Say may be repeated, so that a runner need not know what an earlier one sent.
type Command struct {
	Hello *Hello `json:"hello,omitempty"`
	// Plan is for a helper that has none.
	Plan []byte `json:"plan,omitempty"`
	// Start lets user code run.
	Start bool  `json:"start,omitempty"`
	Say   *Line `json:"say,omitempty"`
	// BuildEnded tells the helper not to wait for the build container.
	BuildEnded bool         `json:"build_ended,omitempty"`
	Cancel     bool         `json:"cancel,omitempty"`
	Abort      *job.Failure `json:"abort,omitempty"`
	// Notice is the grace period of the pod's deletion.
	Notice time.Duration `json:"notice,omitempty"`
	// Upload answers Report.Uploading. It is false for a job that will run again.
	Upload *bool `json:"upload,omitempty"`
	// Seal answers a Result with the final one, which the helper writes as the log's last line.
	Seal *Result `json:"seal,omitempty"`
	// Hold says that GitLab has the result, and that the pod is to stay for this long.
	Hold time.Duration `json:"hold,omitempty"`
	// Release lets the pod's containers exit.
	Release bool `json:"release,omitempty"`
}

// Hello opens the control stream.
type Hello struct {
	// Epoch grows with each takeover. The helper refuses one lower than it has seen.
	Epoch int `json:"epoch"`
	// The runner's log so far is Offset bytes that are safe in GitLab, then Unsent.
	// The helper sends what follows. It keeps those of the first Hello as the
	// start of the log, so that any later runner can go on from GitLab's size.
	Offset int64  `json:"offset"`
	Unsent []byte `json:"unsent,omitempty"`
	// Remaining is the time to the job's deadline, whatever the node's clock says.
	Remaining time.Duration `json:"remaining"`
}

// Report goes from the helper to the runner: once after Hello, then with each change.
type Report struct {
	Refused   bool    `json:"refused,omitempty"`
	NeedsPlan bool    `json:"needs_plan,omitempty"`
	Stage     string  `json:"stage,omitempty"`
	Result    *Result `json:"result,omitempty"`
	// Passed means that only caches are left to save, so the job has succeeded even if the pod is lost now.
	Passed bool `json:"passed,omitempty"`
	// Uploading is the result so far of a job that waits for Command.Upload.
	Uploading *Result `json:"uploading,omitempty"`
	// LogEnd is the size of the whole log, once the result is sealed.
	LogEnd int64 `json:"log_end,omitempty"`
	// Usage is final once there is a Result.
	Usage *job.Usage `json:"usage,omitempty"`
}

// Result is how the job ended. It is also the helper's termination message.
type Result struct {
	Failure *job.Failure `json:"failure"`
	// Disrupted means that the pod had been told to stop.
	Disrupted bool `json:"disrupted,omitempty"`
	Sealed    bool `json:"sealed,omitempty"`
	// Rerun means that the job goes on in another pod, so this one's log has no closing line.
	Rerun bool `json:"rerun,omitempty"`
}

// Line is a line of the job's log that comes from the runner.
type Line struct {
	Text    string `json:"text"`
	Warning bool   `json:"warning,omitempty"`
	// Once, if set, names a line that the log gets only once, however many runners say it.
	Once string `json:"once,omitempty"`
}

// Print writes the line to the runner's stream of a log.
func (l Line) Print(stream *joblog.Stream) {
	if l.Warning {
		stream.Warnf("%s", l.Text)
	} else {
		stream.Printf("%s", l.Text)
	}
}
