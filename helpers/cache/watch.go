package cache

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

// watch gives a context that ends with the first error of check, which it calls after each period until stop returns.
func watch(ctx context.Context, period time.Duration, check func() error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for latch.Sleep(ctx, period) {
			if err := check(); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() { cancel(nil); watcher.Wait() }
}

// withinMemory ends work before the kernel would end the helper, and with it the job.
func withinMemory(ctx context.Context, j jobenv.Job, work func(context.Context) error) error {
	if j.Memory.Limit == 0 {
		return work(ctx)
	}
	ctx, stop := watch(ctx, 10*time.Millisecond, func() error {
		if j.Memory.Used() > j.Memory.Limit/100*85 {
			return fmt.Errorf("it needs more than the helper's %s of memory: cache fewer files, or raise helper_memory_limit", transfer.Size(j.Memory.Limit))
		}
		return nil
	})
	defer stop()
	err := work(ctx)
	if ctx.Err() != nil {
		debug.FreeOSMemory() // The next cache starts with what this one held.
	}
	return err
}
