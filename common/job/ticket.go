package job

import "time"

// TokenGrace is how long GitLab honours a job's token past the job's deadline.
const TokenGrace = 5 * time.Minute

// Ticket is all that a runner needs to follow and report a job that has a pod. It
// is stored with the job, so that another runner can take over.
type Ticket struct {
	ID        int64  `json:"id"`
	Token     string `json:"token"`
	Name      string `json:"name"`
	ProjectID int64  `json:"project_id"`
	Project   string `json:"project"`
	Pipeline  int64  `json:"pipeline,omitempty"`
	// Public means that anyone may see the project.
	Public bool `json:"public,omitempty"`

	Taken   time.Time     `json:"taken"`
	Timeout time.Duration `json:"timeout"`
	Slot    Slot          `json:"slot"`

	DebugTrace     bool     `json:"debug_trace,omitempty"`
	FailureReasons []Reason `json:"failure_reasons,omitempty"`
	// Hold is how long the pod stays after a failure, for a shell.
	Hold time.Duration `json:"hold,omitempty"`
	// MaxReruns is how often the job may start again after the platform has taken its pod.
	MaxReruns int `json:"max_reruns,omitempty"`
	// CacheObjects are the only objects for which the pod may ask for fresh URLs.
	CacheObjects []string `json:"cache_objects,omitempty"`
	// CacheUploads are those of them that it may also write.
	CacheUploads []string `json:"cache_uploads,omitempty"`
}

// Deadline is when the job times out, counted from when GitLab handed it out.
func (t Ticket) Deadline() time.Time { return t.Taken.Add(t.Timeout) }

// Slot holds the lowest numbers that were free among the runner's running jobs,
// and among those of the job's project.
type Slot struct {
	Runner  int `json:"runner"`
	Project int `json:"project"`
}
