// Package latch has an event that happens once, however often it is set, a signal that never waits, and a sleep that a context ends.
package latch

import "sync"

// Latch is such an event.
type Latch struct {
	Done <-chan struct{}
	Set  func()
}

// New returns a Latch that is not set.
func New() Latch {
	done := make(chan struct{})
	return Latch{done, sync.OnceFunc(func() { close(done) })}
}

// IsSet does not wait.
func (l Latch) IsSet() bool { return Closed(l.Done) }

// Closed is IsSet for a channel that is only ever closed.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Signal wakes a channel's reader without waiting for it. It does nothing to a channel that is full or nil.
func Signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
