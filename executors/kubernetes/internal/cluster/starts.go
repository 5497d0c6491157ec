package cluster

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podrunner/gitlab-runner/common/latch"
)

const rewatchPause = 30 * time.Second

// Starts tells when a container has started, from the kubelet's event, which comes up to
// a second before the pod's status says so. It may miss one.
type Starts struct {
	client               *Client
	namespace, container string
	wanted               chan struct{}

	mu      sync.Mutex
	waiting map[types.UID]chan struct{}
}

// NewStarts follows the containers of one name in a namespace's pods, once it is Run.
func (c *Client) NewStarts(namespace, container string) *Starts {
	return &Starts{client: c, namespace: namespace, container: container, wanted: make(chan struct{}, 1), waiting: map[types.UID]chan struct{}{}}
}

// Run lasts until ctx ends. It opens a watch only for someone who waits, so an idle runner makes no call.
func (s *Starts) Run(ctx context.Context) {
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-s.wanted:
			s.watch(ctx)
		case <-ctx.Done():
		}
	}, rewatchPause)
}

// Await reports whether the pod's container was seen to start before ctx ended.
func (s *Starts) Await(ctx context.Context, pod types.UID) bool {
	started := make(chan struct{}, 1)
	s.mu.Lock()
	s.waiting[pod] = started
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, pod)
	}()
	latch.Signal(s.wanted)
	select {
	case <-started:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *Starts) watch(ctx context.Context) {
	events := s.client.Events(s.namespace)
	// A watch with no version would begin by reading all the namespace's events.
	now, err := events.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return
	}
	selector := fields.Set{"reason": "Started", "involvedObject.fieldPath": "spec.containers{" + s.container + "}"}
	watcher, err := events.Watch(ctx, metav1.ListOptions{ResourceVersion: now.ResourceVersion, FieldSelector: selector.String()})
	if err != nil {
		return
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && change.Type == watch.Added {
			s.mu.Lock()
			latch.Signal(s.waiting[event.InvolvedObject.UID])
			s.mu.Unlock()
		}
	}
}
