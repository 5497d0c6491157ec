package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	observeTick = time.Second
	// A young pod that cannot be watched is polled quickly.
	youth, youthfulPoll = 5 * time.Second, 250 * time.Millisecond
	// A watch can stall, so one that has no news of a pod that we cannot hear is checked.
	pendingDoubt, detachedDoubt = 15 * time.Second, 3 * time.Second
	// quietStart is how long an ordinary start goes without comment.
	quietStart = 3 * time.Second
	// deletionPatience is how long after its grace period a silent pod counts as gone.
	deletionPatience = 10 * time.Second
)

// observation is the state of one pod's observer.
type observation struct {
	*run
	p         *placement
	watched   bool
	since     time.Time
	heard     time.Time
	sighted   time.Time // since when the API server has answered
	touched   bool
	scheduled bool
	disrupted bool
	announced diagnosis.Wait
	printed   []types.UID // events
}

// observe follows the pod's status, and returns once that ends the attempt.
func (r *run) observe(ctx context.Context, p *placement) error {
	o := &observation{run: r, p: p, since: time.Now(), heard: time.Now(), sighted: time.Now()}
	var news <-chan cluster.Sighting
	if r.tracker != nil && p.namespace == r.home {
		var stop func()
		news, stop = r.tracker.Follow(p.namespace, p.name)
		defer stop()
		o.watched = true
	}
	// What was seen before we followed the pod may be out of date, or it may be gone.
	err := o.tick(ctx, r.adopted || p.pod.Load() == nil)
	for err == nil {
		select {
		case sighting := <-news:
			err = o.see(ctx, sighting)
		case <-time.After(min(observeTick, o.pollInterval())):
			err = o.tick(ctx, false)
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (o *observation) pollInterval() time.Duration {
	started := o.p.started.IsSet()
	switch {
	case !o.watched && !started && time.Since(o.since) < youth:
		return youthfulPoll
	case !o.watched:
		return o.settings.EffectivePollInterval()
	case o.p.attached.Load():
		return time.Duration(1<<63 - 1)
	case started || o.p.pod.Load() == nil:
		return detachedDoubt
	}
	return pendingDoubt
}

// tick does what time calls for. No limit is enforced on an old sighting, so
// that an outage of the API server fails no job that runs.
func (o *observation) tick(ctx context.Context, look bool) error {
	if !o.p.attached.Load() {
		if err := o.checkTenure(ctx); errors.Is(err, executors.ErrTakenOver) {
			return err
		}
		o.voice.flush()
		o.commentOnWait(ctx)
	}
	if !look && time.Since(o.heard) < o.pollInterval() && o.overdue() == nil {
		return nil
	}
	sighting, err := o.client.Look(ctx, o.p.namespace, o.p.name)
	if err != nil {
		o.heard, o.sighted = time.Now(), time.Now()
		o.log.WithError(err).Debug("Cannot read the job's pod")
		return nil
	}
	// No runner attaches to a pod before it has started, so its helper has heard from none.
	if sighting.Pod != nil && diagnosis.YetToStart(sighting.Pod) && !o.p.started.IsSet() {
		o.voice.resume()
		o.p.mayHaveRun.Store(o.p.startsByItself)
	}
	return cmp.Or(o.see(ctx, sighting), o.overdue())
}

func (o *observation) see(ctx context.Context, sighting cluster.Sighting) error {
	o.heard = time.Now()
	pod := sighting.Pod
	if pod == nil {
		return o.vanished()
	}
	o.p.pod.Store(pod)
	if !o.scheduled && pod.Spec.NodeName != "" {
		o.scheduled = true
		o.reached("scheduled")
	}
	o.touched = o.touched || diagnosis.Touched(pod)
	if failure := diagnosis.CutShort(pod); failure != nil {
		// No runner gives its word to such a pod, and no kubelet confirms such a helper.
		return &loss{Failure: failure, neverRan: true}
	}
	if sighting.Gone || diagnosis.Over(pod) {
		return o.ended(pod)
	}
	if pod.DeletionTimestamp != nil && !o.p.mayHaveRun.Load() {
		return &loss{Failure: diagnosis.Disruption(pod)}
	}
	if name, failed := diagnosis.FailedPull(pod); failed && !o.p.mayHaveRun.Load() && o.record.Objects.NextPullPolicy(name) {
		return &loss{nextPullPolicy: true, Failure: job.Failf(job.DependencyFailure,
			"the image %s could not be had with pull policy %s; trying the next",
			diagnosis.Container(pod, name).Image, diagnosis.Container(pod, name).ImagePullPolicy)}
	}
	if failure := diagnosis.Stuck(pod); failure != nil {
		return failure
	}

	if !diagnosis.Started(pod) {
		o.commentOnWait(ctx)
		return nil
	}
	if !o.p.started.IsSet() {
		o.printNewEvents(ctx)
		o.reached("running")
	}
	if diagnosis.Terminated(pod, diagnosis.Build) != nil {
		o.p.buildEnded.Set()
	}
	o.p.started.Set()
	if disruption := diagnosis.Disruption(pod); disruption == nil {
		o.mournServices(ctx, o.p, pod)
	} else if !o.disrupted && pod.DeletionTimestamp != nil {
		o.disrupted = true
		o.voice.warn("The job has until %s to finish: %s", pod.DeletionTimestamp.UTC().Format(time.RFC3339), disruption.Message)
	}
	return nil
}

// vanished explains a pod whose last moments we did not see.
func (o *observation) vanished() error {
	failure := diagnosis.Lost(nil, o.record.Ticket.Timeout)
	if last := o.p.pod.Load(); last != nil {
		failure = cmp.Or(diagnosis.Disruption(last), failure)
	}
	return &loss{Failure: failure}
}

func (o *observation) ended(pod *corev1.Pod) error {
	timeout := o.record.Ticket.Timeout
	o.p.result.CompareAndSwap(nil, diagnosis.LastWords(pod, timeout))
	if failure := diagnosis.Stuck(pod); failure != nil {
		return failure
	}
	// A kubelet that restarts can refuse a pod that it has run, so its refusal proves
	// something only to the runner that has seen the pod's whole life.
	witnessed := !o.touched && (!o.adopted || pod.Spec.NodeName == "")
	return &loss{Failure: diagnosis.Lost(pod, timeout), neverRan: witnessed && diagnosis.NeverRan(pod)}
}

// overdue returns the failure of a pod that has had its time.
func (o *observation) overdue() error {
	pod, now := o.p.pod.Load(), time.Now()
	switch {
	case pod == nil:
	case pod.DeletionTimestamp != nil && !o.p.attached.Load() && now.After(pod.DeletionTimestamp.Add(deletionPatience)):
		return &loss{Failure: diagnosis.Disruption(pod)}
	case !o.p.started.IsSet():
		if latch.Closed(o.link.Cancel) {
			return errCanceled()
		}
		if now.After(o.patience()) {
			return o.tiredOf(diagnosis.Pending(pod).For)
		}
	case !o.p.mayHaveRun.Load() && now.After(o.patience()):
		return o.tiredOf("a stream to the pod" + o.p.dialProblem())
	case o.p.result.Load() == nil && now.After(later(o.record.Ticket.Deadline(), o.sighted).Add(resultPatience)):
		failure := diagnosis.Unreachable(pod, o.record.Ticket.Timeout)
		if !o.p.attached.Load() {
			failure.Message += "; the runner had no stream to the pod" + o.p.dialProblem()
		}
		return failure
	}
	return nil
}

func (o *observation) commentOnWait(ctx context.Context) {
	pod := o.p.pod.Load()
	if pod == nil || o.p.started.IsSet() || diagnosis.Started(pod) {
		return
	}
	o.printNewEvents(ctx)
	wait := diagnosis.Pending(pod)
	if wait.Cause == diagnosis.Scheduling && (strings.Contains(wait.For, "Insufficient") || strings.Contains(wait.For, "Too many pods")) {
		o.pool.makeRoom(ctx)
	}
	if wait != o.announced && (wait.Cause != diagnosis.Startup || time.Since(o.since) >= quietStart) {
		o.announced = wait
		o.announce(wait)
	}
}
