//go:build linux

package supervisor

import (
	"context"
	"io"
	"os"
	"sync"
)

// spool is the job's log. Its offsets are GitLab's: the runner's own lines come
// first, and the helper's follow.
type spool struct {
	file *os.File

	mu       sync.Mutex
	size     int64 // of the file
	sealed   bool
	changed  broadcast
	anchored bool
	start    int64  // the offset of preface
	preface  []byte // the runner's lines that GitLab may not have
}

func newSpool(path string) (*spool, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return &spool{file: file}, nil
}

// Write appends. A write that fails, on a full disk, is dropped whole, so that
// the log goes on at the start of a line when there is room again.
func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed {
		return len(data), nil
	}
	if _, err := s.file.WriteAt(data, s.size); err == nil {
		s.size += int64(len(data))
		s.changed.notify()
	}
	return len(data), nil
}

func (s *spool) seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed = true
	s.changed.notify()
}

// anchor fixes what comes before the helper's lines. Only the first call counts.
func (s *spool) anchor(start int64, preface []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.anchored {
		s.anchored, s.start, s.preface = true, start, preface
	}
}

// end is the size of the whole log, or 0 while it may still grow.
func (s *spool) end() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sealed {
		return 0
	}
	return s.start + int64(len(s.preface)) + s.size
}

// follow copies an anchored log from offset on, until its sealed end.
func (s *spool) follow(ctx context.Context, to io.Writer, offset int64) error {
	offset = max(offset-s.start, 0)
	if offset < int64(len(s.preface)) {
		if _, err := to.Write(s.preface[offset:]); err != nil {
			return err
		}
	}
	offset = max(offset-int64(len(s.preface)), 0)

	buffer := make([]byte, 64<<10)
	for {
		s.mu.Lock()
		size, sealed, changed := s.size, s.sealed, s.changed.wait()
		s.mu.Unlock()
		if offset < size {
			if _, err := io.CopyBuffer(to, io.NewSectionReader(s.file, offset, size-offset), buffer); err != nil {
				return err
			}
			offset = size
		}
		if sealed {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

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
