package gitlab

import (
	"context"
	"hash/crc32"
	"os"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/latch"
)

// maxInMemory is the size at which a write blocks, if the log cannot go to the disk.
const maxInMemory = 1 << 20

// backlog is a job's log, and how much of it GitLab has. It keeps the part that
// was sent too, as GitLab can lose it. Offsets count from the start of the log,
// which another runner may have written.
type backlog struct {
	log *logrus.Entry
	// added receives a value after each write.
	added chan struct{}

	mu         sync.Mutex
	store      logStore
	closed     bool
	diskFailed bool
	spaceFreed chan struct{} // closed when GitLab has more; nil while nobody waits
	// stored is the size of GitLab's log. It may lie before the store's start, or past its end.
	stored int64
	// offered is the end of the furthest chunk that was taken for sending.
	offered int64
	// urgentEnd is the end of the last write that must not wait for the usual pace.
	urgentEnd int64

	crc uint32
	// checksumUnknown means that GitLab's log is not known to be the bytes that went through crc.
	checksumUnknown bool
}

func (b *backlog) write(ctx context.Context, p []byte, urgent bool) error {
	b.mu.Lock()
	for !b.makeRoom() {
		if b.spaceFreed == nil {
			b.spaceFreed = make(chan struct{})
		}
		spaceFreed := b.spaceFreed
		b.mu.Unlock()
		select {
		case <-spaceFreed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	if b.closed {
		return os.ErrClosed
	}

	b.crc = crc32.Update(b.crc, crc32.IEEETable, p)
	b.store.memory = append(b.store.memory, p...)
	if urgent {
		b.urgentEnd = b.store.end()
	}
	latch.Signal(b.added)
	return nil
}

// makeRoom reports whether more fits in memory. With no disk, it drops the part that GitLab already has.
func (b *backlog) makeRoom() bool {
	if err := b.store.moveToDisk(); err != nil {
		if !b.diskFailed {
			b.log.Warnf("Cannot keep the job's log on disk, so it waits in the pod whenever GitLab is behind: %v. Point TMPDIR to a folder with room", err)
		}
		b.diskFailed = true
		if len(b.store.memory) >= maxInMemory {
			b.store.discard(b.stored)
		}
	}
	return len(b.store.memory) < maxInMemory
}

func (b *backlog) wakeWriters() {
	if b.spaceFreed != nil {
		close(b.spaceFreed)
		b.spaceFreed = nil
	}
}

// read gives up a file that cannot be read. Its part of the log is then missing like any other.
func (b *backlog) read(from, to int64) []byte {
	data, err := b.store.read(from, to)
	if err != nil {
		b.log.Warnf("Cannot read the job's log back from disk: %v", err)
		b.store.discard(b.store.start + b.store.inFile)
		data, _ = b.store.read(from, to)
	}
	return data
}

func (b *backlog) unsent() (offset int64, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data = b.read(b.stored, b.store.end())
	return b.store.end() - int64(len(data)), data
}

// size is how many bytes GitLab lacks.
func (b *backlog) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(b.store.end()-b.stored, 0)
}

func (b *backlog) isUrgent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stored < b.urgentEnd
}

// chunk is what GitLab needs next: from the offset first on, gone bytes that are not here, and then data.
type chunk struct {
	first, gone int64
	data        []byte
}

func (b *backlog) next(limit int) chunk {
	b.mu.Lock()
	defer b.mu.Unlock()
	data := b.read(b.stored, max(b.stored, b.store.start)+int64(limit))
	gone := max(b.store.start-b.stored, 0)
	b.offered = max(b.offered, b.stored+gone+int64(len(data)))
	return chunk{b.stored, gone, data}
}

// around returns the size of GitLab's log, the bytes before that, and the last of the bytes after it.
func (b *backlog) around(limit int64) (stored int64, before, last []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stored, b.read(b.stored-limit, b.stored), b.read(max(b.stored, b.store.end()-limit), b.store.end())
}

// beginAt takes a log over at GitLab's size.
func (b *backlog) beginAt(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.store.start, b.stored, b.checksumUnknown = size, size, size > 0
}

// acknowledge takes note of the size of GitLab's log. Bytes past those sent
// from here are this same log, as another runner carried it.
func (b *backlog) acknowledge(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stored = size
	b.checksumUnknown = b.checksumUnknown || size > b.offered
	b.wakeWriters()
}

// digest describes the whole log, if all of it came through here.
func (b *backlog) digest() (crc uint32, size int64, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.crc, b.store.end(), !b.checksumUnknown
}

// forgetChecksum is for a log of which GitLab may have other bytes than were written.
func (b *backlog) forgetChecksum() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.checksumUnknown = true
}

func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.store.discard(b.store.end())
	b.wakeWriters()
}
