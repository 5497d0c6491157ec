// Package view shows a running pipeline: each line of each log under its job's
// name and, on a terminal, a live table of the jobs below them.
package view

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	refreshInterval = 100 * time.Millisecond
	widestName      = 40
)

// Screen says what the output can do. The zero Screen is a file or a pipe.
type Screen struct {
	// Height returns the terminal's height in lines.
	Height func() int
	Colour bool
	// Verbose shows the lines that the runner writes for every job too.
	Verbose bool
}

// View is safe for concurrent use.
type View struct {
	out    io.Writer
	screen Screen

	mu                    sync.Mutex
	rows                  []*Row
	nameWidth, stageWidth int
	pending               bytes.Buffer
	// table is the live table as it stands on the screen.
	table  []string
	paused bool
	timer  *time.Timer
}

// Row is one job.
type Row struct {
	view           *View
	name, stage    string
	state          State
	detail         string
	started, ended time.Time
	// tail holds the last lines of the scripts of its last attempt.
	tail []string
}

// New makes a View. Close it.
func New(out io.Writer, screen Screen) *View {
	v := &View{out: out, screen: screen}
	if screen.Height != nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.timer = time.AfterFunc(refreshInterval, v.tick)
	}
	return v
}

func (v *View) tick() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.timer == nil {
		return
	}
	if !v.paused {
		v.draw(v.liveTable())
	}
	v.timer.Reset(refreshInterval)
}

// Add adds a waiting job.
func (v *View) Add(name, stage string) *Row {
	v.mu.Lock()
	defer v.mu.Unlock()
	row := &Row{view: v, name: clean(name, false), stage: clean(stage, false)}
	v.rows = append(v.rows, row)
	v.nameWidth = max(v.nameWidth, min(utf8.RuneCountInString(row.name), widestName))
	v.stageWidth = max(v.stageWidth, utf8.RuneCountInString(row.stage))
	return row
}

// Write shows whole lines that belong to no job.
func (v *View) Write(lines []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pending.Write(lines)
	v.flushIfPlain()
	return len(lines), nil
}

// Set changes the job's state. The detail says why, or what it is doing.
func (r *Row) Set(state State, detail string) {
	v := r.view
	v.mu.Lock()
	defer v.mu.Unlock()
	changed := state != r.state
	r.state, r.detail = state, clean(detail, false)
	switch {
	case !changed:
	case state == Running && r.started.IsZero():
		r.started = time.Now()
	case state.Final() || state == Delayed:
		r.ended = time.Now()
		v.addLine(r, v.paint(looks[state].colour, r.verdict()))
		v.flushIfPlain()
	}
}

func (v *View) addLine(r *Row, text string) {
	fmt.Fprintf(&v.pending, "%s %s\n", v.paint(dim, fmt.Sprintf("%-*s |", v.nameWidth, r.name)), text)
}

func (v *View) flushIfPlain() {
	if v.timer == nil && !v.paused {
		v.draw(nil)
	}
}

// Pause clears the table and holds all output back, so that something else can use the terminal.
func (v *View) Pause() (resume func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.draw(nil)
	v.paused = true
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.paused = false
		v.flushIfPlain()
	}
}

// Close removes the live table. Lines still get through.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.timer != nil {
		v.timer.Stop()
		v.timer = nil
	}
	v.draw(nil)
}

// Summarize closes the View, and leaves the last lines of each job that failed, and a table of all jobs.
func (v *View) Summarize() {
	v.Close()
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, row := range v.rows {
		if row.state == Failed && len(row.tail) > 0 {
			fmt.Fprintf(&v.pending, "\n%s\n    %s\n", v.paint(red, "The last lines of "+row.name+":"), strings.Join(row.tail, "\n    "))
		}
	}
	v.pending.WriteString("\n")
	for _, row := range v.rows {
		v.pending.WriteString(v.format(row) + "\n")
	}
	v.draw(nil)
}
