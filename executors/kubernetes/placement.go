package kubernetes

import (
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

const suffixLength = 8

// placement is one pod of a job, with its Secret of the same name.
type placement struct {
	namespace, name string
	drop            func()

	// secret is kept from its creation until it is bound to the pod.
	secret *corev1.Secret
	// offered is set before the Secret's creation is asked for, and stored once it is known.
	offered, stored       atomic.Bool
	bound, startsByItself bool
	// mayHaveRun is set before anything that lets user code start.
	mayHaveRun atomic.Bool

	pod                 atomic.Pointer[corev1.Pod] // as last seen
	started, buildEnded latch.Latch
	mourning            sync.Mutex
	mourned             []string // the services whose end the log has
	// unhealthy delivers the failure of a job that waits for the port of a service that has ended.
	unhealthy chan *job.Failure
	// output carries the lines of other containers to the helper.
	output chan wire.Line

	connection             atomic.Pointer[connection]
	attached, everAttached atomic.Bool
	dialError              atomic.Pointer[error]
	result                 atomic.Pointer[wire.Result]
}

func newPlacement(namespace, name string, drop func()) *placement {
	return &placement{namespace: namespace, name: name, drop: drop, started: latch.New(), buildEnded: latch.New(), unhealthy: make(chan *job.Failure, 1)}
}

// newPlacement names a pod that does not exist yet.
func (r *run) newPlacement() *placement {
	r.record.Suffix, r.record.WarmSince = rand.String(suffixLength), time.Time{}
	named := r.record.Objects.Named(r.record.Suffix).Pod
	return newPlacement(named.Namespace, named.Name, r.hold(named.Namespace, named.Name))
}

func (p *placement) container(name string) cluster.Container {
	return cluster.Container{Namespace: p.namespace, Pod: p.name, Name: name}
}

func (p *placement) hangUp() {
	if c := p.connection.Swap(nil); c != nil {
		c.close()
	}
}

// owner makes an object go when the pod does.
func (p *placement) owner() []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: p.name, UID: p.pod.Load().UID}}
}

// labels adds ours to those that the config and the job asked for.
func (r *run) labels(theirs map[string]string) map[string]string {
	labels := maps.Clone(theirs)
	if labels == nil {
		labels = map[string]string{}
	}
	labels[runnerLabel], labels[holderLabel] = r.identity, r.holder
	labels[jobLabel] = strconv.FormatInt(r.record.Ticket.ID, 10)
	return labels
}
