package localexec

import (
	"context"
	"slices"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// task is a job in one run.
type task struct {
	*pipeline.Job
	named bool
	row   *view.Row

	// These belong to the scheduler's goroutine.
	state view.State
	// settled counts the leading jobs of After that are known to be done with.
	settled int
}

// outcome is a state, with the reason for it.
type outcome struct {
	state  view.State
	detail string
}

// scheduler starts each job when the jobs before it allow, and a slot is free.
type scheduler struct {
	tasks []*task
	limit int
	// run runs one job to its end, in a slot below limit that no other has meanwhile.
	run func(t *task, slot int) outcome

	byJob   map[*pipeline.Job]*task
	busy    []bool
	pending int
	events  chan func()
}

// schedule returns when every task is final. Once ctx ends, no more are started.
func (s *scheduler) schedule(ctx context.Context) {
	s.byJob, s.busy, s.events = map[*pipeline.Job]*task{}, make([]bool, min(s.limit, len(s.tasks))), make(chan func())
	for _, t := range s.tasks {
		s.byJob[t.Job] = t
	}
	for {
		// A job that is skipped may free one that stands before it in the list.
		if s.advance(ctx) {
			continue
		}
		if s.pending == 0 {
			return
		}
		(<-s.events)()
		s.pending--
	}
}

// advance moves each task on as far as it can go now, and reports whether any moved.
func (s *scheduler) advance(ctx context.Context) (moved bool) {
	for _, t := range s.tasks {
		before := t.state
		if t.state == view.Waiting && s.isFree(t) {
			t.set(s.decide(t))
		}
		switch slot := slices.Index(s.busy, false); {
		case t.state == view.Delayed && before != view.Delayed:
			s.delay(ctx, t)
		case t.state == view.Queued && ctx.Err() == nil && slot >= 0:
			s.start(t, slot)
		}
		if ctx.Err() != nil && (t.state == view.Waiting || t.state == view.Queued) {
			t.set(outcome{state: view.Canceled})
		}
		moved = moved || t.state != before
	}
	return moved
}

func (t *task) set(o outcome) {
	t.state = o.state
	t.row.Set(o.state, o.detail)
}

func (s *scheduler) isFree(t *task) bool {
	for ; t.settled < len(t.After); t.settled++ {
		if earlier, ok := s.byJob[t.After[t.settled]]; ok && !earlier.state.Final() {
			return false
		}
	}
	return true
}

// decide says what becomes of a job, now that those before it are done with.
func (s *scheduler) decide(t *task) outcome {
	var failed, missing *task
	for _, j := range t.After {
		switch earlier, selected := s.byJob[j]; {
		case !selected:
		case earlier.state == view.Blocked:
			return outcome{view.Blocked, "behind " + j.Name}
		case earlier.state == view.Manual && !j.AllowFailure:
			return outcome{view.Blocked, "behind the manual job " + j.Name}
		case earlier.state == view.Canceled:
			return outcome{state: view.Canceled}
		case earlier.state == view.Failed && failed == nil:
			failed = earlier
		case t.HasNeeds && (earlier.state == view.Skipped || earlier.state == view.Manual):
			missing = earlier
		}
	}
	switch {
	case t.When == pipeline.Always:
	case missing != nil:
		return outcome{view.Skipped, "it needs " + missing.Name + ", which did not run"}
	case t.When == pipeline.OnFailure && failed == nil && !t.named:
		return outcome{view.Skipped, "it runs only after a failure"}
	case t.When != pipeline.OnFailure && failed != nil:
		return outcome{view.Skipped, failed.Name + " failed"}
	}
	switch {
	case t.When == pipeline.Manual && !t.named:
		return outcome{view.Manual, "name it to run it"}
	case t.Unsupported != "":
		return outcome{view.Skipped, t.Unsupported}
	case t.When == pipeline.Delayed && !t.named:
		return outcome{view.Delayed, "by " + t.StartIn.String() + "; name it to run it at once"}
	}
	return outcome{state: view.Queued}
}

// await runs work by itself, and then what it returns on the scheduler's goroutine.
func (s *scheduler) await(work func() (then func())) {
	s.pending++
	go func() { s.events <- work() }()
}

func (s *scheduler) delay(ctx context.Context, t *task) {
	s.await(func() func() {
		latch.Sleep(ctx, t.StartIn)
		return func() { t.set(outcome{state: view.Queued}) }
	})
}

func (s *scheduler) start(t *task, slot int) {
	s.busy[slot] = true
	t.set(outcome{state: view.Running})
	s.await(func() func() {
		result := s.run(t, slot)
		return func() {
			s.busy[slot] = false
			t.set(result)
		}
	})
}
