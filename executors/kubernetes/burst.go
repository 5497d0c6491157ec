package kubernetes

import (
	"context"
	"sync"
	"time"
)

const (
	// burstSize is how many pods start at once before the nodes' CPU is what holds them back.
	burstSize = 8
	// maxLinger is how long a finished job's pod may stay for the sake of those that are starting.
	maxLinger = 10 * time.Second
)

// startingPods counts an executor's pods that have yet to start, by node. Those that have no node yet count under "".
type startingPods struct {
	mu     sync.Mutex
	byNode map[string]int
	// crowded has, for a node that still has a pod starting, when it last had a burst.
	crowded map[string]time.Time
	changed chan struct{}
}

func newStartingPods() *startingPods {
	return &startingPods{byNode: map[string]int{}, crowded: map[string]time.Time{}, changed: make(chan struct{})}
}

// add returns the function that takes the pod out of the count again.
func (s *startingPods) add(node string) (remove func()) {
	s.change(node, 1)
	return func() { s.change(node, -1) }
}

func (s *startingPods) change(node string, by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.byNode[node] += by; {
	case s.byNode[node] == 0:
		delete(s.byNode, node)
		delete(s.crowded, node)
	case s.byNode[node] > burstSize:
		s.crowded[node] = time.Now()
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *startingPods) total() (pods int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.byNode {
		pods += count
	}
	return pods
}

// awaitEndOfBurst puts off the removal of a pod, which costs its node as much CPU as a start.
// It ends at once for a job that has no node yet, since that one may need the room.
func (s *startingPods) awaitEndOfBurst(ctx context.Context, node string) {
	s.mu.Lock()
	ctx, stop := context.WithDeadline(ctx, s.crowded[node].Add(maxLinger))
	s.mu.Unlock()
	defer stop()
	for ctx.Err() == nil {
		s.mu.Lock()
		worthWaiting, changed := s.byNode[node] > 0 && s.byNode[""] == 0, s.changed
		s.mu.Unlock()
		if !worthWaiting {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
