// Package executors is the interface between the runner and the place where jobs run.
package executors

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// ErrTakenOver means that another runner holds the job now. The caller must
// drop it: no more log, no result and no Release.
var ErrTakenOver = errors.New("another runner has taken the job over")

// ErrHandOver is the cause with which Follow's context ends when the job is to
// go on under another runner.
var ErrHandOver = errors.New("the job is being handed over")

// Options configure an Executor for one [[runners]] entry.
type Options struct {
	Runner *config.Runner
	// Identity is the same for all replicas of a runner, across token rotations.
	// With none, the executor adopts no jobs, offers none, and keeps no warm pool.
	Identity string
	// Release tells the replicas of one installation from others of the same Identity. It may be empty.
	Release  string
	Logger   *logrus.Entry
	Observer Observer
}

// Constructor makes the Executor of one entry.
type Constructor func(Options) (Executor, error)

// Executor runs the jobs of one [[runners]] entry.
type Executor interface {
	// Ready returns nil if a job could be placed now, and otherwise what is in
	// the way. It is cheap: call it before each request for a job.
	Ready(ctx context.Context) error
	// Take has no effect outside the process. Call it after Ready has returned nil, and then Follow.
	Take(Job) Run
	// Orphans delivers the jobs that were taken over from runners that are gone.
	// Receive from it from the start: the first Ready waits for those already there.
	Orphans() <-chan Run
	// CanHandOver reports whether another runner could find this one's jobs.
	CanHandOver() bool
	// Drain stops looking for jobs to adopt and keeping capacity for new ones.
	Drain()
	// Close offers the jobs that were not released to other runners. Call it
	// after every Follow has returned.
	Close(ctx context.Context)
}

// Run is one job that an Executor has taken.
type Run interface {
	Ticket() job.Ticket
	// Follow stores, plans and places the job if need be, writes its log down to the
	// closing line, and returns its result. An error is ErrTakenOver or the context's,
	// and leaves the job running. At ErrHandOver, the job is first made safe for another runner.
	Follow(ctx context.Context, link JobIO) (*job.Failure, error)
	// MaySend is false while another runner may be writing the job's log, and what
	// this one wrote could differ. The log's sender must ask before each call.
	MaySend() bool
	// AwaitShell waits until the job's pod has begun. It is safe for any goroutine, and the Shell works until Release.
	AwaitShell(ctx context.Context) (Shell, error)
	// Hold is for a job whose result is safe. It returns when a pod that stays for a shell has had its
	// time, or when ctx ends. At ErrHandOver, the pod is left to another runner, and Release does nothing.
	Hold(ctx context.Context)
	// Release removes all that the job had. Call it once the result is safe, or
	// no longer wanted.
	Release(ctx context.Context)
}

// JobIO connects a Run to whoever asked for the job.
type JobIO struct {
	Log Log
	// Header opens the log, unless another runner has.
	Header []string
	// Prepare plans the job. Only for one that was taken over does the Job have its Payload.
	Prepare func(context.Context, Job) Prepared
	// Confirm returns nil once it knows that the job has not been finished elsewhere. A runner with an Identity must set it.
	Confirm func(context.Context) error
	// Cancel is closed when the user cancels: scripts stop, and after_script runs.
	Cancel <-chan struct{}
	// Abort ends the job at once, with the failure that it delivers.
	Abort <-chan *job.Failure
	// Terminal delivers how long an open web terminal may keep the result waiting, and 0 when it closes.
	Terminal <-chan time.Duration
	// Handler, if set, answers the requests of a planned job's pod to plan.RunnerURL.
	Handler func(job.Ticket) http.Handler
	// OnStage, if set, hears the name of each stage that the job enters.
	OnStage func(stage string)
}

// Log is the destination of a job's log, which arrives masked and timestamped.
// Write may block to hold the sender back, but not past the end of Follow's context.
type Log interface {
	io.Writer
	// Unsent returns a copy of what was written but is not yet safe at the
	// destination, and the offset in the log at which that starts.
	Unsent() (offset int64, data []byte)
}

// Observer counts what an Executor does.
type Observer interface {
	// Started is told how long after the hand-out a job reached a phase:
	// "created", "scheduled", "running" or "attached".
	Started(phase string, after time.Duration)
	Adopted()
	Rerun()
	Reaped(kind string)
	Waited(cause string)
	WarmPool(hit bool)
	// Workspace is told what became of a job that wanted one, and how many bytes it did not have to download.
	Workspace(result string, saved int64)
	Spent(project string, cost Cost)
}

// Cost is what a job's pod requested and used, in core-seconds and byte-seconds.
type Cost struct{ RequestedCPU, UsedCPU, RequestedMemory, UsedMemory float64 }

// Unobserved is an Observer that counts nothing.
type Unobserved struct{}

// Started implements Observer.
func (Unobserved) Started(string, time.Duration) {}

// Adopted implements Observer.
func (Unobserved) Adopted() {}

// Rerun implements Observer.
func (Unobserved) Rerun() {}

// Reaped implements Observer.
func (Unobserved) Reaped(string) {}

// Waited implements Observer.
func (Unobserved) Waited(string) {}

// WarmPool implements Observer.
func (Unobserved) WarmPool(bool) {}

// Workspace implements Observer.
func (Unobserved) Workspace(string, int64) {}

// Spent implements Observer.
func (Unobserved) Spent(string, Cost) {}
