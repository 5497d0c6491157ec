package joblog

import (
	"bytes"
	"fmt"
	"time"
)

// StreamID says who wrote a line.
type StreamID uint8

// The streams that every job has.
const (
	Runner StreamID = 0x00
	Job    StreamID = 0x01
)

// An unfinished line is shown once it is this long or this old.
const (
	partialSize  = 8 << 10
	partialDelay = 500 * time.Millisecond
)

// Stream is one source of output. A secret is masked however its writes are split.
type Stream struct {
	log *Log
	id  StreamID

	// Guarded by log.mu.
	masker  scriptMasker
	partial []byte // masked, and waiting for the end of its line
	timer   *time.Timer
}

// Fork returns a new stream with the same id, for a writer that runs beside this one's.
func (s *Stream) Fork() *Stream {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.addStream(s.id)
}

// Write never fails, so that a fault of the log cannot fail the job. Log.Close reports errors.
func (s *Stream) Write(p []byte) (int, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	text := borrow()
	defer text.release()
	text.bytes = s.masker.append(append(text.bytes, s.partial...), p, false)

	ready := bytes.LastIndexByte(text.bytes, '\n') + 1
	if len(text.bytes)-ready >= partialSize {
		ready = wholeRunes(text.bytes)
	}
	s.log.emit(s, text.bytes[:ready])
	s.partial = append(s.partial[:0], text.bytes[ready:]...)
	if len(s.partial) > 0 && s.timer == nil {
		s.timer = time.AfterFunc(partialDelay, s.Sync)
	}
	return len(p), nil
}

// Sync shows the unfinished line now, but for an end that may yet become a secret.
func (s *Stream) Sync() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.stopTimer()
	ready := wholeRunes(s.partial)
	s.log.emit(s, s.partial[:ready])
	s.partial = append(s.partial[:0], s.partial[ready:]...)
}

func (s *Stream) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// Flush writes all that the stream holds back, and ends its line. Call it when
// a writer has ended: a secret that spans a Flush is not masked.
func (s *Stream) Flush() {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.flush()
}

func (s *Stream) flush() {
	s.stopTimer()
	text := s.masker.append(s.partial, nil, true)
	s.partial = nil
	if len(text) > 0 && text[len(text)-1] != '\n' || len(text) == 0 && s.log.open == s && !s.log.timestamps {
		text = append(text, '\n')
	}
	s.log.emit(s, text)
	if s.log.open == s {
		s.log.open = nil
	}
}

// Printf writes a plain line.
func (s *Stream) Printf(format string, args ...any) {
	s.say("", fmt.Sprintf(format, args...))
}

// Noticef writes a line that says what the runner does.
func (s *Stream) Noticef(format string, args ...any) {
	s.say("", paint(green, fmt.Sprintf(format, args...)))
}

// Warnf writes a line that starts with "WARNING: ".
func (s *Stream) Warnf(format string, args ...any) {
	s.say("", paint(yellow, "WARNING: "+fmt.Sprintf(format, args...)))
}

// Errorf writes a line that starts with "ERROR: ".
func (s *Stream) Errorf(format string, args ...any) {
	s.say("", paint(red, "ERROR: "+fmt.Sprintf(format, args...)))
}

// Section writes a heading, under which GitLab folds all lines until end is called.
func (s *Stream) Section(name, heading string) (end func()) {
	if !s.log.sections {
		s.say("", paint(cyan, heading))
		return func() {}
	}
	s.say(sectionMarker("start", name), paint(cyan, heading))
	return func() { s.endSection(name) }
}

// endSection leaves its line open, or GitLab would show an empty one.
func (s *Stream) endSection(name string) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.flush()
	s.log.emit(s, []byte(sectionMarker("end", name)))
	s.log.open, s.log.blank = nil, true
}

// say writes one line. The marker is ours, and a mask must not break it.
func (s *Stream) say(marker, text string) {
	line := append([]byte(marker), s.log.rules.mask(text+"\n")...)
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.flush()
	s.log.emit(s, line)
}
