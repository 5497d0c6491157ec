// Package kubernetes runs each job in a pod. The pod runs the job by itself; the
// executor places it, carries its log, and removes it. job.go has a job's loop,
// internal/lifecycle its decisions, and docs/develop/architecture.md the reasons.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/helperbin"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/history"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/warmpool"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

type executor struct {
	runner   *config.Runner
	settings *config.Kubernetes
	home     string // the configured namespace
	// identity is shared by the replicas that can take each other's jobs; holder is this executor's alone, and begins with its release's tag.
	identity, holder string
	// served means by `run`, and not by a command that ends with its jobs.
	served     bool
	inRelease  bool
	log        *logrus.Entry
	observer   executors.Observer
	client     *cluster.Client
	dialer     *stream.Dialer
	clientsFor func(token string) (podPlacer, podAccess, error)

	stop, drain context.CancelFunc
	background  sync.WaitGroup
	orphans     chan executors.Run
	health      *health

	// These are set before connected is closed, and are nil where a right is missing.
	connected    chan struct{}
	access       rbac.Access
	tracker      *cluster.Tracker
	helperStarts *cluster.Starts
	heartbeat    *replicas.Heartbeat
	store        *jobstore.Store
	pool         *warmpool.Pool
	workspaces   *workspaces.Pool
	// history is nil without an Identity.
	history      *history.Store
	leaveHistory func(context.Context)

	starting        *startingPods
	waitingForQuota atomic.Int32 // jobs
	// held counts the held pods of this runner's earlier executors too.
	held *atomic.Int32

	mu sync.Mutex
	// lapses has a channel for each job that is followed.
	lapses map[chan struct{}]bool
	warned []string
}

// NewConstructor returns the maker of one process's executors. Those that use the same
// namespace with the same credentials share their routine calls.
func NewConstructor() executors.Constructor {
	var all shared
	return func(options executors.Options) (executors.Executor, error) {
		e, err := newExecutor(options)
		if err != nil {
			return nil, err
		}
		group := all.join(e, e.client.Host())
		life, stop := context.WithCancel(context.Background())
		open, drain := context.WithCancel(life)
		e.stop, e.drain = stop, drain
		e.background.Go(func() { e.run(life, open, group) })
		return e, nil
	}
}

// shared is what one process's executors have in common. It outlasts a reload, which replaces them.
type shared struct{ groups, histories, held sync.Map }

func (s *shared) join(e *executor, host string) *replicas.Group {
	k := e.settings
	place := [...]string{host, e.home, k.Context, k.CertFile, k.BearerToken}
	held, _ := s.held.LoadOrStore(e.identity, new(atomic.Int32))
	e.held = held.(*atomic.Int32)
	if e.identity != "" {
		store, _ := s.histories.LoadOrStore(place, history.New())
		e.history = store.(*history.Store)
	}
	group, _ := s.groups.LoadOrStore(place, replicas.NewGroup(newLock))
	return group.(*replicas.Group)
}

func newLock() sync.Locker { return &sync.Mutex{} }

func newExecutor(options executors.Options) (*executor, error) {
	if err := options.Runner.CheckExecutor(); err != nil {
		return nil, err
	}
	helpers, err := helperbin.Find()
	if err != nil {
		return nil, err
	}
	settings := &options.Runner.Kubernetes
	client, err := cluster.Connect(settings)
	if err != nil {
		return nil, err
	}
	routeClientLog(options.Logger.Logger)
	e := &executor{
		runner: options.Runner, settings: settings, home: settings.EffectiveNamespace(), identity: options.Identity,
		holder: executors.ReleaseTag(options.Release) + rand.String(12),
		served: options.Identity != "", inRelease: options.Release != "",
		log: options.Logger, observer: cmp.Or[executors.Observer](options.Observer, executors.Unobserved{}),
		client: client, dialer: &stream.Dialer{Program: helpers.Open},
		orphans: make(chan executors.Run), health: newHealth(), connected: make(chan struct{}), lapses: map[chan struct{}]bool{},
		starting: newStartingPods(),
	}
	e.clientsFor = e.realClients
	return e, nil
}

