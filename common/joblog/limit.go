package joblog

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/plan"
)

const (
	// maxKeptEnd is the most that a log past its limit keeps of its end, which holds the error.
	maxKeptEnd = 64 << 10
	// noticeRoom is set aside for the two notices, the closing line, and the lines that the runner opens the log with.
	noticeRoom = 2 << 10
	// shortRest is the most of a line that is dropped so that the end starts with a whole one.
	shortRest = 256
)

// logEnd holds the latest lines, until it is known that they are the last.
type logEnd struct {
	lines    []byte
	dropped  int64
	released bool
}

func (l *Log) endSize() int { return int(min(maxKeptEnd, l.limit/4)) }

func (l *Log) writeWithinLimit(lines []byte) {
	if l.end == nil {
		room := l.limit - int64(l.endSize()) - noticeRoom - l.size
		if l.limit <= 0 || int64(len(lines)) <= room {
			l.write(lines)
			return
		}
		whole := bytes.LastIndexByte(lines[:max(room, 0)], '\n') + 1
		l.write(lines[:whole])
		l.notice("The log is near its limit of %d bytes, which output_limit sets. "+
			"The job goes on, and its last %d bytes of output follow when it ends.", l.limit, l.endSize())
		l.end, lines = &logEnd{}, lines[whole:]
	}
	if l.end.released {
		return
	}
	if l.end.lines = append(l.end.lines, lines...); len(l.end.lines) > 2*l.endSize() {
		l.end.trim(l.endSize(), l.timestamps)
	}
}

func (l *Log) releaseEnd() {
	if l.end == nil || l.end.released {
		return
	}
	if l.end.trim(l.endSize(), l.timestamps); l.end.dropped > 0 {
		l.notice("%d bytes of output are left out here.", l.end.dropped)
	}
	if l.timestamps && len(l.end.lines) > 0 {
		l.end.lines[stampSize-1] = ' ' // It must not be joined to the notice.
	}
	if l.write(l.end.lines); len(l.end.lines) == 0 {
		l.open, l.blank = nil, false
	}
	l.end = &logEnd{released: true}
}

// notice writes a line of its own, whatever the limit.
func (l *Log) notice(format string, args ...any) {
	var line bytes.Buffer
	if l.midLine {
		line.WriteByte('\n')
	}
	New(&line, plan.Log{Timestamps: l.timestamps}).Stream(Runner).Printf("%s", paint(yellow, fmt.Sprintf(format, args...)))
	l.write(line.Bytes())
}

// trim keeps the last size bytes at most. A long line that it cuts keeps its timestamp.
func (e *logEnd) trim(size int, timestamps bool) {
	cut := len(e.lines) - size
	if cut <= 0 {
		return
	}
	var stamp []byte
	if start := bytes.LastIndexByte(e.lines[:cut], '\n') + 1; start < cut {
		switch rest := bytes.IndexByte(e.lines[cut:], '\n'); {
		case 0 <= rest && rest < shortRest:
			cut += rest + 1
		case timestamps && rest >= 0:
			stamp, cut = e.lines[start:start+stampSize], cut+stampSize
		}
	}
	for cut < len(e.lines) && !utf8.RuneStart(e.lines[cut]) {
		cut++
	}
	e.dropped += int64(cut - len(stamp))
	e.lines = append(append(e.lines[:0], stamp...), e.lines[cut:]...)
}
