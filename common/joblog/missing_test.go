package joblog

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	newLine   = "2026-03-04T09:15:02.000417Z 01O "
	continued = "2026-03-04T09:15:02.000417Z 01O+"
)

func TestReplace(t *testing.T) {
	for name, test := range map[string]struct {
		piece, want string
		told        bool
	}{
		"room for the notice":  {"DROP TABLE users\n", "WARNING: gone   \n", true},
		"room for a mark":      {"DROP TABLE\n", "[missing] \n", false},
		"one notice":           {"ab\nDROP TABLE users\nDROP TABLE users\n", "[m\nWARNING: gone   \n                \n", true},
		"timestamps stay":      {newLine + "DROP TABLE users\n" + continued + "x\n", newLine + "WARNING: gone   \n" + continued + " \n", true},
		"half a timestamp":     {newLine[9:] + "DROP TABLE users\n", newLine[9:] + "WARNING: gone   \n", true},
		"halves of characters": {"\xa9DROP TABLE users\xc3", "\xa9WARNING: gone   \xc3", true},
	} {
		replaced, told := Replace([]byte(test.piece), "gone")
		assert.Equal(t, test.want, string(replaced), name)
		assert.Equal(t, test.told, told, name)
	}
}

func TestFill(t *testing.T) {
	for name, test := range map[string]struct {
		next, want string
		told       bool
	}{
		"no timestamps":         {"next\n", "WARNING: gone  \n", true},
		"timestamps":            {continued + "next\n", newLine + "WARNING: gone  \n", true},
		"in the middle of line": {"xt\n" + newLine + "next\n", newLine + "WARNING: gone  ", true},
		"no room":               {newLine + "next\n", "[mi\n", false},
	} {
		filler, told := Fill(len(test.want), []byte(test.next), "gone")
		assert.Equal(t, test.want, string(filler), name)
		assert.Equal(t, test.told, told, name)
	}
}

func TestWarning(t *testing.T) {
	assert.Regexp(t, `^\S*WARNING: gone\S*\n$`, string(Warning([]byte("line\n"), "gone")))
	assert.Regexp(t, `^\n\S*WARNING: gone\S*\n$`, string(Warning([]byte("li"), "gone")))
	assert.Regexp(t, `^\S+Z 00O \S*WARNING: gone\S*\n$`, string(Warning([]byte("ne\n"+newLine+"line\n"), "gone")))
}

func FuzzReplaceKeepsTheLogsShape(f *testing.F) {
	f.Add(newLine+"é, 世界 and more\n"+continued+"é\n", uint8(33), uint8(3))
	f.Fuzz(func(t *testing.T, log string, from, size uint8) {
		start := min(int(from), len(log))
		end := min(start+int(size), len(log))
		piece, _ := Replace([]byte(log[start:end]), "gone")
		changed := log[:start] + string(piece) + log[end:]
		require.Len(t, changed, len(log))
		require.Equal(t, strings.Count(log, "\n"), strings.Count(changed, "\n"))
		require.True(t, utf8.ValidString(changed) || !utf8.ValidString(log))
	})
}
