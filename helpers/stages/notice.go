//go:build linux

package stages

import (
	"context"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// The end of a notice is kept for saving, in three equal parts: for the script to stop, for after_script, and for artifacts.
const (
	scriptStops = iota
	scriptIsKilled
	afterScriptIsKilled
	parts
)

// Notice is the time that a pod has left once it is told to stop.
type Notice struct {
	mu     sync.Mutex
	began  time.Time
	length time.Duration
	timers []*time.Timer
	due    [parts]latch.Latch
}

// NewNotice returns one that has not been given.
func NewNotice() *Notice {
	return &Notice{due: [parts]latch.Latch{latch.New(), latch.New(), latch.New()}}
}

// noticeTimes says when each part begins.
func noticeTimes(length time.Duration) (times [parts]time.Duration) {
	saving := plan.SavingTime(length)
	for i := range times {
		times[i] = length - saving + time.Duration(i)*saving/parts
	}
	return times
}

// Give counts from its first call, and keeps the shortest length.
func (n *Notice) Give(length time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.began.IsZero() {
		n.began = time.Now()
	} else if length >= n.length {
		return
	}
	for _, timer := range n.timers {
		timer.Stop()
	}
	if n.length, n.timers = length, nil; plan.SavingTime(length) == 0 {
		return
	}
	for part, after := range noticeTimes(length) {
		n.timers = append(n.timers, time.AfterFunc(time.Until(n.began.Add(after)), n.due[part].Set))
	}
}

// until gives a context that ends when that part begins.
func (n *Notice) until(ctx context.Context, part int) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-n.due[part].Done:
			cancel(job.Failf(job.SystemFailure, "the pod is about to be stopped").Because(job.CauseEvicted))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
