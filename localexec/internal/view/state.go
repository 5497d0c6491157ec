package view

// State is where a job stands.
type State int

// The states. From Passed on, they are final.
const (
	Waiting State = iota
	Delayed
	Queued
	Running
	Passed
	// Tolerated is a failure that the job is allowed.
	Tolerated
	Failed
	Canceled
	Skipped
	// Manual is a manual job that was not named.
	Manual
	// NotRun is a job that GitLab would run: it cannot run here, or has an environment and was not named.
	NotRun
	// Blocked waits for a job that has not run, and that the pipeline may not go on without.
	Blocked
)

// The colours are SGR parameters.
const (
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

var looks = [...]struct{ word, colour string }{
	Waiting:   {"waiting", dim},
	Delayed:   {"delayed", dim},
	Queued:    {"queued", dim},
	Running:   {"running", cyan},
	Passed:    {"passed", green},
	Tolerated: {"warning", yellow},
	Failed:    {"failed", red},
	Canceled:  {"canceled", yellow},
	Skipped:   {"skipped", dim},
	Manual:    {"manual", dim},
	NotRun:    {"not run", yellow},
	Blocked:   {"blocked", dim},
}

func (s State) String() string { return looks[s].word }

// Final reports whether the job is done with.
func (s State) Final() bool { return s >= Passed }
