// Package runnerlog writes the runner's own lines in a job's log.
//
// The log has one author at a time: the runner until a helper may have heard from
// it, then the helper, and the runner again if the helper dies. While the helper is
// the author, the runner's lines go through it, so that every runner that attaches
// finds the same bytes at the same offset. A Notice is the one exception.
package runnerlog

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
)

// maxPending bounds what is kept while no helper is attached.
const maxPending = 200

var errNewAuthor = errors.New("the helper or another runner writes the log now")

// Log is safe for concurrent use.
type Log struct {
	// Waiting has a token while there are lines for the helper to Take.
	Waiting chan struct{}
	// Output carries the lines of other containers to the helper, and holds their readers back.
	Output chan wire.Line

	mu        sync.Mutex
	viaHelper bool
	pending   []wire.Line
	settings  plan.Log

	// writing is held while the destination is written to, which may block.
	writing sync.Mutex
	to      executors.Log
	header  []string
	author  *helperWriter
	// end is the log's size, once a helper has added to it.
	end     atomic.Int64
	midLine bool
	notices []Notice
}

// New writes nothing yet. The header opens a log that is empty, unless a helper is its author.
// The notices are those of earlier runners.
func New(to executors.Log, settings plan.Log, header []string, viaHelper bool, notices ...Notice) *Log {
	l := &Log{Waiting: make(chan struct{}, 1), Output: make(chan wire.Line), to: to, viaHelper: viaHelper, notices: notices}
	if offset, unsent := to.Unsent(); offset == 0 && len(unsent) == 0 && !viaHelper {
		l.header = header
	}
	l.Configure(settings)
	return l
}

// Configure sets the masks for the lines that follow.
func (l *Log) Configure(settings plan.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settings = settings
	l.settings.Limit = 0
}

// Sayf writes a plain line.
func (l *Log) Sayf(format string, args ...any) { l.Say(wire.Line{Text: fmt.Sprintf(format, args...)}) }

// Warnf writes a warning.
func (l *Log) Warnf(format string, args ...any) {
	l.Say(wire.Line{Text: fmt.Sprintf(format, args...), Warning: true})
}

// Say writes lines after the header, or keeps them for the helper.
func (l *Log) Say(lines ...wire.Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.viaHelper {
		if l.pending = append(l.pending, lines...); len(l.pending) > maxPending {
			l.pending = append(l.pending[:maxPending], wire.Line{Text: "More of the runner's own lines are left out", Warning: true})
		}
		l.signal()
		return
	}
	_ = l.write(lines).Close()
}

func (l *Log) signal() {
	if len(l.pending) > 0 {
		latch.Signal(l.Waiting)
	}
}

// write makes the runner the author, and adds the lines that were waiting and these.
func (l *Log) write(lines []wire.Line) *joblog.Log {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.midLine {
		_, _ = l.to.Write([]byte{'\n'})
	}
	log := joblog.New(l.to, l.settings)
	for _, text := range l.header {
		log.Stream(joblog.Runner).Printf("%s", text)
	}
	for _, line := range append(l.pending, lines...) {
		line.Print(log.Stream(joblog.Runner))
	}
	l.viaHelper, l.pending, l.header, l.author, l.midLine, l.notices = false, nil, nil, nil, false, nil
	l.end.Store(0)
	return log
}

// WriteDirectly makes the runner the author again, when the job has left a helper that had not begun it.
func (l *Log) WriteDirectly() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.write(nil).Close()
}

// Conclude closes the log in place of the helper.
func (l *Log) Conclude(failure *job.Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(nil).Verdict(failure)
}

// WriteViaHelper makes the helper the author.
func (l *Log) WriteViaHelper() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.viaHelper = true
	l.signal()
}

// Take returns the lines for the helper to write.
func (l *Log) Take() []wire.Line {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := l.pending
	l.pending = nil
	return lines
}

// PutBack keeps lines that could not be sent for the next stream.
func (l *Log) PutBack(lines []wire.Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.viaHelper {
		l.pending = append(lines, l.pending...)
	}
}

// Size is that of the whole log so far.
func (l *Log) Size() int64 {
	if end := l.end.Load(); end > 0 {
		return end
	}
	offset, unsent := l.to.Unsent()
	return offset + int64(len(unsent))
}

// Mask returns text as the log would show it.
func (l *Log) Mask(text string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return joblog.Mask(l.settings, text)
}

// Attach puts the log's state into a hello, and returns the writer for what that stream brings.
// The writer of an earlier stream fails from now on.
func (l *Log) Attach(hello *wire.Hello) io.Writer {
	l.writing.Lock()
	defer l.writing.Unlock()
	// A helper that has sent a byte has the log's start, and needs only the offset.
	if hello.Offset = l.end.Load(); hello.Offset == 0 {
		hello.Offset, hello.Unsent = l.to.Unsent()
	}
	l.author = &helperWriter{log: l, size: hello.Offset + int64(len(hello.Unsent))}
	if l.author.offset, l.author.due = locate(l.author.size, l.notices); len(l.notices) > 0 {
		hello.Offset, hello.Unsent = l.author.offset, nil
	}
	return l.author
}

type helperWriter struct {
	log *Log
	// size is the log's, and offset the helper's.
	size, offset int64
	// due are the notices that an earlier runner stored, and the log does not have yet.
	due []Notice
}

func (w *helperWriter) Write(piece []byte) (int, error) {
	w.log.writing.Lock()
	defer w.log.writing.Unlock()
	if w.log.author != w {
		return 0, errNewAuthor
	}
	var text []byte
	rest := piece
	for len(w.due) > 0 && w.due[0].At-w.offset < int64(len(rest)) {
		before := w.due[0].At - w.offset
		text, rest = slices.Concat(text, rest[:before], w.due[0].Text), rest[before:]
		w.offset, w.due = w.due[0].At, w.due[1:]
	}
	w.offset += int64(len(rest))
	if text != nil {
		rest = append(text, rest...)
	}
	n, err := w.log.to.Write(rest)
	if n > 0 {
		w.size += int64(n)
		w.log.end.Store(w.size)
		w.log.midLine = rest[n-1] != '\n'
	}
	return min(n, len(piece)), err
}
