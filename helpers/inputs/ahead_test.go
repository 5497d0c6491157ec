package inputs

import (
	"context"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func addTries(t *testing.T, q *Queue, attempts ...Task) *Group {
	return q.Add(t.Context(), func(jobenv.Job) (tasks []Task) {
		for _, attempt := range attempts {
			tasks = append(tasks, func(ctx context.Context, turn *Turn) error {
				return turn.Try(ctx, func(ctx context.Context) error { return attempt(ctx, turn) })
			})
		}
		return tasks
	})
}

func TestArchivesThatFitOneByOneAllArrive(t *testing.T) {
	for holder := range 3 {
		t.Run(fmt.Sprint("task ", holder, " takes the room first"), func(t *testing.T) {
			q, taken := NewQueue(stagetest.New(t).Job), latch.New()
			defer q.Close()
			var full atomic.Bool
			var tasks []Task
			for i := range 3 {
				tasks = append(tasks, func(ctx context.Context, turn *Turn) error {
					if i != holder {
						<-taken.Done
					}
					if full.Swap(true) {
						return syscall.ENOSPC
					}
					defer full.Store(false)
					taken.Set()
					return turn.Wait(ctx)
				})
			}
			assert.NoError(t, addTries(t, q, tasks...).Finish(t.Context()))
		})
	}
}

func TestAnArchiveThatNeverFitsFails(t *testing.T) {
	q := NewQueue(stagetest.New(t).Job)
	defer q.Close()
	assert.ErrorIs(t, addTries(t, q, func(context.Context, *Turn) error { return syscall.ENOSPC }).Finish(t.Context()), syscall.ENOSPC)
}

func TestArchivesThatWaitShareOneLimit(t *testing.T) {
	q := NewQueue(stagetest.New(t).Job)
	defer q.Close()
	var group *Group
	for _, c := range []struct {
		size int64
		fits bool
	}{{60, true}, {41, false}, {40, true}} {
		fits := make(chan bool, 2)
		group = addTries(t, q, func(ctx context.Context, turn *Turn) error {
			turn.hold(c.size, 100)
			fits <- ctx.Err() == nil
			return turn.Wait(ctx)
		})
		assert.Equal(t, c.fits, <-fits, c.size)
	}
	assert.NoError(t, group.Finish(t.Context()))
}
