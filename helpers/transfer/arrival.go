package transfer

import (
	"context"
	"io"
	"os"
	"sync"
)

// Arrival is a file that can be read while it is being downloaded.
type Arrival struct {
	file *os.File
	size int64
	// grown is told of each write, if the size is not known.
	grown func(size int64)

	mu      sync.Mutex
	changed sync.Cond
	spans   []*span
	err     error
}

// span is a part of the file, of which the bytes before next have arrived.
type span struct {
	arrival          *Arrival
	start, next, end int64
}

// newArrival counts spans from the end, so that the last one is long enough for a zip's index.
func newArrival(file *os.File, size, spanSize int64) *Arrival {
	a := &Arrival{file: file, size: size}
	a.changed.L = &a.mu
	for start, end := int64(0), (size-1)%spanSize+1; start < size; start, end = end, end+spanSize {
		a.spans = append(a.spans, &span{a, start, start, end})
	}
	return a
}

// Size is negative if the server did not state it. There is then no Content.
func (a *Arrival) Size() int64 { return a.size }

// OnSize has tell called with the size: now, or else as the bytes arrive. It is for the begin of Receive.
func (a *Arrival) OnSize(tell func(size int64)) {
	if a.size < 0 {
		a.grown = tell
	} else {
		tell(a.size)
	}
}

// Content waits for the bytes that it is asked for, until the download fails or ctx ends.
func (a *Arrival) Content(ctx context.Context) *io.SectionReader {
	context.AfterFunc(ctx, func() { a.update(func() {}) })
	return io.NewSectionReader(waitingReader{ctx, a}, 0, a.size)
}

func (a *Arrival) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.changed.Broadcast()
}

func (a *Arrival) await(ctx context.Context, start, end int64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.spans {
		for s.end > start && s.start < end && s.next < min(end, s.end) && a.err == nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			a.changed.Wait()
		}
	}
	return a.err
}

type waitingReader struct {
	ctx     context.Context
	arrival *Arrival
}

func (r waitingReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.arrival.await(r.ctx, offset, offset+int64(len(p))); err != nil {
		return 0, err
	}
	return r.arrival.file.ReadAt(p, offset)
}

func (s *span) Write(p []byte) (int, error) {
	n, err := s.arrival.file.WriteAt(p, s.next)
	s.arrival.update(func() { s.next += int64(n) })
	if s.arrival.grown != nil {
		s.arrival.grown(s.next)
	}
	return n, err
}

func (s *span) fill(body io.Reader) error {
	_, err := io.CopyBuffer(s, io.LimitReader(body, s.end-s.start), make([]byte, receiveBuffer))
	if err == nil && s.next < s.end {
		return Again(io.ErrUnexpectedEOF)
	}
	return err
}
