// Package joblog turns output into a job's log, in the form that GitLab stores:
// masked, valid UTF-8, with timestamps and sections, and no longer than its limit.
package joblog

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// Log merges streams into one log. It and its streams are safe for concurrent use.
type Log struct {
	dst        io.Writer
	rules      *rules
	timestamps bool
	sections   bool
	limit      int64

	mu      sync.Mutex
	streams []*Stream
	open    *Stream // the stream whose unfinished line ends the log
	blank   bool    // the log ends in a line of markers alone, which any stream continues
	size    int64
	midLine bool    // dst ends in an unfinished line
	end     *logEnd // set once the log is near its limit
	err     error
}

// New starts a log. Each write to dst is whole lines, with one exception: a log
// without timestamps cannot mark a line as continued, so it writes a slow or
// long line, or one that follows a section's end, in pieces.
func New(dst io.Writer, settings plan.Log) *Log {
	return &Log{
		dst:        dst,
		rules:      newRules(settings.Masks, settings.TokenPrefixes),
		timestamps: settings.Timestamps,
		sections:   settings.Sections,
		limit:      settings.Limit,
	}
}

// Stream returns the first stream with that id.
func (l *Log) Stream(id StreamID) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.streams {
		if s.id == id {
			return s
		}
	}
	return l.addStream(id)
}

func (l *Log) addStream(id StreamID) *Stream {
	s := &Stream{log: l, id: id, masker: newScriptMasker(l.rules)}
	l.streams = append(l.streams, s)
	return s
}

// Verdict writes the closing line, which the limit does not hold back.
func (l *Log) Verdict(failure *job.Failure) {
	text := paint(green, "Job succeeded")
	if failure != nil {
		text = paint(red, "ERROR: Job failed: "+failure.Message)
	}
	runner := l.Stream(Runner)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	l.write(l.frame(nil, runner, appendValid(nil, l.rules.mask(text+"\n"))))
}

// Close flushes all streams, and returns the first error that dst gave.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	return l.err
}

func (l *Log) flush() {
	for _, s := range l.streams {
		s.flush()
	}
	l.releaseEnd()
}

// emit adds masked text to the log. The last line of it may be unfinished.
func (l *Log) emit(from *Stream, text []byte) {
	if len(text) == 0 {
		return
	}
	if !utf8.Valid(text) {
		valid := borrow()
		defer valid.release()
		valid.bytes = appendValid(valid.bytes, text)
		text = valid.bytes
	}
	out := borrow()
	defer out.release()
	out.bytes = l.frame(out.bytes, from, text)
	l.writeWithinLimit(out.bytes)
}

// stampSize is the length of "2026-03-04T09:15:02.000417Z 01O ".
const stampSize = 32

// frame appends text to out as lines of that stream.
func (l *Log) frame(out []byte, from *Stream, text []byte) []byte {
	continues, interrupts := l.open == from || l.blank, l.open != nil && l.open != from
	l.open, l.blank = nil, false
	if text[len(text)-1] != '\n' {
		l.open = from
	}
	if !l.timestamps {
		if interrupts {
			out = append(out, '\n')
		}
		return append(out, text...)
	}

	const hex = "0123456789abcdef"
	stamp := time.Now().UTC().AppendFormat(make([]byte, 0, stampSize), "2006-01-02T15:04:05.000000Z ")
	stamp = append(stamp, hex[from.id>>4], hex[from.id&15], 'O', ' ')
	first := len(out)
	for line := range bytes.Lines(text) {
		out = append(append(out, stamp...), line...)
	}
	// GitLab joins a "+" line to the one before it, whichever stream wrote that.
	if continues {
		out[first+stampSize-1] = '+'
	}
	if l.open != nil {
		out = append(out, '\n')
	}
	return out
}

func (l *Log) write(lines []byte) {
	if len(lines) == 0 {
		return
	}
	l.size, l.midLine = l.size+int64(len(lines)), lines[len(lines)-1] != '\n'
	if _, err := l.dst.Write(lines); l.err == nil {
		l.err = err
	}
}

// Mask returns a text as a log with these settings would show it, but for timestamps.
func Mask(settings plan.Log, text string) string {
	var masked strings.Builder
	log := New(&masked, plan.Log{Masks: settings.Masks, TokenPrefixes: settings.TokenPrefixes})
	log.Stream(Runner).Printf("%s", text)
	_ = log.Close()
	return strings.TrimSuffix(masked.String(), "\n")
}
