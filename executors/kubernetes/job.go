package kubernetes

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
)

// What a job uses of the cluster.
type (
	recordStore interface {
		Save(context.Context, jobstore.Job) (jobstore.Saved, error)
		Delete(context.Context, types.NamespacedName) error
	}
	podPlacer interface {
		Create(ctx context.Context, j jobstore.Job, selfStart bool) (placer.Placed, error)
		Find(context.Context, jobstore.Job) (placer.Placed, error)
		DryRun(context.Context, jobstore.Job) (*corev1.Pod, error)
		MarkClaimed(context.Context, jobstore.Job)
		BindSecret(context.Context, jobstore.Job) error
		Delete(ctx context.Context, name types.NamespacedName, hasSecret bool, graceSeconds int64) error
		DeleteNamespace(ctx context.Context, name string) error
	}
	podAccess interface {
		runnerlog.API
		GetPod(ctx context.Context, namespace, name string) (cluster.PodUpdate, error)
		Dial(ctx context.Context, pod types.NamespacedName, image string, dirs wire.Dirs) (*stream.Connection, error)
		execer
		Resize(context.Context, cluster.Container, corev1.ResourceRequirements) (*corev1.Pod, error)
		Attach(ctx context.Context, to cluster.Container, streams remotecommand.StreamOptions) error
	}
	warmPods interface {
		Claim(context.Context, warmpool.Request) (*warmpool.Pod, error)
		Resize(context.Context, *warmpool.Pod, corev1.ResourceList) error
		MakeRoom(context.Context)
	}
)

// run is one job, new or adopted. Only the goroutine that calls Follow and Release
// touches it: other goroutines get copies, and send their results as messages.
type run struct {
	executor *executor
	log      *logrus.Entry
	// store and pool are nil where the executor has none.
	store   recordStore
	pool    warmPods
	placer  podPlacer
	helpers podAccess

	state lifecycle.State
	job   jobstore.Job
	// masks are those of the plan, if planned is set.
	masks   plan.Log
	planned bool
	// logClosed means that an earlier runner has written the closing line.
	logClosed bool
	io        executors.JobIO
	lines     *runnerlog.Log

	// pod is nil until the job is planned. replaced are the pods that it has left, and that may still exist.
	pod         *podInHand
	replaced    []*podInHand
	letRecordGo func(deleted bool)

	// workspace stays when the job leaves the pod that had it.
	workspace pod.Workspace

	// life ends when the runner lets go of the job.
	life      context.Context
	endLife   context.CancelFunc
	interrupt context.CancelFunc
	tasks     sync.WaitGroup
	messages  chan message
	// outcome is the Finish or the Leave that ends a loop.
	outcome  lifecycle.Action
	counted  counted
	finished *finished

	// shell is set before shellKnown. It stays nil if the job has ended without beginning.
	shell      atomic.Pointer[executors.Shell]
	shellKnown latch.Latch

	// These two are for MaySend. ownedAt is when the job was last known to be ours.
	attached atomic.Bool
	ownedAt  atomic.Pointer[time.Time]
}

// counted is how a job stands in its executor's numbers.
type counted struct {
	waitingForQuota, held bool
	// endStart is set while the job's pod counts as starting on node.
	endStart func()
	node     string
}

// message is the result of work in the background. It is dropped if that work's context has ended.
type message struct {
	ctx context.Context
	// apply runs in the loop.
	apply func() lifecycle.Event
}

func (r *run) Ticket() job.Ticket { return r.job.Ticket }

// MaySend is true once a helper has the log's start: from then on, all runners send the same bytes.
func (r *run) MaySend() bool { return r.attached.Load() || r.heartbeatIntact() }

// heartbeatIntact needs no call: nobody takes the jobs of a runner whose heartbeat goes on.
func (r *run) heartbeatIntact() bool {
	return r.executor.heartbeat == nil || r.executor.heartbeat.IntactSince(*r.ownedAt.Load())
}

func (r *run) Follow(ctx context.Context, io executors.JobIO) (*job.Failure, error) {
	r.io, r.lines = io, runnerlog.New(io.Log, r.masks, io.Header, r.job.Bound, r.job.Notices...)
	r.logClosed = r.job.Verdict != nil && r.lines.Size() > r.job.LogSize
	if !r.adopted() {
		r.log.WithField("record", r.job.Name().String()).Debug("Storing the job")
	} else if !r.logClosed {
		r.lines.Sayf("Another runner has taken this job over, and carries on")
	}
	lapsed, unsubscribe := r.executor.subscribeToLapses()
	defer unsubscribe()
	defer r.shellKnown.Set()
	first := lifecycle.Event(lifecycle.Tick{})
	if !r.heartbeatIntact() {
		first = lifecycle.Lapsed{}
	}

	if bug := guard(r.log, func() error { return r.loop(first, inputs{ctx, io.Cancel, io.Abort, io.Terminal, lapsed}) }); bug != nil && ctx.Err() == nil {
		// The state cannot be trusted any more, so all that is left to do is to clean up.
		r.endLife()
		r.life, r.endLife = context.WithCancel(context.Background())
		r.state, r.outcome = lifecycle.Begin(r.job.Ticket, time.Now()), lifecycle.Finish{Failure: job.AsFailure(bug), CloseLog: true}
	}
	r.count(false, false)
	switch outcome := r.outcome.(type) {
	case lifecycle.Finish:
		r.closeLog(ctx, outcome)
		r.remember(outcome.Failure)
		return outcome.Failure, nil
	case lifecycle.Leave:
		if outcome.TakenOver {
			r.letGo(false)
			return nil, executors.ErrTakenOver
		}
		// The job's names stay held until Close offers them, or our own sweep would take it back.
		r.stopWork()
	default:
		r.remember(job.Failf(job.Canceled, "%v", context.Cause(ctx)))
	}
	return nil, ctx.Err()
}

