//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/podrunner/gitlab-runner/common/joblog"
)

const (
	// maxInMemory is what a full disk may leave in memory: a log of the default output_limit fits.
	maxInMemory = 5 << 20
	// keptEnd is how much is kept of the end of output that is dropped.
	keptEnd = 64 << 10
	// pieceSize is the most that is copied to a runner at once.
	pieceSize = 64 << 10

	droppingNotice = "The pod's disk has no space for this log, so output is dropped until it has. Give the logs volume more room, or print less."
	droppedNotice  = "%d bytes of output were dropped for lack of disk space."
	lostNotice     = "Lines are missing from this log: GitLab lost them, and the pod has no copy."
)

type logFile interface {
	io.ReaderAt
	io.WriterAt
}

// spool is the job's log. Its offsets are GitLab's: the runner's own lines come
// first, then the file, and then what the disk had no room for.
type spool struct {
	file logFile

	mu      sync.Mutex
	inFile  int64
	memory  []byte
	sealed  bool
	changed broadcast

	// With the memory full too, the latest writes wait here, and older ones are dropped.
	waiting     [][]byte
	waitingSize int
	dropped     int64

	prefixSet bool
	start     int64  // the offset of prefix
	prefix    []byte // the runner's lines that GitLab may not have
}

// Write appends. It never fails: if output has to be dropped, the log says so.
func (s *spool) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed || len(data) == 0 {
		return len(data), nil
	}
	defer s.changed.notify()
	if s.moveToDisk(); len(s.memory) >= maxInMemory {
		s.hold(data)
		return len(data), nil
	}
	s.appendWaiting()
	if len(s.memory) > 0 {
		s.memory = append(s.memory, data...)
		return len(data), nil
	}
	written, _ := s.file.WriteAt(data, s.inFile)
	s.inFile, s.memory = s.inFile+int64(written), slices.Clone(data[written:])
	return len(data), nil
}

func (s *spool) moveToDisk() {
	if len(s.memory) == 0 {
		return
	}
	written, _ := s.file.WriteAt(s.memory, s.inFile)
	s.inFile, s.memory = s.inFile+int64(written), s.memory[written:]
}

// hold keeps the end of the output, since that has the cause of a failure, and the verdict.
func (s *spool) hold(data []byte) {
	s.waiting, s.waitingSize = append(s.waiting, slices.Clone(data)), s.waitingSize+len(data)
	for len(s.waiting) > 1 && s.waitingSize-len(s.waiting[0]) >= keptEnd {
		if s.dropped == 0 {
			s.memory = append(s.memory, joblog.Warning(s.memory, droppingNotice)...)
		}
		s.dropped += int64(len(s.waiting[0]))
		s.waiting, s.waitingSize = s.waiting[1:], s.waitingSize-len(s.waiting[0])
	}
}

func (s *spool) appendWaiting() {
	if s.dropped > 0 {
		// The first notice has ended the line before it.
		s.memory = append(s.memory, joblog.Warning(slices.Concat(s.waiting[0], []byte("\n")), fmt.Sprintf(droppedNotice, s.dropped))...)
	}
	for _, data := range s.waiting {
		s.memory = append(s.memory, data...)
	}
	s.waiting, s.waitingSize, s.dropped = nil, 0, 0
}

func (s *spool) seal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appendWaiting()
	s.sealed = true
	s.changed.notify()
}

// setLogPrefix fixes what comes before the helper's lines. Only the first call counts.
func (s *spool) setLogPrefix(start int64, prefix []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.prefixSet {
		s.prefixSet, s.start, s.prefix = true, start, prefix
	}
}

// end is the size of the whole log, or 0 while it may still grow.
func (s *spool) end() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sealed {
		return 0
	}
	return s.start + int64(len(s.prefix)) + s.inFile + int64(len(s.memory))
}

// follow copies the log from offset on, until its sealed end. The prefix must be set.
func (s *spool) follow(ctx context.Context, to io.Writer, offset int64) error {
	buffer := make([]byte, pieceSize)
	for {
		s.mu.Lock()
		piece, err := s.read(buffer, max(offset, s.start))
		sealed, changed := s.sealed, s.changed.wait()
		s.mu.Unlock()
		switch {
		case err != nil:
			return err
		case len(piece) == 0 && sealed:
			return nil
		case len(piece) == 0:
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		case offset < s.start:
			// GitLab had these bytes when the first runner came, so the pod never got them.
			piece, _ = joblog.Fill(int(min(s.start-offset, pieceSize)), piece, lostNotice)
		}
		if _, err := to.Write(piece); err != nil {
			return err
		}
		offset += int64(len(piece))
	}
}

// read gives the next piece from an offset that is not before start, and nothing at the end.
func (s *spool) read(buffer []byte, offset int64) ([]byte, error) {
	if offset -= s.start; offset < int64(len(s.prefix)) {
		return s.prefix[offset:], nil
	}
	if offset -= int64(len(s.prefix)); offset < s.inFile {
		size, err := s.file.ReadAt(buffer[:min(int64(len(buffer)), s.inFile-offset)], offset)
		return buffer[:size], err
	}
	return buffer[:copy(buffer, s.memory[min(offset-s.inFile, int64(len(s.memory))):])], nil
}
