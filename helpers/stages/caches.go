//go:build linux

package stages

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/helpers/artifacts"
	"github.com/podrunner/gitlab-runner/helpers/cache"
)

// closingTime is what a job needs for its result, once nothing else is left to do.
const closingTime = 5 * time.Second

var errPodStopping = errors.New("the pod has been told to stop")

func (p *player) restoreCaches(ctx context.Context) error {
	return p.besideTheJob(ctx, "restored", p.timeLeft()/2, nil, func(ctx context.Context) {
		_ = p.inputs.caches.Finish(ctx) // Only the end of ctx fails it.
	})
}

func (p *player) saveCaches(ctx context.Context, succeeded bool) error {
	limit := p.timeLeft() - closingTime
	if artifacts.PendingUpload(p.Plan, succeeded) {
		limit = min(limit, p.timeLeft()/2)
	} else if succeeded && p.OnPassed != nil {
		p.OnPassed()
	}
	return p.besideTheJob(ctx, "saved", limit, p.Terminated, func(ctx context.Context) { cache.Save(ctx, p.job(), succeeded) })
}

// besideTheJob runs work that the job can do without, and ends it after limit or when stop is closed.
func (p *player) besideTheJob(ctx context.Context, done string, limit time.Duration, stop <-chan struct{}, work func(context.Context)) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-stop:
			cancel(errPodStopping)
		case <-time.After(limit):
			cancel(fmt.Errorf("after %s, the job needs the rest of its time: cache fewer files, or raise its timeout", max(limit, 0).Round(time.Second)))
		case <-limited.Done():
		}
	}()
	work(limited)
	if limited.Err() != nil && ctx.Err() == nil {
		p.notices.Warnf("Not every cache is %s: %v", done, context.Cause(limited))
	}
	return context.Cause(ctx)
}
