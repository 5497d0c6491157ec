package gitlab

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
)

// maxBacklog holds a writer back, and is the most that one call carries.
const maxBacklog = 1 << 20

// backlog is the part of a job's log that GitLab does not have yet. Offsets
// count from the start of the log, which another runner may have written.
type backlog struct {
	// added has a token in it after a write.
	added chan struct{}

	mu   sync.Mutex
	room chan struct{} // closed when data shrinks; nil while nobody waits
	data []byte
	// start is the offset of data. stored is past it only while data is empty.
	start, stored int64
	// offered is the end of the furthest chunk that was taken for sending.
	offered int64
	// lost is how many bytes GitLab had and has no more. Its offsets are lower by that.
	lost int64

	crc uint32
	// foreign means that GitLab's log is not known to be the bytes that went through crc.
	foreign bool
}

func (b *backlog) write(ctx context.Context, p []byte) error {
	b.mu.Lock()
	for len(b.data) >= maxBacklog {
		if b.room == nil {
			b.room = make(chan struct{})
		}
		room := b.room
		b.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()

	b.crc = crc32.Update(b.crc, crc32.IEEETable, p)
	known := min(int64(len(p)), b.stored-b.start)
	b.start += known
	b.data = append(b.data, p[known:]...)
	select {
	case b.added <- struct{}{}:
	default:
	}
	return nil
}

func (b *backlog) unsent() (offset int64, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.start, slices.Clone(b.data)
}

func (b *backlog) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.data)
}

// next returns a chunk to send, and where it goes in GitLab's log. The chunk's bytes never change.
func (b *backlog) next(limit int) (first int64, chunk []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	chunk = b.data[:min(len(b.data), limit)]
	b.offered = max(b.offered, b.start+int64(len(chunk)))
	return b.stored - b.lost, chunk
}

// beginAt takes a log over at GitLab's size.
func (b *backlog) beginAt(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.start, b.stored, b.foreign = size, size, size > 0
}

// settle takes note of the size of GitLab's log, and returns by how much that has shrunk.
// Bytes past those sent from here are this same log, as another runner carried it.
func (b *backlog) settle(size int64) (lost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lost = b.stored - b.lost - size; lost > 0 {
		b.lost += lost
		b.foreign = true
		return lost
	}
	b.stored = size + b.lost
	b.foreign = b.foreign || b.stored > b.offered
	safe := min(b.stored-b.start, int64(len(b.data)))
	b.start += safe
	if b.data = b.data[safe:]; len(b.data) == 0 {
		b.data = nil
	}
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
	return 0
}

// digest describes the whole log, if all of it came through here.
func (b *backlog) digest() (crc uint32, size int64, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.crc, b.start + int64(len(b.data)), !b.foreign
}