// run starts what the Role allows. The warm pool ends when the executor is no longer open for jobs, and the rest with its life.
func (e *executor) run(life, open context.Context, group *replicas.Group) {
	if !e.awaitAccess(life) {
		return
	}
	served := e.served
	for _, ability := range e.access.Wanted {
		forReplicas := ability == rbac.HandOver || ability == rbac.ReapPods || ability == rbac.UseLeases || ability == rbac.KeepWarm ||
			ability == rbac.KeepHistory || ability == rbac.ResizePods || ability == rbac.KeepWorkspaces
		if lack := e.access.Lack(ability); lack != nil && (served || !forReplicas) {
			e.log.Warnf("A right is missing: %v", lack)
		}
	}
	for _, ability := range e.access.Optional {
		if lack := e.access.Lack(ability); lack != nil && served {
			e.log.Infof("A right that few jobs need is not granted: %v", lack)
		}
	}

	replica := replicas.Replica{
		API: e.client, Home: e.home, Runner: e.identity, Holder: e.holder, Kind: cluster.Secrets, InRelease: e.inRelease,
		Group: group, Now: time.Now, NewLock: newLock,
	}
	if served && e.access.Can(rbac.HandOver) {
		if e.access.Can(rbac.UseLeases) {
			replica.Kind = cluster.Leases
		}
		e.heartbeat = replicas.NewHeartbeat(replica, e.tellJobsOfLapse)
		e.store = &jobstore.Store{API: e.client, Heartbeat: e.heartbeat, Home: e.home, Runner: e.identity, Holder: e.holder}
	} else {
		// With no records, its pods would look like leftovers to a replica that has more rights.
		e.identity = "local-" + e.holder
	}
	var podGone func(*corev1.Pod)
	if e.store != nil {
		podGone = e.keepWorkspaces(life)
	}
	if e.access.Can(rbac.WatchPods) {
		e.tracker = e.client.NewTracker(e.home, e.selector())
		e.tracker.OnGone = podGone
		e.background.Go(func() { e.tracker.Run(life) })
	}
	if e.access.Can(rbac.WatchEvents) {
		e.helperStarts = e.client.NewStarts(e.home, pod.HelperContainer)
		e.background.Go(func() { e.helperStarts.Run(life) })
	}
	if served && e.access.Can(rbac.KeepWarm) {
		e.pool = e.newPool(life)
		e.background.Go(func() { e.pool.Run(open) })
	}
	if served && e.access.Can(rbac.KeepHistory) {
		e.leaveHistory = e.history.Share(life, e.client.ConfigMaps(e.home), e.log)
	}
	close(e.connected)

	e.health.set(e.beat(life, replica))
	if e.heartbeat != nil {
		context.AfterFunc(open, e.heartbeat.Drain)
		e.background.Go(func() { e.sweep(life) })
	} else {
		e.health.settle()
	}
	e.keepBeating(life, replica)
}

func (e *executor) newPool(ctx context.Context) *warmpool.Pool {
	var templates []warmpool.Template
	for _, image := range warmpool.Images(e.settings) {
		payload := planner.Sample(nil, time.Hour)
		payload.Image.Name = image
		var template warmpool.Template
		sample, err := SamplePod(ctx, e.runner, payload)
		if err == nil {
			template, err = warmpool.TemplateOf(sample.objects)
		}
		if err != nil {
			e.log.WithError(err).WithField("image", image).Warn("No warm pods can be kept")
			continue
		}
		templates = append(templates, template)
	}
	return warmpool.New(warmpool.Config{
		Client: e.client, Tracker: e.tracker, Settings: e.settings, Runner: e.identity, Holder: e.holder, Log: e.log,
		Hold: e.hold, Publish: e.publish, Dial: helpers{e.client, e.dialer}.Dial,
	}, templates)
}

// Target names the kubeconfig context that the settings lead to, and that context's namespace.
func Target(settings *config.Kubernetes) (context, namespace string, err error) {
	return cluster.Target(settings)
}

func (e *executor) Ready(ctx context.Context) error {
	if err := e.health.await(ctx); err != nil {
		return err
	}
	if e.waitingForQuota.Load() > 0 {
		return errors.New("the namespace's quota is full, and a job is waiting for room")
	}
	return nil
}

func (e *executor) Orphans() <-chan executors.Run { return e.orphans }

func (e *executor) CanHandOver() bool { return latch.Closed(e.connected) && e.heartbeat != nil }

func (e *executor) Drain() { e.drain() }

func (e *executor) Close(ctx context.Context) {
	keepsWorkspaces := e.CanHandOver() && e.access.Can(rbac.KeepWorkspaces)
	if keepsWorkspaces {
		e.awaitLastPods(ctx)
	}
	e.stop()
	e.background.Wait()
	if keepsWorkspaces {
		defer e.freeLastWorkspaces(ctx)
	}
	if e.leaveHistory != nil {
		defer e.leaveHistory(ctx) // after the hand-over, which is more urgent
	}
	if e.heartbeat == nil {
		return
	}
	ctx, stop := context.WithTimeout(ctx, replicas.BeatTimeout)
	defer stop()
	if err := e.heartbeat.Leave(ctx); err != nil {
		e.log.WithError(err).Warn("Could not tell the other replicas that this one has stopped; they will notice when its heartbeat stops")
	}
}

// hold keeps a name from this executor's own sweeps.
func (e *executor) hold(name types.NamespacedName) (letGo func(deleted bool)) {
	if e.heartbeat == nil {
		return func(bool) {}
	}
	return e.heartbeat.Hold(name)
}

func (e *executor) publish(ctx context.Context, namespace string) error {
	if e.heartbeat == nil {
		return nil
	}
	return e.heartbeat.Publish(ctx, namespace)
}

// subscribeToLapses delivers a token whenever other replicas may have taken this one for dead.
func (e *executor) subscribeToLapses() (lapsed <-chan struct{}, stop func()) {
	tokens := make(chan struct{}, 1)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lapses[tokens] = true
	return tokens, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.lapses, tokens)
	}
}

func (e *executor) tellJobsOfLapse() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for tokens := range e.lapses {
		latch.Signal(tokens)
	}
}

// maxWarnings is above what a config gives, and bounds those that quote a job's variables.
const maxWarnings = 100

// warnOnce is for what every job would find again.
func (e *executor) warnOnce(warning string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Contains(e.warned, warning) && len(e.warned) < maxWarnings {
		e.warned = append(e.warned, warning)
		e.log.Warn(warning)
	}
}

// selector matches the objects of all replicas of this runner.
func (e *executor) selector() string { return pod.RunnerLabel + "=" + e.identity }
