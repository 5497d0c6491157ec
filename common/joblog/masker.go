package joblog

import (
	"bytes"
	"cmp"
	"slices"
)

const masked = "[MASKED]"

// harmless is how many of a secret's first bytes may show. Much output ends as some secret begins.
const harmless = 3

// A span is where a secret lies in the masker's input.
type span struct {
	// start is negative once the span's "[MASKED]" has been written.
	start, end int
	// grows, if set, holds the bytes that extend the span.
	grows *byteSet
}

func (s *span) grow(text []byte) {
	for s.grows != nil && s.end < len(text) && s.grows[text[s.end]] {
		s.end++
	}
}

// masker hides the secrets in one stream. All rules look at the original text,
// and secrets that overlap become one "[MASKED]", so no part of either shows.
type masker struct {
	rules *rules
	held  []byte // the end of the input, where a needle may have begun
	shown int    // how many bytes of held pause has written
	spans []span // those that reach into held or beyond, by offset in held
}

// append adds to dst all of the input that is known to be safe. With last, no more input follows.
func (m *masker) append(dst, text []byte, last bool) []byte {
	if len(m.held) > 0 {
		joined := borrow()
		defer joined.release()
		joined.bytes = append(append(joined.bytes, m.held...), text...)
		text = joined.bytes
	}
	for i := range m.spans {
		m.spans[i].grow(text)
	}
	settled := m.scan(text, last)
	dst = m.render(dst, text[:settled])
	if last {
		m.held, m.shown, m.spans = nil, 0, nil
	} else {
		m.carry(text, settled)
	}
	return dst
}

// pause comes before other text is written to dst. What may be the start of a secret stays held, to be matched with later input.
func (m *masker) pause(dst []byte) []byte {
	// Each line of a secret is masked alone too.
	if len(m.held) == 0 || m.held[len(m.held)-1] == '\n' {
		return m.append(dst, nil, true)
	}
	for i := range m.spans {
		m.spans[i].grows = nil // A token would take the next command's first word.
	}
	if len(m.held) <= harmless && bytes.Equal(m.rules.mask(string(m.held)), m.held) {
		dst = m.render(dst, m.held)
		m.shown, m.spans = len(m.held), nil
	}
	return dst
}

// scan records spans, up to the offset where only more input can tell.
func (m *masker) scan(text []byte, last bool) (settled int) {
	for i := m.rules.skip(text, 0); i < len(text); i = m.rules.skip(text, i+1) {
		known := len(m.spans)
		for n := range m.rules.agreeing(text[i:]) {
			end := i + len(n.text)
			switch {
			case end > len(text) || end == len(text) && n.secret != nil:
				if !last {
					m.spans = m.spans[:known]
					return i
				}
			case n.secret == nil:
				m.spans = append(m.spans, span{start: max(i, m.shown), end: end})
			case n.secret[text[end]] && !m.insideRun(end, n.secret):
				run := span{start: end, end: end, grows: n.secret}
				run.grow(text)
				m.spans = append(m.spans, run)
			}
		}
	}
	return len(text)
}

// insideRun avoids scanning a token again each time that its prefix repeats inside it.
func (m *masker) insideRun(offset int, set *byteSet) bool {
	for _, s := range slices.Backward(m.spans) {
		if s.grows == set {
			return s.start <= offset && offset < s.end
		}
	}
	return false
}

func (m *masker) render(dst, text []byte) []byte {
	slices.SortFunc(m.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	done := m.shown
	for _, s := range m.spans {
		if s.start >= len(text) {
			break
		}
		if s.start >= done {
			dst = append(append(dst, text[done:s.start]...), masked...)
		}
		done = max(done, s.end)
	}
	return append(dst, text[min(done, len(text)):]...)
}

// carry saves the state that the next call needs.
func (m *masker) carry(text []byte, settled int) {
	m.held, m.shown = append(m.held[:0], text[settled:]...), max(m.shown-settled, 0)
	open := m.spans[:0]
	for _, s := range m.spans {
		if s.end > settled || s.grows != nil && s.end == len(text) {
			open = append(open, span{max(s.start-settled, -1), s.end - settled, s.grows})
		}
	}
	m.spans = open
}
