package localexec

import (
	"context"
	"slices"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// scheduler starts each job when the jobs before it allow, and a slot and its resource group are free.
type scheduler struct {
	tasks []*task
	limit int
	// run runs one job to its end, in a slot below limit that no other has meanwhile.
	run func(t *task, slot int) outcome
	// trigger makes the tasks of a job's child pipeline.
	trigger func(t *task) ([]*task, error)

	byJob   map[*pipeline.Job]*task
	busy    []bool
	holders map[string]*task
	pending int
	events  chan func()
}

// schedule returns when every task is final. Once ctx ends, no more are started.
func (s *scheduler) schedule(ctx context.Context) {
	s.byJob, s.holders, s.events = map[*pipeline.Job]*task{}, map[string]*task{}, make(chan func())
	for _, t := range s.tasks {
		s.byJob[t.Job] = t
	}
	for {
		// A job that is skipped may free one that stands before it in the list.
		if s.advance(ctx) {
			continue
		}
		if s.pending > 0 {
			(<-s.events)()
			s.pending--
		} else if !s.breakDeadlock() {
			return
		}
	}
}

// advance moves each task on as far as it can go now, and reports whether any moved.
func (s *scheduler) advance(ctx context.Context) (moved bool) {
	for _, t := range s.tasks {
		before := t.state
		if t.state == view.Waiting && s.isFree(t) {
			t.set(t.decide(s.byJob))
		}
		switch {
		case t.state == view.Delayed && before != view.Delayed:
			s.delay(ctx, t)
		case t.state == view.Queued && ctx.Err() == nil:
			s.start(ctx, t)
		case t.state == view.Running && t.children != nil && !slices.ContainsFunc(t.children, (*task).isOpen):
			t.set(t.outcomeOfChildren())
		}
		if ctx.Err() != nil && (t.state == view.Waiting || t.state == view.Queued) {
			t.set(outcome{state: view.Canceled})
		}
		moved = moved || t.state != before
	}
	return moved
}

// breakDeadlock fails a job that waits for a resource group which a trigger holds until that job has run.
func (s *scheduler) breakDeadlock() bool {
	i := slices.IndexFunc(s.tasks, func(t *task) bool { return t.state == view.Queued && t.parent != nil })
	if i >= 0 {
		t := s.tasks[i]
		t.set(outcome{view.Failed, s.holders[t.ResourceGroup].name + " holds the resource group " + t.ResourceGroup + " and waits for this job: give one of them another group"})
	}
	return i >= 0
}

func (s *scheduler) isFree(t *task) bool {
	for ; t.settled < len(t.After); t.settled++ {
		if earlier, ok := s.byJob[t.After[t.settled]]; ok && earlier.isOpen() {
			return false
		}
	}
	return true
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

// start leaves the task queued if what it takes is not free.
func (s *scheduler) start(ctx context.Context, t *task) {
	if holder := s.holders[t.ResourceGroup]; holder != nil && holder.isOpen() {
		t.row.Set(view.Queued, holder.name+" has the resource group "+t.ResourceGroup)
		return
	}
	if t.Trigger != nil {
		s.startChild(ctx, t)
	} else if slot := s.takeSlot(); slot >= 0 {
		s.startJob(t, slot)
	} else {
		return
	}
	if t.ResourceGroup != "" {
		s.holders[t.ResourceGroup] = t
	}
}

// takeSlot gives -1 if none is free.
func (s *scheduler) takeSlot() int {
	slot := slices.Index(s.busy, false)
	if slot < 0 && len(s.busy) < s.limit {
		slot, s.busy = len(s.busy), append(s.busy, false)
	}
	if slot >= 0 {
		s.busy[slot] = true
	}
	return slot
}

func (s *scheduler) startJob(t *task, slot int) {
	t.set(outcome{state: view.Running})
	s.await(func() func() {
		result := s.run(t, slot)
		return func() {
			s.busy[slot] = false
			t.set(result)
		}
	})
}

func (s *scheduler) startChild(ctx context.Context, t *task) {
	t.set(outcome{view.Running, "its child pipeline"})
	s.await(func() func() {
		children, err := s.trigger(t)
		return func() {
			t.children, s.tasks = children, append(s.tasks, children...)
			for _, child := range children {
				s.byJob[child.Job] = child
			}
			switch {
			case ctx.Err() != nil:
				t.set(outcome{state: view.Canceled})
			case err != nil:
				t.set(t.failure(err.Error()))
			case !t.Trigger.Waits:
				t.set(outcome{view.Passed, "it has started its child pipeline"})
			}
		}
	})
}
