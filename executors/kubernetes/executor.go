// Package kubernetes runs each job in a pod. The pod plays the job by itself; the
// executor places it, carries its log, and removes it. docs/architecture.md tells why.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/heartbeat"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/helperbin"
)

// The labels by which a runner finds its own objects, and no others.
const (
	runnerLabel = "podrunner.dev/runner"
	jobLabel    = "podrunner.dev/job"
	holderLabel = heartbeat.HolderLabel
)

type executor struct {
	runner   *config.Runner
	settings *config.Kubernetes
	home     string // the configured namespace
	// identity is shared by all replicas; holder is this executor's alone.
	identity, holder string
	replicated       bool
	log              *logrus.Entry
	observer         executors.Observer
	client           *cluster.Client
	helpers          helperbin.Set

	stop, drain context.CancelFunc
	background  sync.WaitGroup
	orphans     chan executors.Run
	health      *health

	// These are set before connected is closed, and are nil where a right is missing.
	connected chan struct{}
	access    access
	tracker   *cluster.Tracker
	heart     *heartbeat.Heart
	pool      *pool

	starting, waitingForQuota atomic.Int32 // jobs
	sweepDue                  atomic.Bool

	mu         sync.Mutex
	held       map[string]bool // the names of our pods and Secrets
	bareImages map[string]bool // helper images that have asked for the binary
}

// New returns the executor of one [[runners]] entry. It reaches for the cluster in the background.
func New(options executors.Options) (executors.Executor, error) {
	e, err := newExecutor(options)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	hiring, drain := context.WithCancel(life)
	e.stop, e.drain = stop, drain
	e.background.Go(func() { e.tend(life, hiring) })
	return e, nil
}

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
	holder := rand.String(12)
	return &executor{
		runner: options.Runner, settings: settings, home: settings.EffectiveNamespace(),
		identity: cmp.Or(options.Identity, "local-"+holder), holder: holder, replicated: options.Identity != "",
		log: options.Logger, observer: cmp.Or[executors.Observer](options.Observer, executors.Unobserved{}),
		client: client, helpers: helpers,
		orphans: make(chan executors.Run), health: newHealth(), connected: make(chan struct{}),
		held: map[string]bool{}, bareImages: map[string]bool{},
	}, nil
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

func (e *executor) CanHandOver() bool { return latch.Closed(e.connected) && e.heart != nil }

func (e *executor) Drain() { e.drain() }

func (e *executor) Close(ctx context.Context) {
	e.stop()
	e.background.Wait()
	if e.heart == nil {
		return
	}
	ctx, stop := context.WithTimeout(ctx, beatTimeout)
	defer stop()
	if err := e.heart.Leave(ctx); err != nil {
		e.log.WithError(err).Warn("Could not say goodbye in the cluster; other replicas will notice the silence")
	}
}

// hold keeps a name from our own reaper, and its namespace in our heartbeat.
func (e *executor) hold(namespace, name string) (drop func()) {
	dropNamespace := func() {}
	if e.heart != nil {
		dropNamespace = e.heart.Hold(namespace)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.held[name] = true
	return sync.OnceFunc(func() {
		dropNamespace()
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.held, name)
	})
}

func (e *executor) holds(name string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.held[name]
}

// selector matches the objects of all replicas of this runner.
func (e *executor) selector() string { return runnerLabel + "=" + e.identity }
