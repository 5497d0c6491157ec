package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	firstRetryPause = 250 * time.Millisecond
	refusalPatience = 10 * time.Second
)

// refusals tells a missing right from an API server that has just started, and has yet to read the Roles.
type refusals struct{ since time.Time }

func (f *refusals) mayPass(err error) bool {
	if !diagnosis.RightRefused(err) {
		f.since = time.Time{}
		return false
	}
	if f.since.IsZero() {
		f.since = time.Now()
	}
	return time.Since(f.since) < refusalPatience
}

// backoff returns a function that sleeps longer with each call, and is false once ctx has ended.
func (e *executor) backoff() func(ctx context.Context) bool {
	pause := firstRetryPause
	return func(ctx context.Context) bool {
		jittered := wait.Jitter(pause/2, 1)
		pause = min(2*pause, e.settings.EffectiveRetryBackoffMax())
		return sleep(ctx, jittered)
	}
}

// patiently makes a call that the job needs in order to start. While its cause
// may pass, a failure is a wait, and the job's log says for what.
func (r *run) patiently(ctx context.Context, doing string, call func(context.Context) error) error {
	var waiting diagnosis.Cause
	defer func() { r.countWait(waiting, "") }()
	var refused refusals
	pause := r.backoff()
	for tries := 1; ; tries++ {
		limited, stop := context.WithTimeout(ctx, cluster.CallTimeout)
		err := call(limited)
		stop()
		if _, decided := errors.AsType[*job.Failure](err); err == nil || decided || errors.Is(err, executors.ErrTakenOver) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}

		delay, limit := r.retryPolicy(err)
		switch {
		case refused.mayPass(err):
		case delay == nil:
			r.health.doubted.CompareAndSwap(false, diagnosis.RightRefused(err))
			return diagnosis.Refusal(doing, err)
		case limit > 0 && tries >= limit:
			return job.Failf(job.SystemFailure, "%s failed %d times, which is the configured limit: %v", doing, tries, err)
		case time.Now().After(r.patience()):
			return r.tiredOf(delay.For)
		case delay.Cause != waiting:
			r.countWait(waiting, delay.Cause)
			waiting = delay.Cause
			r.announce(*delay)
		}
		if waiting == diagnosis.Quota {
			r.pool.makeRoom(ctx)
		}
		if !pause(ctx) {
			return context.Cause(ctx)
		}
		if err := r.checkTenure(ctx); errors.Is(err, executors.ErrTakenOver) || r.tenure.inDoubt.Load() {
			return cmp.Or(err, r.confirmTenure(ctx))
		}
		r.voice.flush()
	}
}

// retryPolicy applies retry_limit and retry_limits. A limit of 0 is none.
func (r *run) retryPolicy(err error) (delay *diagnosis.Wait, limit int) {
	delay = diagnosis.Delay(err)
	for text, tries := range r.settings.RetryLimits {
		if strings.Contains(err.Error(), text) {
			limit = max(limit, tries)
		}
	}
	switch {
	case limit > 0 && delay == nil:
		delay = &diagnosis.Wait{Cause: diagnosis.APIServer, For: "the end of an error that retry_limits names: " + err.Error()}
	case limit == 0 && delay != nil && delay.Cause == diagnosis.APIServer:
		limit = r.settings.RetryLimit
	}
	return delay, limit
}

// countWait keeps the runner from taking jobs while one waits for quota.
func (r *run) countWait(from, to diagnosis.Cause) {
	if to == diagnosis.Quota {
		r.waitingForQuota.Add(1)
	}
	if from == diagnosis.Quota {
		r.waitingForQuota.Add(-1)
	}
}

func (r *run) announce(delay diagnosis.Wait) {
	r.observer.Waited(string(delay.Cause))
	r.log.WithField("cause", delay.Cause).Debug("The job is waiting")
	r.voice.say("Waiting for %s", delay.For)
}
