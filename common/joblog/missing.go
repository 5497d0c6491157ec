package joblog

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/plan"
)

// These functions put a notice in place of a part of a finished log. They keep
// that part's length, since runners and helper find their place in a log by offset.

var (
	wholeStamp = regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [0-9a-f]{2}[OE][ +]`)
	// A piece of a log may start within a timestamp.
	stampEnd = regexp.MustCompile(`^[-0-9T:.]{0,26}Z [0-9a-f]{2}[OE][ +]`)
)

// Replace blanks a piece of a log, but for its timestamps and line ends. The first
// line with room for the notice gets it, and told reports whether there was one.
func Replace(piece []byte, notice string) (replaced []byte, told bool) {
	replaced = bytes.Clone(piece)
	// A character that the piece holds only a part of must stay whole.
	text := replaced[:wholeRunes(replaced)]
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	for line := range bytes.Lines(text) {
		line = bytes.TrimSuffix(line[len(stampEnd.Find(line)):], []byte("\n"))
		if told {
			overwrite(line, "")
		} else {
			told = overwrite(line, notice)
		}
	}
	return replaced, told
}

// Fill gives size bytes for a part of a log that is gone, and reports whether
// the notice fits in them. next is the start of what follows that part.
func Fill(size int, next []byte, notice string) (filler []byte, told bool) {
	filler = make([]byte, size)
	line, stamp := filler, wholeStamp.Find(next)
	// With timestamps, a line can only end where the next timestamp follows.
	if size > 0 && bytes.HasPrefix(next, stamp) {
		filler[size-1], line = '\n', filler[:size-1]
	}
	if stamp != nil && len(line) >= stampSize {
		copy(line, stamp)
		line[stampSize-1], line = ' ', line[stampSize:]
	}
	return filler, overwrite(line, notice)
}

// overwrite fills a line with the notice, or else with a short mark, and then with spaces.
func overwrite(line []byte, notice string) (fits bool) {
	if notice != "" {
		notice = "WARNING: " + notice
	}
	if fits = len(notice) <= len(line); !fits {
		notice = "[missing]"
	}
	for i := copy(line, notice); i < len(line); i++ {
		line[i] = ' '
	}
	return fits
}

// Warning gives a line to add to a log, whose end so far is given.
func Warning(end []byte, text string) []byte {
	var line bytes.Buffer
	if len(end) > 0 && end[len(end)-1] != '\n' {
		line.WriteByte('\n')
	}
	New(&line, plan.Log{Timestamps: wholeStamp.Match(end)}).Stream(Runner).Warnf("%s", text)
	return line.Bytes()
}
