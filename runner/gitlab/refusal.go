package gitlab

import (
	"bytes"
	"cmp"
	"time"
)

const (
	// longestLine is the most of one line that is given up at once.
	longestLine = 16 << 10
	// strikesToReplace is how often a line must fail before it counts as refused.
	strikesToReplace = 3
	// faultPatience is how long a line may keep failing with a temporary error, such as a 500.
	faultPatience = 75 * time.Second
)

// refusalSearch finds the lines of a log that will never get through, as when a
// firewall objects to their text. It halves a chunk that failed, down to one line.
type refusalSearch struct {
	// end is where the latest failed chunk ends.
	end int64
	// strikes counts the failures of one line at times when an empty chunk got through.
	strikes     int
	firstStrike time.Time
	// replaced counts the pieces that were given up since GitLab last had the whole log.
	replaced int
}

// cut gives the part to send of the data at an offset.
func (s *refusalSearch) cut(first int64, data []byte) []byte {
	if first >= s.end {
		return data
	}
	lastLine := lastLineStart(data)
	data = data[:min(int64(len(data)), s.end-first)]
	if s.smallest(data) {
		// The last line may be the verdict, which must not be given up with the lines before it.
		return data[:min(len(data), cmp.Or(lastLine, len(data)))]
	}
	half := (len(data) + 1) / 2
	if i := bytes.LastIndexByte(data[:half], '\n'); i >= 0 {
		return data[:i+1]
	}
	if i := bytes.IndexByte(data[:len(data)-1], '\n'); i >= 0 {
		return data[:i+1]
	}
	return data[:half]
}

// smallest reports whether a piece is not halved again. That size doubles with each
// replacement, or a log full of refused lines would never catch up.
func (s *refusalSearch) smallest(piece []byte) bool {
	return lastLineStart(piece) == 0 && len(piece) <= longestLine || len(piece) <= 1<<min(s.replaced, 20)
}

// strike counts a failure that only the piece's text explains, and reports whether to replace the piece.
func (s *refusalSearch) strike(refused bool, now time.Time) bool {
	if s.strikes++; s.strikes == 1 {
		s.firstStrike = now
	}
	return s.strikes >= strikesToReplace && (refused || s.replaced > 0 || now.Sub(s.firstStrike) >= faultPatience)
}

func lastLineStart(lines []byte) int {
	return bytes.LastIndexByte(bytes.TrimSuffix(lines, []byte("\n")), '\n') + 1
}
