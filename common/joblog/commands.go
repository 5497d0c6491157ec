package joblog

import "bytes"

const prompt = green + "$ "

// Command gives the text with which a script shows a command before it runs it.
func Command(text string) string { return prompt + text + reset }

// announcements are what a script prints between its commands, with any newline that follows. All start with an escape.
var announcements = []struct{ start, end []byte }{
	{[]byte(prompt), []byte(reset)},
	{[]byte(clearLine + "section_"), []byte("\r" + clearLine)},
}

// scriptMasker masks announcements apart from the output around them: they share
// a pipe, so one can come between the pieces of a secret that a background process prints.
type scriptMasker struct {
	output, announcement masker
	// end is that of the announcement that has begun, if any.
	end []byte
}

func newScriptMasker(r *rules) scriptMasker {
	return scriptMasker{output: masker{rules: r}, announcement: masker{rules: r}}
}

// append is that of masker.
func (m *scriptMasker) append(dst, text []byte, last bool) []byte {
	for len(text) > 0 {
		if m.end == nil {
			var at int
			at, m.end = findAnnouncement(text)
			if dst, text = m.output.append(dst, text[:at], false), text[at:]; m.end == nil {
				break
			}
			dst = m.output.pause(dst)
		}
		_, rest, ended := bytes.Cut(text, m.end)
		rest = bytes.TrimPrefix(rest, []byte("\n"))
		if dst, text = m.announcement.append(dst, text[:len(text)-len(rest)], ended), rest; ended {
			m.end = nil
		}
	}
	if last {
		dst, m.end = m.output.append(m.announcement.append(dst, nil, true), nil, true), nil
	}
	return dst
}

// findAnnouncement gives the offset of the first, and how it ends. Without one, it gives the text's length.
func findAnnouncement(text []byte) (at int, end []byte) {
	for ; ; at++ {
		escape := bytes.IndexByte(text[at:], '\x1b')
		if escape < 0 {
			return len(text), nil
		}
		at += escape
		for _, a := range announcements {
			if bytes.HasPrefix(text[at:], a.start) {
				return at, a.end
			}
		}
	}
}
