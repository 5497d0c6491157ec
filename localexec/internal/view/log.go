package view

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/common/plan"
)

const (
	longestLine = 64 << 10
	tailLines   = 8
)

// inside is the made-up address by which a pod's messages refer to this program.
var inside = strings.NewReplacer(plan.RunnerURL, "gitlab-runner exec", strings.TrimPrefix(plan.RunnerURL, "http://"), "gitlab-runner exec")

// control matches escape sequences, and the control characters but for the tab.
var control = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x00-\x08\x0a-\x1f\x7f-\x9f]`)

var colourChange = regexp.MustCompile(`^\x1b\[[0-9;]*m$`)

// clean leaves of a line what a terminal would show, less anything that moves the cursor or talks to it.
func clean(line string, keepColours bool) string {
	line = strings.TrimRight(line, "\r")
	line = line[strings.LastIndexByte(line, '\r')+1:]
	coloured := false
	line = control.ReplaceAllStringFunc(strings.ToValidUTF8(line, "\uFFFD"), func(sequence string) string {
		if keepColours && colourChange.MatchString(sequence) {
			coloured = true
			return sequence
		}
		return ""
	})
	if coloured {
		line += "\x1b[0m"
	}
	return line
}

// Log takes one attempt's log. It is an executors.Log.
type Log struct {
	row  *Row
	copy io.Writer
	// OnLine, if set, sees each line as plain text. Set it before the first Write.
	OnLine func(text string)

	mu       sync.Mutex
	partial  []byte
	size     int64
	sections sections
}

// NewLog shows a log under the job's name, and writes it to plain as text without colours.
func (r *Row) NewLog(plain io.Writer) *Log { return &Log{row: r, copy: plain} }

// Write never fails, so that a fault of the log cannot fail the job.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size += int64(len(p))
	l.partial = append(l.partial, p...)
	whole := bytes.LastIndexByte(l.partial, '\n') + 1
	if len(l.partial)-whole > longestLine {
		whole = len(l.partial)
	}
	l.show(whole)
	return len(p), nil
}

// Flush shows a last line that has no end.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.show(len(l.partial))
}

// Unsent is empty, as all that was written has arrived.
func (l *Log) Unsent() (offset int64, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size, nil
}

func (l *Log) show(size int) {
	v := l.row.view
	v.mu.Lock()
	defer v.mu.Unlock()
	var plain bytes.Buffer
	for line := range strings.Lines(string(l.partial[:size])) {
		line = strings.TrimSuffix(line, "\n")
		text := clean(line, false)
		routine := l.sections.enter(line, text)
		if !l.sections.inScript() {
			line, text = inside.Replace(line), inside.Replace(text)
		}
		plain.WriteString(text + "\n")
		if l.OnLine != nil {
			l.OnLine(text)
		}
		if l.sections.current == "step_script" {
			l.remember(text, routine)
		}
		if routine && !v.screen.Verbose {
			continue
		}
		if v.screen.Colour {
			text = clean(line, true)
		}
		v.addLine(l.row, text)
	}
	l.partial = append(l.partial[:0], l.partial[size:]...)
	_, _ = plain.WriteTo(l.copy)
	v.flushIfPlain()
}

// remember starts afresh at the heading of the script.
func (l *Log) remember(text string, isHeading bool) {
	if isHeading {
		l.row.tail = nil
	} else if text != "" {
		l.row.tail = append(l.row.tail, fmt.Sprintf("%.300s", text))
		l.row.tail = l.row.tail[max(len(l.row.tail)-tailLines, 0):]
	}
}
