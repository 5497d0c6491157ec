package view

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A line that wrapped would throw the count of lines off, so the table is drawn with wrapping off.
const (
	wrapOff = "\x1b[?7l"
	wrapOn  = "\x1b[?7h"
)

// draw writes the pending lines where the table was, and a new table below them.
func (v *View) draw(table []string) {
	if v.pending.Len() == 0 && slices.Equal(table, v.table) {
		return
	}
	var frame bytes.Buffer
	if len(v.table) > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", len(v.table))
	}
	_, _ = v.pending.WriteTo(&frame)
	if v.table = table; len(table) > 0 {
		frame.WriteString(wrapOff + strings.Join(table, "\n") + "\n" + wrapOn)
	}
	// The jobs go on, and are cleaned up, whether or not anyone reads.
	_, _ = v.out.Write(frame.Bytes())
}

// liveTable fits in half of the screen. If it must choose, it shows running jobs, then failed ones.
func (v *View) liveTable() []string {
	shown := slices.Clone(v.rows)
	if room := max(v.screen.Height()/2-2, 1); len(shown) > room {
		ranked := slices.SortedStableFunc(slices.Values(v.rows), func(a, b *Row) int { return a.rank() - b.rank() })[:room]
		shown = slices.DeleteFunc(shown, func(r *Row) bool { return !slices.Contains(ranked, r) })
	}
	table := []string{""}
	for _, row := range shown {
		table = append(table, v.format(row))
	}
	return append(table, v.paint(dim, v.tally()))
}

func (r *Row) rank() int {
	switch {
	case r.state == Running:
		return 0
	case r.state == Failed:
		return 1
	case !r.state.Final():
		return 2
	}
	return 3
}

// Tally counts the jobs in each state, in words.
func (v *View) Tally() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.tally()
}

func (v *View) tally() string {
	var counts [len(looks)]int
	for _, row := range v.rows {
		counts[row.state]++
	}
	var parts []string
	for state, count := range counts {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", State(state)))
		}
	}
	return strings.Join(parts, ", ")
}

func (v *View) format(r *Row) string {
	return strings.TrimRight(fmt.Sprintf("%s  %-*s  %-*s  %7s  %s",
		v.paint(looks[r.state].colour, fmt.Sprintf("%-8s", r.state)), v.stageWidth, r.stage, v.nameWidth, r.name, r.elapsed(), r.detail), " ")
}

func (r *Row) elapsed() string {
	switch {
	case r.started.IsZero():
		return ""
	case r.state.Final():
		return r.ended.Sub(r.started).Round(time.Second).String()
	}
	return time.Since(r.started).Truncate(time.Second).String()
}

func (r *Row) verdict() string {
	text := r.state.String()
	if elapsed := r.elapsed(); elapsed != "" {
		text += " after " + elapsed
	}
	if r.detail != "" {
		text += ": " + r.detail
	}
	return text
}

func (v *View) paint(colour, text string) string {
	if !v.screen.Colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