func (r *run) Release(ctx context.Context) {
	if r.state.Phase == lifecycle.Gone {
		return
	}
	r.reportUsage(ctx)
	if r.state.Idle() && r.job.Workspace == nil { // The next job may want the workspace.
		r.executor.starting.awaitEndOfBurst(ctx, r.state.Attempt.Pod.Node())
	}
	_ = r.loop(lifecycle.Release{}, inputs{ctx: ctx})
	left, _ := r.outcome.(lifecycle.Leave)
	r.letGo(left.Clean)
}

// inputs are where events come from, besides the job's own messages.
type inputs struct {
	ctx      context.Context
	cancel   <-chan struct{}
	abort    <-chan *job.Failure
	terminal <-chan time.Duration
	lapsed   <-chan struct{}
}

// loop runs until there is an outcome, or the context ends for another reason than a hand-over.
func (r *run) loop(event lifecycle.Event, in inputs) error {
	limits, done := lifecycle.LimitsOf(r.executor.runner), in.ctx.Done()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for r.outcome = nil; ; {
		var actions []lifecycle.Action
		var wake time.Time
		r.state, actions, wake = lifecycle.Next(r.state, event, limits, time.Now())
		r.attached.Store(r.state.Attempt.EverAttached)
		r.offerShell()
		r.count(r.state.Starting(), r.state.WaitsForQuota() && r.waitsAtHome())
		for _, action := range actions {
			r.perform(action)
		}
		if r.outcome != nil {
			return nil
		}
		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}

		for event = nil; event == nil; {
			select {
			case m := <-r.messages:
				if m.ctx.Err() == nil {
					event = m.apply()
				}
			case <-timer.C:
				event = lifecycle.Tick{}
			case <-in.cancel:
				event, in.cancel = lifecycle.Cancel{}, nil
			case reason := <-in.abort:
				event, in.abort = lifecycle.Abort{Reason: reason}, nil
			case timeout := <-in.terminal:
				event = lifecycle.Terminal{Timeout: timeout}
			case <-in.lapsed:
				event = lifecycle.Lapsed{}
			case <-done:
				if !errors.Is(context.Cause(in.ctx), executors.ErrHandOver) {
					return nil
				}
				event, done = lifecycle.HandOver{}, nil
			}
		}
	}
}

// spawn runs work in the background. A panic in it ends this job, and no other.
func (r *run) spawn(ctx context.Context, work func()) {
	r.tasks.Go(func() {
		if bug := guard(r.log, func() error { work(); return nil }); bug != nil {
			r.emit(ctx, lifecycle.Crashed{Failure: job.AsFailure(bug)})
		}
	})
}

func (r *run) post(ctx context.Context, apply func() lifecycle.Event) {
	select {
	case r.messages <- message{ctx, apply}:
	case <-ctx.Done():
	}
}

func (r *run) emit(ctx context.Context, event lifecycle.Event) {
	r.post(ctx, func() lifecycle.Event { return event })
}

// guard turns a panic into a *job.Failure. Any user can shape a job, and one that finds a bug must not stop the others.
func guard(log *logrus.Entry, work func() error) (err error) {
	defer func() {
		if bug := recover(); bug != nil {
			log.Errorf("A bug in the runner has ended a job: %v\n%s", bug, debug.Stack())
			err = executors.BugFailure(bug)
		}
	}()
	return work()
}

// count keeps the executor's numbers in step with this job.
func (r *run) count(starting, waitingForQuota bool) {
	e, c, node := r.executor, &r.counted, r.state.Attempt.Pod.Node()
	if c.endStart != nil && (!starting || node != c.node) {
		defer c.endStart()
		c.endStart = nil
	}
	if starting && c.endStart == nil {
		c.endStart, c.node = e.starting.add(node), node
	}
	if waitingForQuota && !c.waitingForQuota {
		e.waitingForQuota.Add(1)
	} else if !waitingForQuota && c.waitingForQuota {
		e.waitingForQuota.Add(-1)
	}
	c.waitingForQuota = waitingForQuota
}

// waitsAtHome tells a quota that every next job would meet from that of one team's namespace.
func (r *run) waitsAtHome() bool { return r.pod == nil || r.pod.name.Namespace == r.executor.home }

func (r *run) adopted() bool { return r.job.Epoch > 0 }

func (r *run) stopWork() {
	if r.counted.held {
		r.counted.held = false
		r.executor.held.Add(-1)
	}
	r.endLife()
	r.tasks.Wait()
	if r.pod != nil {
		r.pod.hangUp()
	}
}

// letGo ends all work on the job. What may be left of it is for the next sweep.
func (r *run) letGo(deleted bool) {
	r.stopWork()
	for _, p := range append(r.replaced, r.pod) {
		if p != nil {
			p.letGo(deleted)
		}
	}
	r.letRecordGo(deleted)
}
