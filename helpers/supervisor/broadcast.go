//go:build linux

package supervisor

// broadcast wakes all who wait for a change. Its owner's lock guards it.
type broadcast struct{ next chan struct{} }

func (b *broadcast) wait() <-chan struct{} {
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

func (b *broadcast) notify() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
