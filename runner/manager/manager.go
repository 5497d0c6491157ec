// Package manager takes jobs from GitLab, follows them and reports their results, for all the
// runners of a config. job.go has the steps of one job, and runner.go those of one runner.
package manager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	"github.com/podrunner/gitlab-runner/runner/sessions"
)

const (
	// answerGrace is how long a stop waits for GitLab to answer a request for a job.
	answerGrace = 10 * time.Second
	// partingGrace limits the last calls to GitLab or the cluster, when the runner must stop quickly.
	partingGrace = 2 * time.Second
)

// Options are what a Manager needs besides a config.
type Options struct {
	NewExecutor executors.Constructor
	// GitLab is the base of each runner's client options.
	GitLab  gitlab.Options
	Log     *logrus.Logger
	Metrics *metrics.Metrics
	// Sessions is nil if jobs have no web terminal.
	Sessions *sessions.Server
	// CheckEntry says why an entry must take no jobs, if so.
	CheckEntry func(context.Context, *config.Runner) error
	// ReadOrder finds what `gitlab-runner drain` has asked of a runner that goes by one of these identities.
	ReadOrder func(ctx context.Context, settings *config.Kubernetes, identities ...string) (executors.Order, error)
	// PreviousNamespaces are where the entries put their jobs before this process started. Such jobs are taken over.
	PreviousNamespaces []string
	// Release names this installation, so that it can be removed while another serves the same runners.
	Release string
	// MaxJobs, if positive, drains the Manager once it has taken that many jobs.
	MaxJobs int
	// MaxIdle, if positive, drains the Manager once it has had no job for that long.
	MaxIdle time.Duration
}

// Stop is a way to stop. None takes new jobs.
type Stop int

// The ways to stop, from the gentlest.
const (
	// Drain waits for the running jobs, however long they take.
	Drain Stop = iota + 1
	// HandOver leaves them running for another runner, and aborts those that none could find.
	HandOver
	// Abort fails them.
	Abort
)

// Manager runs the runners of one config after another.
type Manager struct {
	options Options
	config  atomic.Pointer[config.Config]
	slots   *slots
	taken   atomic.Int64
	idle    *time.Timer

	// life ends when shutdown_timeout has passed, and requests some time before.
	life, requests       context.Context
	endLife, endRequests context.CancelFunc
	// stopping is closed by any Stop, and leaving by one that does not wait for jobs.
	stopping, leaving chan struct{}
	running           sync.WaitGroup

	mu      sync.Mutex
	stop    Stop
	runners []*runner
	jobs    map[*activeJob]struct{}
}

// Start runs a config's runners until Stop.
func Start(cfg *config.Config, options Options) *Manager {
	m := &Manager{
		options: options, slots: newSlots(), jobs: map[*activeJob]struct{}{},
		stopping: make(chan struct{}), leaving: make(chan struct{}),
	}
	m.life, m.endLife = context.WithCancel(context.Background())
	m.requests, m.endRequests = context.WithCancel(m.life)
	m.config.Store(cfg)
	if options.MaxIdle > 0 {
		m.idle = time.AfterFunc(options.MaxIdle, func() {
			options.Log.Infof("No job came for %s", options.MaxIdle)
			m.Stop(Drain)
		})
	}
	m.Apply(cfg)
	return m
}

// Apply moves on to another config. An entry that changed gets a new runner,
// while its old one finishes its jobs under the old settings.
func (m *Manager) Apply(cfg *config.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.config.Swap(cfg)
	if m.stop != 0 {
		return
	}
	m.options.Metrics.SlotsResized(m.slots.resize(cfg.EffectiveConcurrent()))

	sameClients := previous.EffectiveConnectionMaxAge() == cfg.EffectiveConnectionMaxAge()
	old := m.runners
	m.runners = nil
	for _, entry := range cfg.Runners {
		// A reload is how an operator has warm pods renewed, as after a tag has moved.
		keep := sameClients && entry.Kubernetes.WarmPool.Size == 0
		for i, variant := range WithPrevious(entry, m.options.PreviousNamespaces) {
			previous := i > 0
			same := func(r *runner) bool { return keep && r.previous == previous && reflect.DeepEqual(r.entry, variant) }
			if kept := slices.IndexFunc(old, same); kept >= 0 {
				old[kept].token.pardon()
				m.runners = append(m.runners, old[kept])
				old = slices.Delete(old, kept, kept+1)
				continue
			}
			m.runners = append(m.runners, m.startRunner(variant, previous))
		}
	}
	for _, r := range old {
		r.retire()
	}
}

