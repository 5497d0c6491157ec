package kubernetes

import (
	"context"
	"errors"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
)

const (
	maxReplacements  = 5
	replacementPause = time.Second
)

// loss is the end of a pod that another might make good.
type loss struct {
	*job.Failure
	// neverRan is the cluster's proof that the pod ran none of the job's code.
	neverRan bool
	// nextPullPolicy marks a loss that the config has planned for.
	nextPullPolicy bool
}

func (l *loss) Unwrap() error { return l.Failure }

// replace moves the job to a new pod if the old one provably ran none of its
// code. Otherwise it returns the cause.
func (r *run) replace(ctx context.Context, cause error) error {
	old := r.placement.Load()
	lost, ok := errors.AsType[*loss](cause)
	switch {
	case !ok, old.result.Load() != nil, old.mayHaveRun.Load() && !lost.neverRan:
		return cause
	case !lost.nextPullPolicy && (lost.Reason != job.SystemFailure || r.record.Replacements >= maxReplacements):
		return cause
	case time.Now().After(r.patience()):
		return cause
	}
	if err := r.confirmTenure(ctx); err != nil {
		return err
	}
	if !lost.nextPullPolicy {
		r.record.Replacements++
	}
	next, err := r.moveOn(ctx, old)
	if err != nil {
		return err
	}
	r.voice.resume()
	r.voice.warn("Nothing of the job has run, so it moves to pod %s: %s", next.name, lost.Message)
	if !lost.nextPullPolicy {
		sleep(ctx, replacementPause)
	}
	return nil
}

// moveOn stores the job anew before its old Secret goes, so that a crash loses nothing.
// Until then the old Secret is the one that shows whether the job is still ours.
func (r *run) moveOn(ctx context.Context, old *placement) (*placement, error) {
	r.safe.Store(false)
	r.epoch++
	next := r.newPlacement()
	err := r.store(ctx, next)
	if err == nil {
		err = r.confirmTenure(ctx)
	}
	switch {
	case errors.Is(err, executors.ErrTakenOver):
		r.withdraw(ctx, next)
	case errors.Is(err, executors.ErrHandOver):
		// The successor takes the newer Secret, and removes the other.
	default:
		r.placement.Store(next)
		r.remove(context.WithoutCancel(ctx), old)
	}
	return next, err
}
