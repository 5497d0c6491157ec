package replicas

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Heartbeat says that a replica lives, and lists the namespaces in which it has
// objects, so that a successor needs no right to search the cluster.
type Heartbeat struct {
	replica Replica
	// onLapse hears that others may have taken this replica for dead.
	onLapse func()
	writing sync.Locker
	// stored is the object as last written, and mayExist also covers a write with no answer.
	stored   metav1.ObjectMeta
	mayExist bool

	mu       sync.Mutex
	held     map[types.NamespacedName]int
	unswept  map[string]int       // by namespace, how many objects were let go that may still exist
	visited  map[string]time.Time // by namespace, when a name was last held or let go
	draining bool
	// uid is empty unless the object is known to exist, and to list published.
	uid            types.UID
	published      []string
	beaten, lapsed time.Time
}

// Serves reports that the process which wrote a heartbeat takes over the runner's jobs. One that only finishes its own does not.
func Serves(heartbeat metav1.ObjectMeta, runner string) bool {
	runners, listed := heartbeat.Annotations[servesAnnotation]
	if !listed {
		runners = heartbeat.Labels[runnerLabel]
	}
	return heartbeat.Annotations[leftAnnotation] == "" && slices.Contains(strings.Fields(runners), runner)
}

// NewHeartbeat writes nothing yet.
func NewHeartbeat(replica Replica, onLapse func()) *Heartbeat {
	replica.Group.join(replica)
	return &Heartbeat{
		replica: replica, onLapse: onLapse, writing: replica.NewLock(),
		held: map[types.NamespacedName]int{}, unswept: map[string]int{}, visited: map[string]time.Time{},
	}
}

// Hold keeps a name from this replica's own sweeps, and its namespace in the heartbeat.
// Create the object only after Publish. Unless it is let go as deleted, a sweep follows.
func (h *Heartbeat) Hold(name types.NamespacedName) (letGo func(deleted bool)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held[name]++
	h.visit(name.Namespace)
	done := false
	return func(deleted bool) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if done {
			return
		}
		done = true
		h.visit(name.Namespace)
		if h.held[name]--; h.held[name] == 0 {
			delete(h.held, name)
		}
		if !deleted {
			h.unswept[name.Namespace]++
		}
	}
}

func (h *Heartbeat) visit(namespace string) {
	if !pod.IsJobNamespace(namespace) {
		h.visited[namespace] = h.replica.Now()
	}
}

// Holds reports whether the name is in this replica's hands.
func (h *Heartbeat) Holds(name types.NamespacedName) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.held[name] > 0
}

// Drain says that this replica takes on nothing new.
func (h *Heartbeat) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.draining = true
	h.replica.Group.leave(h.replica.Holder)
}

// Publish makes sure that a successor would look in a namespace that is held.
func (h *Heartbeat) Publish(ctx context.Context, namespace string) error {
	if h.covers(namespace) {
		return nil
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.covers(namespace) {
		return nil
	}
	return h.write(ctx, false)
}

func (h *Heartbeat) covers(namespace string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.uid != "" && h.recent() && (namespace == h.replica.Home || slices.Contains(h.published, namespace))
}

// Beat renews the heartbeat, or removes one that is not needed.
func (h *Heartbeat) Beat(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	return h.write(ctx, false)
}

// Leave tells the other replicas not to wait for the silence.
func (h *Heartbeat) Leave(ctx context.Context) error {
	h.Drain()
	h.writing.Lock()
	defer h.writing.Unlock()
	return h.write(ctx, true)
}

// IntactSince reports that no replica can have taken this one for dead since then.
func (h *Heartbeat) IntactSince(then time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.lapsed.After(then) && h.recent()
}

func (h *Heartbeat) recent() bool { return h.replica.Now().Sub(h.beaten) < silence-Interval }

// Owner refers to the heartbeat, if that can own an object in the namespace.
func (h *Heartbeat) Owner(namespace string) (metav1.OwnerReference, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: heartbeatName(h.replica.Holder), UID: h.uid}
	if h.replica.Kind == cluster.Leases {
		owner.APIVersion, owner.Kind = "coordination.k8s.io/v1", "Lease"
	}
	return owner, h.uid != "" && namespace == h.replica.Home
}