// WithPrevious returns an entry, and then a copy of it for each namespace that it has left.
func WithPrevious(entry *config.Runner, namespaces []string) []*config.Runner {
	entries := []*config.Runner{entry}
	for _, namespace := range namespaces {
		if namespace != entry.Kubernetes.EffectiveNamespace() && entry.CheckExecutor() == nil {
			moved := *entry
			moved.Kubernetes.Namespace = namespace
			entries = append(entries, &moved)
		}
	}
	return entries
}

func (m *Manager) startRunner(entry *config.Runner, previous bool) *runner {
	r := m.newRunner(entry, previous)
	m.running.Go(r.run)
	return r
}

// restart treats a runner's entry as changed.
func (m *Manager) restart(r *runner) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.Index(m.runners, r); i >= 0 && m.stop == 0 {
		m.runners[i] = m.startRunner(r.entry, r.previous)
		r.retire()
	}
}

// Stop begins to stop, and returns at once. After Drain, a harsher way may follow.
func (m *Manager) Stop(way Stop) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stop == 0 {
		close(m.stopping)
	}
	if m.stop >= HandOver {
		return
	}
	m.stop = way
	for _, r := range m.runners {
		r.retire()
	}
	if way >= HandOver {
		close(m.leaving)
	}
}

// Wait returns once a Stop is complete, with an error if shutdown_timeout cut it short.
func (m *Manager) Wait() error {
	defer m.endLife()
	<-m.stopping
	if m.idle != nil {
		defer m.idle.Stop()
	}
	done := make(chan struct{})
	go func() {
		m.running.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-m.leaving:
	}

	timeout := m.config.Load().EffectiveShutdownTimeout()
	defer time.AfterFunc(min(answerGrace, timeout/2), m.endRequests).Stop()
	select {
	case <-done:
		return nil
	case <-time.After(timeout):
	}
	unreported := len(m.Status().Jobs)
	m.endLife()
	select {
	case <-done:
	case <-time.After(partingGrace):
	}
	return fmt.Errorf("the stop was cut short by shutdown_timeout (%s); unfinished jobs: %d", timeout, unreported)
}

// Status describes the runners and their jobs as they are now.
func (m *Manager) Status() metrics.Status {
	m.mu.Lock()
	stop, runners, jobs := m.stop, slices.Clone(m.runners), slices.Collect(maps.Keys(m.jobs))
	m.mu.Unlock()

	status := metrics.Status{State: metrics.Running, Concurrent: m.config.Load().EffectiveConcurrent()}
	if stop == Drain {
		status.State = metrics.Draining
	} else if stop != 0 {
		status.State = metrics.Stopping
	}
	for _, r := range slices.DeleteFunc(runners, func(r *runner) bool { return r.previous }) {
		fault := r.settingsFaults.Err()
		status.Runners = append(status.Runners, metrics.RunnerStatus{
			Entry: r.entry, Problem: cmp.Or(fault, r.problem()), Misconfigured: fault != nil, Drained: r.drained.Load(),
			Requests: int(r.requests.Load()), Pollers: int(r.pollers.Load()),
		})
	}
	for _, j := range jobs {
		status.Jobs = append(status.Jobs, j.status())
	}
	slices.SortFunc(status.Jobs, func(a, b metrics.JobStatus) int { return a.Taken.Compare(b.Taken) })
	return status
}

func (m *Manager) handsOver() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stop == HandOver
}

// countTaken comes before the job's slot is free again, so that no job is taken past MaxJobs.
func (m *Manager) countTaken() {
	if m.taken.Add(1) == int64(m.options.MaxJobs) {
		m.Stop(Drain)
	}
}

func (m *Manager) track(j *activeJob) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.jobs[j] = struct{}{}
	if m.idle != nil {
		m.idle.Stop()
	}
}

func (m *Manager) untrack(j *activeJob) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.jobs, j)
	if m.idle != nil && len(m.jobs) == 0 && m.stop == 0 {
		m.idle.Reset(m.options.MaxIdle)
	}
}
