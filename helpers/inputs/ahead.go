package inputs

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// maxAhead bounds the bytes of all archives that wait for their turn. A pod that passes a limit on its storage is evicted, with no error to react to.
const maxAhead = 1 << 30

var errTooEarly = errors.New("there is no room for the archive before its turn")

// earlyTry is a try that began before its turn.
type earlyTry struct {
	turn   *Turn
	cancel context.CancelCauseFunc
	ended  latch.Latch
	// bytes is the size of its archive. The queue's lock guards it.
	bytes int64
}

// Try makes one attempt at an input. If work ahead of its turn, this task's or another's, leaves too little
// room, the attempt is made again at its turn. So it must free all that it holds before it returns.
func (t *Turn) Try(ctx context.Context, attempt func(context.Context) error) error {
	if !t.queue.inOrder.Load() {
		tooEarly, err := t.tryNow(ctx, attempt)
		if errors.Is(err, archive.ErrNotUndone) || !tooEarly && (!projectfiles.NoRoom(err) || !t.queue.StopWorkingAhead()) {
			return err
		}
	}
	if err := t.Wait(ctx); err != nil {
		return err
	}
	if t.queue.inOrder.Load() {
		t.queue.StopWorkingAhead() // Another's call may not have freed all yet.
	}
	return attempt(ctx)
}

func (t *Turn) tryNow(ctx context.Context, attempt func(context.Context) error) (tooEarly bool, err error) {
	if t.Come() {
		return false, attempt(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	q, try := t.queue, &earlyTry{turn: t, cancel: cancel, ended: latch.New()}
	defer try.ended.Set()
	q.mu.Lock()
	q.early, t.early = append(q.early, try), try
	q.mu.Unlock()
	if q.inOrder.Load() {
		return true, nil
	}
	err = attempt(ctx)
	return err != nil && errors.Is(context.Cause(ctx), errTooEarly), err
}

// hold notes the size of the task's archive. It ends an early try with which the archives that wait would pass limit.
func (t *Turn) hold(size, limit int64) {
	if t.Come() || t.early == nil {
		return
	}
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.early.bytes = size
	for _, try := range t.queue.early {
		if !try.turn.Come() && !try.ended.IsSet() {
			limit -= try.bytes
		}
	}
	if limit < 0 {
		t.early.bytes = 0
		t.early.cancel(errTooEarly)
	}
}

// roomAhead leaves three quarters of the free room to git, and to the input whose turn it is.
func roomAhead(j jobenv.Job) int64 {
	var stat unix.Statfs_t
	if dir, err := projectfiles.TempDir(j); err != nil || unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return maxAhead
	}
	return int64(min(stat.Bavail*uint64(stat.Bsize)/4, maxAhead))
}

// StopWorkingAhead returns when the tasks whose turn has not come have freed their room and memory. From then
// on, each waits for its turn. It reports whether any has ever worked ahead. Any goroutine may call it.
func (q *Queue) StopWorkingAhead() bool {
	q.inOrder.Store(true)
	q.mu.Lock()
	early := slices.Clone(q.early)
	q.mu.Unlock()
	for _, try := range early {
		if !try.turn.Come() {
			try.cancel(errTooEarly)
			<-try.ended.Done
		}
	}
	return len(early) > 0
}
