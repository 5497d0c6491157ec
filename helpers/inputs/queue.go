// Package inputs fetches and unpacks a job's caches and artifacts at the same time as each other, and as its
// sources. Each waits for its turn to change the project folder and to write to the log, so both keep their order.
package inputs

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// atOnce bounds the memory.
const atOnce = 4

// Task brings one input. It changes the project folder only through its turn.
type Task func(context.Context, *Turn) error

// Queue holds a job's tasks, in their order. Its methods are for one goroutine, unless they say otherwise.
type Queue struct {
	job    jobenv.Job
	groups []*Group
	turns  []*Turn
	// besideSources ends with the first turn.
	besideSources atomic.Bool
	// inOrder means that no task may work before its turn.
	inOrder atomic.Bool

	mu    sync.Mutex
	early []*earlyTry
}

// NewQueue gives a queue with no tasks. The caller closes it.
func NewQueue(j jobenv.Job) *Queue {
	q := &Queue{job: j}
	_ = filemodes.RemoveAll(q.stagingDir()) // A killed job has left it. If it stays, it only takes room.
	return q
}

// ExpectSources says that the tasks start before the job has its sources.
func (q *Queue) ExpectSources() { q.besideSources.Store(true) }

// stagingDir is beside the project folder, so that a rename moves files from one to the other. No project's path holds an "@".
func (q *Queue) stagingDir() string { return q.job.Plan.ProjectDir + "@staging" }

// Group is the tasks of one stage.
type Group struct {
	queue *Queue
	log   *heldLog
	turns []*Turn
	stop  context.CancelCauseFunc
}

// Add starts the tasks that list gives. They run until they are done or ctx ends.
func (q *Queue) Add(ctx context.Context, list func(jobenv.Job) []Task) *Group {
	j, log := withHeldLog(q.job)
	g := &Group{queue: q, log: log}
	ctx, g.stop = context.WithCancelCause(ctx)
	for _, task := range list(j) {
		t := &Turn{queue: q, come: latch.New(), done: latch.New()}
		t.Job, t.log = withHeldLog(q.job)
		earlier := q.turns[:max(len(q.turns)-atOnce+1, 0)]
		go func() {
			defer t.done.Set()
			if len(earlier) > 0 {
				<-earlier[len(earlier)-1].done.Done
			}
			if t.err = context.Cause(ctx); t.err == nil {
				t.err = task(ctx, t)
			}
		}()
		g.turns, q.turns = append(g.turns, t), append(q.turns, t)
	}
	q.groups = append(q.groups, g)
	return g
}

// Finish gives each task its turn, until one fails. The end of ctx ends them all.
func (g *Group) Finish(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { g.stop(context.Cause(ctx)) })()
	g.queue.besideSources.Store(false)
	g.log.release()
	for _, t := range g.turns {
		t.log.release()
		t.come.Set()
		if <-t.done.Done; t.err != nil {
			return t.err
		}
	}
	return nil
}

// LackedRoom reports whether an archive has found no room in the project folder. Call it after Close.
func (q *Queue) LackedRoom() bool {
	return slices.ContainsFunc(q.turns, func(t *Turn) bool { return t.lackedRoom })
}

// Close ends the tasks that are not done, and removes what they have left.
func (q *Queue) Close() {
	for _, g := range q.groups {
		g.stop(nil)
	}
	for _, t := range q.turns {
		<-t.done.Done
	}
	_ = filemodes.RemoveAll(q.stagingDir()) // as in NewQueue
}

// Turn is a task's place in the queue. The lines of its log are shown once it has come.
type Turn struct {
	jobenv.Job
	queue      *Queue
	log        *heldLog
	come, done latch.Latch
	err        error
	// early is the last try that began before the turn.
	early *earlyTry
	// lackedRoom is about the last archive that was put in the project folder.
	lackedRoom bool
}

// Come reports whether the sources and all earlier inputs are in place.
func (t *Turn) Come() bool { return t.come.IsSet() }

// BesideSources reports whether the job is still getting its sources.
func (t *Turn) BesideSources() bool { return t.queue.besideSources.Load() }

// Wait returns when the turn has come.
func (t *Turn) Wait(ctx context.Context) error {
	select {
	case <-t.come.Done:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// heldLog keeps lines until it is released, and from then on passes them. The job's log masks them.
type heldLog struct {
	to io.Writer

	mu       sync.Mutex
	lines    []byte
	released bool
}

func withHeldLog(j jobenv.Job) (jobenv.Job, *heldLog) {
	held := &heldLog{to: j.Log}
	j.Log = joblog.New(held, plan.Log{}).Stream(joblog.Job)
	return j, held
}

func (l *heldLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released {
		return l.to.Write(p)
	}
	l.lines = append(l.lines, p...)
	return len(p), nil
}

func (l *heldLog) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.to.Write(l.lines) // It never fails.
	l.lines, l.released = nil, true
}
