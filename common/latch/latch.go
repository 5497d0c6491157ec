// Package latch has an event that happens once, however often it is set, and a sleep that a context ends.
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
