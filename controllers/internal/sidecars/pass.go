package sidecars

import (
	"context"
	"fmt"
	"time"
)

// pass restarts what it can. One workload's failure does not stop the others.
func (r *reconciler) pass(ctx context.Context, expected expectation) outcome {
	running, err := r.cluster.istiods(ctx)
	if err != nil {
		return outcome{unlisted: fmt.Errorf("list istiod's pods: %w", err)}
	}
	if why := running.awaited(r.cluster.settings); why != "" {
		r.stalls = nil
		return outcome{awaitedIstiod: why}
	}
	s, err := r.cluster.survey(ctx, expected, running)
	if err != nil {
		return outcome{unlisted: err}
	}
	o := outcome{outdated: s.leftAlone, unmet: s.unmet, unchecked: s.unchecked}
	for _, pods := range s.owners {
		o.outdated += pods.outdated
	}

	previous := r.stalls
	r.stalls = map[ref]stall{}
	for _, w := range r.cluster.workloads(ctx, s) {
		if ctx.Err() != nil {
			break
		}
		v := r.timeStall(w, r.cluster.restart(ctx, w, s), previous[w.ref], time.Now())
		r.observer.handled(ctx, w, v)
		o.count(w, v)
	}
	return o
}

// timeStall turns a wait that has lasted too long into a failure.
func (r *reconciler) timeStall(w *workload, v verdict, previous stall, now time.Time) verdict {
	switch v.action {
	case leave:
		return v
	case roll, evict:
		previous = stall{}
	}
	current := previous.advance(w.tally, now)
	r.stalls[w.ref] = current
	if deadline := r.cluster.settings.StallDeadline; v.action == await && current.duration >= deadline {
		return verdict{action: fail, why: fmt.Sprintf("it has made no progress for %s: %s", deadline, v.why)}
	}
	return v
}

func (o *outcome) count(w *workload, v verdict) {
	class := &o.user
	if w.platform {
		class = &o.platform
	}
	switch v.action {
	case fail:
		class.failed = append(class.failed, w.String())
	case roll, evict, await:
		class.underWay++
	}
}
