// Package heartbeat lets the replicas of a runner tell which of them live. It
// compares no clocks: a replica is dead when its object stops changing.
package heartbeat

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Interval is the time between beats, and between surveys.
	Interval = 2 * time.Second
	// silence is how long a heartbeat must stand still before its jobs are taken over.
	silence = 4 * Interval

	// HolderLabel names the process that an object belongs to.
	HolderLabel = "podrunner.dev/holder"

	runnerLabel          = "podrunner.dev/heartbeat"
	timeAnnotation       = "podrunner.dev/time"
	namespacesAnnotation = "podrunner.dev/namespaces"
	leftAnnotation       = "podrunner.dev/left"
)

// Heart is one process's heartbeat. It also lists the namespaces in which the
// process holds something, so that a successor needs no right to search the cluster.
type Heart struct {
	store          Store
	runner, holder string

	writing sync.Mutex
	version string

	mu        sync.Mutex
	holds     map[string]int
	published []string
	beaten    time.Time
	lapsed    time.Time
}

// New returns the heart of one holder among the replicas of a runner.
func New(store Store, runner, holder string) *Heart {
	return &Heart{store: store, runner: runner, holder: holder, holds: map[string]int{}}
}

// Hold announces objects in a namespace. Create them only once Publish has succeeded.
func (h *Heart) Hold(namespace string) (drop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holds[namespace]++
	return sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.holds[namespace]--; h.holds[namespace] == 0 {
			delete(h.holds, namespace)
		}
	})
}

// Publish makes sure that the stored heartbeat lists a held namespace.
func (h *Heart) Publish(ctx context.Context, namespace string) error {
	if h.lists(namespace) {
		return nil
	}
	h.writing.Lock()
	defer h.writing.Unlock()
	if h.lists(namespace) {
		return nil
	}
	return h.write(ctx, false)
}

func (h *Heart) lists(namespace string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Contains(h.published, namespace)
}

// Beat renews the heartbeat.
func (h *Heart) Beat(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	return h.write(ctx, false)
}

// Leave tells the other replicas not to wait for the silence.
func (h *Heart) Leave(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	return h.write(ctx, true)
}

// Unbroken reports that no replica can have taken this one for dead since then.
func (h *Heart) Unbroken(since time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lapsed.Before(since) && time.Since(h.beaten) < silence-Interval
}

func (h *Heart) write(ctx context.Context, leaving bool) error {
	began := time.Now()
	h.mu.Lock()
	held := slices.Sorted(maps.Keys(h.holds))
	// What this write drops must count as dropped from now on, whether or not it is answered.
	h.published = slices.DeleteFunc(h.published, func(namespace string) bool { return h.holds[namespace] == 0 })
	h.mu.Unlock()

	var err error
	if len(held) > 0 || (h.store.lasting && !leaving) {
		err = h.put(ctx, held, leaving)
	} else if h.version != "" {
		if err = h.store.remove(ctx, objectName(h.holder), metav1.DeleteOptions{}); err == nil {
			h.version = ""
		}
	}
	if err != nil {
		return err
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.beaten) >= silence-Interval {
		h.lapsed = time.Now()
	}
	h.published, h.beaten = held, began
	return nil
}

func (h *Heart) put(ctx context.Context, namespaces []string, leaving bool) error {
	meta := metav1.ObjectMeta{
		Name:            objectName(h.holder),
		ResourceVersion: h.version,
		Labels:          map[string]string{runnerLabel: h.runner, HolderLabel: h.holder},
		Annotations: map[string]string{
			timeAnnotation:       time.Now().UTC().Format(time.RFC3339Nano),
			namespacesAnnotation: strings.Join(namespaces, " "),
		},
	}
	if leaving {
		meta.Annotations[leftAnnotation] = "true"
	}
	version, err := h.store.put(ctx, meta)
	if err == nil {
		h.version = version
	}
	return err
}

func objectName(holder string) string { return "podrunner-" + holder }
