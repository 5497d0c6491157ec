package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/providers/cache"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/internal/retry"
	"github.com/podrunner/gitlab-runner/runner/metrics"
)

// runner is one [[runners]] entry as it was in one config. It lives until it is
// retired and its last job is over.
type runner struct {
	manager *Manager
	entry   *config.Runner
	log     *logrus.Entry
	metrics *metrics.Runner
	// previous means that it only takes over the jobs in a namespace which its entry has left.
	previous bool

	// run sets these.
	client   *gitlab.Client
	identity string
	executor executors.Executor
	cache    *cache.Store
	cacheErr error

	// The end of pollCtx stops requests for jobs, that of followCtx hands the
	// jobs over, and that of abortCtx aborts them with its cause.
	pollCtx, followCtx, abortCtx context.Context
	retire                       context.CancelFunc
	handOver, abort              context.CancelCauseFunc

	// work is for serve to run. A nil only waits for serve to be between two tasks.
	work chan func()
	// busy and jobEnded wake a poller.
	busy, jobEnded chan struct{}

	token                                                     tokenHealth
	entryFaults, settingsFaults, gitlabFaults, executorFaults retry.FailureTracker
	started, unverified, drained                              atomic.Bool
	requests, pollers                                         atomic.Int64
}

func (m *Manager) newRunner(entry *config.Runner, previous bool) *runner {
	log := m.options.Log.WithFields(logrus.Fields{"runner": entry.ShortToken(), "runner_name": entry.Name})
	r := &runner{
		manager: m, entry: entry, previous: previous, log: log, metrics: m.options.Metrics.Runner(entry),
		work: make(chan func()), busy: make(chan struct{}), jobEnded: make(chan struct{}, 1),
		entryFaults:    retry.FailureTracker{Log: log, Failing: "This runner cannot start", Recovered: "This runner can start now"},
		settingsFaults: retry.FailureTracker{Log: log, Failing: "Taking no jobs, as the config would fail them", Recovered: "The config is valid again, so jobs can get a pod"},
		gitlabFaults:   retry.FailureTracker{Log: log, Failing: "Cannot ask for jobs", Recovered: "GitLab answers again"},
		executorFaults: retry.FailureTracker{Log: log, Failing: "Taking no jobs for now", Recovered: "Taking jobs again"},
	}
	if previous {
		r.executorFaults.Failing = "Cannot look for jobs in the previous namespace " + entry.Kubernetes.Namespace
		r.executorFaults.Recovered = "Looking for jobs in the previous namespace " + entry.Kubernetes.Namespace
	}
	r.pollCtx, r.retire = context.WithCancel(m.life)
	r.followCtx, r.handOver = context.WithCancelCause(m.life)
	r.abortCtx, r.abort = context.WithCancelCause(m.life)
	return r
}

func (r *runner) run() {
	defer r.abort(nil)
	defer r.handOver(nil)
	if !r.usable() {
		return
	}
	r.checkSettings()
	if !r.persist(r.newClient) {
		return
	}
	defer r.client.Close()
	if !r.identify() {
		return
	}
	// If there is no answer, checkExecutor asks again before any job is taken.
	order, _ := r.readOrder(executors.OrderInterval)
	r.drained.Store(order != executors.TakeJobs)
	if !r.persist(r.newExecutor) {
		return
	}
	r.entryFaults.Succeeded()
	if r.cache, r.cacheErr = cache.New(r.entry); r.cacheErr != nil {
		r.log.Warnf("Jobs will run without a distributed cache: %v", r.cacheErr)
	} else {
		r.cache.Observe(r.manager.options.Metrics.Roles())
	}

	r.serve()

	// Even after shutdown_timeout, take a moment to offer the jobs to other runners.
	ctx, cancel := outlive(r.manager.life, partingGrace)
	defer cancel()
	r.executor.Close(ctx)
}

// usable rejects an entry that cannot work until the config is edited.
func (r *runner) usable() bool {
	err := r.entry.CheckExecutor()
	if err == nil && r.entry.Token == "" {
		err = errors.New("it has no token: run gitlab-runner register")
		if r.entry.TokenFile != "" {
			err = fmt.Errorf("it has no token: put one in %s", r.entry.TokenFile)
		}
	}
	if err != nil {
		r.entryFaults.Fatal(err)
	}
	return err == nil
}

// persist repeats a step of the start, because its files may still be mounted or corrected.
func (r *runner) persist(step func() error) bool {
	for err := step(); err != nil; err = step() {
		if !latch.Sleep(r.pollCtx, r.entryFaults.Failed(err)) {
			return false
		}
	}
	return true
}

func (r *runner) newClient() (err error) {
	options := r.manager.options.GitLab
	options.MaxConnectionAge = r.manager.config.Load().EffectiveConnectionMaxAge()
	options.Observer = r.metrics
	r.client, err = gitlab.New(r.entry, options)
	return err
}

func (r *runner) newExecutor() (err error) {
	entry := *r.entry
	if r.previous || r.drained.Load() {
		entry.Kubernetes.WarmPool.Size = 0
	}
	r.executor, err = r.manager.options.NewExecutor(executors.Options{
		Runner: &entry, Identity: r.identity, Release: r.manager.options.Release, Logger: r.log, Observer: r.metrics,
	})
	return err
}

var errAborted = job.Failf(job.Interrupted, "the runner was told to stop, and aborted the job")

// serve owns the runner's goroutines, and returns after the last of them.
func (r *runner) serve() {
	tasks, finished := 0, make(chan struct{})
	start := func(task func()) {
		tasks++
		go func() {
			task()
			finished <- struct{}{}
		}()
	}
	start(r.followOrders)
	start(r.pollAll)
	for retired, leaving, orphans := r.pollCtx.Done(), r.manager.leaving, r.executor.Orphans(); tasks > 0; {
		select {
		case task := <-r.work:
			if task != nil {
				start(task)
			}
		case orphan, ok := <-orphans:
			if !ok {
				orphans = nil
				continue
			}
			slot := r.manager.slots.occupy(r.identity, orphan.Ticket())
			start(func() { r.resumeJob(orphan, slot) })
		case <-finished:
			tasks--
		case <-retired:
			retired = nil
			r.executor.Drain()
		case <-leaving:
			leaving = nil
			r.leave()
		}
	}
}

func (r *runner) leave() {
	switch {
	case !r.manager.handsOver():
		r.abort(errAborted)
	case r.executor.CanHandOver():
		r.handOver(executors.ErrHandOver)
	default:
		r.log.Warn("Aborting this runner's jobs, as it lacks the rights that let another runner find them")
		r.abort(errAborted)
	}
}

func (r *runner) checkInterval() time.Duration {
	return r.manager.config.Load().EffectiveCheckInterval()
}

// problem is what keeps the runner from taking a job. It asks the executor, as a full runner's pollers do not.
func (r *runner) problem() error {
	if r.pollCtx.Err() != nil {
		return errors.New("stopping")
	}
	if !r.started.Load() {
		return cmp.Or(r.gitlabFaults.Err(), r.entryFaults.Err(), r.executorFaults.Err(), errors.New("starting"))
	}
	return cmp.Or(r.gitlabFaults.Err(), r.executor.Ready(r.pollCtx))
}

// outlive returns a context that ends some time after ctx does, or after now if it has.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		latch.Sleep(longer, grace)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}