func (h *Heartbeat) namespaces() []string {
	namespaces := slices.Collect(maps.Keys(h.unswept))
	for name := range h.held {
		namespaces = append(namespaces, name.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

func (h *Heartbeat) write(ctx context.Context, leaving bool) error {
	r, began := h.replica, h.replica.Now()
	h.mu.Lock()
	namespaces := h.namespaces()
	needed := r.Group.keepsHeartbeat(r.Holder, (r.Kind == cluster.Leases || r.InRelease) && !h.draining) || len(namespaces) > 0
	// What this write drops must count as dropped from now on, whether or not it is answered.
	h.published = slices.DeleteFunc(h.published, func(namespace string) bool { return !slices.Contains(namespaces, namespace) })
	if !needed {
		h.uid = ""
	}
	h.mu.Unlock()

	var err error
	if needed {
		err = h.put(ctx, namespaces, leaving)
	} else if h.mayExist {
		err = cluster.Ignore(h.remove(ctx), apierrors.IsNotFound)
		h.stored, h.mayExist = metav1.ObjectMeta{}, err != nil
	}
	if err != nil {
		return err
	}

	h.mu.Lock()
	lapsed := h.uid != "" && (!h.recent() || h.uid != h.stored.UID)
	if lapsed {
		h.lapsed = r.Now()
	}
	h.uid, h.published, h.beaten = h.stored.UID, namespaces, began
	h.mu.Unlock()
	if lapsed {
		h.onLapse()
	}
	return nil
}

// put gets past a lost answer, and past a peer that took us for dead and deleted the object.
func (h *Heartbeat) put(ctx context.Context, namespaces []string, leaving bool) error {
	r := h.replica
	write := func(resourceVersion string) (metav1.ObjectMeta, error) {
		meta := metav1.ObjectMeta{
			Namespace: r.Home, Name: heartbeatName(r.Holder), ResourceVersion: resourceVersion,
			Labels:      map[string]string{runnerLabel: r.Runner, pod.HolderLabel: r.Holder},
			Annotations: map[string]string{timeAnnotation: r.Now().UTC().Format(time.RFC3339Nano), namespacesAnnotation: strings.Join(namespaces, " ")},
		}
		if leaving {
			meta.Annotations[leftAnnotation] = "true"
		} else {
			meta.Annotations[servesAnnotation] = strings.Join(r.Group.runners(), " ")
		}
		if r.Kind == cluster.Leases {
			return r.API.PutLease(ctx, meta, r.Holder, silence)
		}
		return r.API.PutSecret(ctx, &corev1.Secret{ObjectMeta: meta})
	}
	h.mayExist = true
	written, err := write(h.stored.ResourceVersion)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		current, unread := r.API.Get(ctx, r.Kind, r.Home, heartbeatName(r.Holder))
		if unread = cluster.Ignore(unread, apierrors.IsNotFound); unread != nil {
			return unread
		}
		written, err = write(current.ResourceVersion)
	}
	if err == nil {
		h.stored = written
	}
	return err
}

// duties is what a sweep must cover for this replica's own sake.
type duties struct {
	unswept  map[string]int
	visited  []string
	draining bool
}

func (h *Heartbeat) duties() duties {
	h.mu.Lock()
	defer h.mu.Unlock()
	return duties{maps.Clone(h.unswept), slices.Collect(maps.Keys(h.visited)), h.draining}
}

// swept keeps what was let go during the sweep, and the namespaces in which a late write may yet take effect.
func (h *Heartbeat) swept(done duties) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.visited, func(_ string, last time.Time) bool { return h.replica.Now().Sub(last) >= idleSweep })
	for namespace, count := range done.unswept {
		if h.unswept[namespace] -= count; h.unswept[namespace] == 0 {
			delete(h.unswept, namespace)
		}
	}
}

// remove names a version, since a delete that arrives late must not hit a later heartbeat, which owns records.
func (h *Heartbeat) remove(ctx context.Context) (err error) {
	r, stored := h.replica, h.stored
	if stored.ResourceVersion == "" {
		if stored, err = r.API.Get(ctx, r.Kind, r.Home, heartbeatName(r.Holder)); err != nil {
			return err
		}
	}
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &stored.ResourceVersion}}
	return r.API.Delete(ctx, r.Kind, r.Home, heartbeatName(r.Holder), unchanged)
}
