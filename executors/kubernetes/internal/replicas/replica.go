// Package replicas lets the replicas of a runner tell which of them live, and finds
// what the dead have left. It compares no clocks: a replica is dead when its
// heartbeat stops changing. A wrong guess costs a takeover, and never a second run.
package replicas

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

const (
	// Interval is the time between beats, and between looks at the others' heartbeats.
	Interval = 2 * time.Second
	// silence is how long a heartbeat must stand still before its jobs are taken over.
	silence = 4 * Interval
	// BeatTimeout bounds a call that is made again at the next beat.
	BeatTimeout = 10 * time.Second
)

// What a heartbeat says is all in its metadata. Replicas of different releases read each other's.
const (
	runnerLabel          = "podrunner.dev/heartbeat"
	timeAnnotation       = "podrunner.dev/time"
	namespacesAnnotation = "podrunner.dev/namespaces"
	leftAnnotation       = "podrunner.dev/left"
	servesAnnotation     = "podrunner.dev/serves"
)

// API is the part of the API server that this package uses.
type API interface {
	List(ctx context.Context, kind cluster.Kind, namespace, selector string) ([]metav1.ObjectMeta, error)
	Get(ctx context.Context, kind cluster.Kind, namespace, name string) (metav1.ObjectMeta, error)
	Delete(ctx context.Context, kind cluster.Kind, namespace, name string, options metav1.DeleteOptions) error
	PutSecret(ctx context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error)
	PutLease(ctx context.Context, meta metav1.ObjectMeta, holder string, lasts time.Duration) (metav1.ObjectMeta, error)
}

// Replica is one [[runners]] entry of one process.
type Replica struct {
	API API
	// Home is the configured namespace. Runner is the same for all replicas, and Holder is this one's alone.
	Home, Runner, Holder string
	// Kind is that of its heartbeat: Leases, or Secrets where the Role grants none.
	Kind cluster.Kind
	// InRelease means that another release's uninstall must find this process, even when it is idle and has no Leases.
	InRelease bool
	Group     *Group
	Now       func() time.Time
	// NewLock makes a lock that is held during calls.
	NewLock func() sync.Locker
}

func heartbeatName(holder string) string { return "podrunner-" + holder }
