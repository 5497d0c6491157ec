package joblog

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	red       = "\x1b[31;1m"
	green     = "\x1b[32;1m"
	yellow    = "\x1b[0;33m"
	cyan      = "\x1b[36;1m"
	reset     = "\x1b[0;m"
	clearLine = "\x1b[0K"
)

func paint(colour, text string) string { return colour + text + reset }

// HasWarning reports whether a piece of a log holds the start of a line of Warnf or Errorf.
func HasWarning(piece []byte) bool {
	return bytes.Contains(piece, []byte(yellow+"WARNING: ")) || bytes.Contains(piece, []byte(red+"ERROR: "))
}

func sectionMarker(edge, name string) string {
	name = strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && r != '=' && tokenBytes[r] {
			return r
		}
		return '_'
	}, name)
	return fmt.Sprintf("section_%s:%d:%s\r%s", edge, time.Now().Unix(), name, clearLine)
}

// appendValid puts U+FFFD for each invalid byte. Unlike bytes.ToValidUTF8,
// it gives the same result wherever the text was split.
func appendValid(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		dst, text = utf8.AppendRune(dst, r), text[size:]
	}
	return dst
}

// wholeRunes is the length of text without a last character that lacks bytes.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}

// scratch buffers are shared by all logs, so that an idle one holds none.
type scratch struct{ bytes []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrow() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	s.bytes = s.bytes[:0]
	scratches.Put(s)
}
