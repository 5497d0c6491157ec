package joblog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func maskScript(r *rules, pieces ...string) string {
	m := newScriptMasker(r)
	var out []byte
	for _, piece := range pieces {
		out = m.append(out, []byte(piece), false)
	}
	return string(m.append(out, nil, true))
}

func TestACommandsLineSplitsNoSecret(t *testing.T) {
	r := newRules([]string{"FirstHalfSecondHalf", "ab", "abcd", "first line\nsecond line"}, []string{"glpat-"})
	for name, line := range map[string]string{
		"plain": Command("make") + "\n",
		"folded": clearLine + "section_start:1:step_0[collapsed=true]\r" + clearLine + Command("make\nmake test") + "\n" +
			clearLine + "section_end:1:step_0\r" + clearLine + "\n",
	} {
		// A bar stands for the line.
		for text, want := range map[string]string{
			"FirstHalf|SecondHalf\n":  "|[MASKED]\n",
			"First|Half|SecondHalf\n": "||[MASKED]\n",
			"Fi|rstHalfSecondHalf\n":  "Fi|[MASKED]\n",
			"F|i|rstHalf|SecondHalf":  "F|i||[MASKED]",
			"FirstHalf|way\n":         "|FirstHalfway\n",
			"building|done\n":         "building|done\n",
			"g|lpat-token x":          "g|lpat-[MASKED] x",
			"glpat-token|next":        "glpat-[MASKED]|next",
			"glpat-tokeng|next":       "glpat-[MASKED]|next",
			"ab|":                     "|[MASKED]",
			"first line\n|next":       "[MASKED]\n|next",
		} {
			pieces := strings.SplitAfter(strings.ReplaceAll(text, "|", "\x00"+line+"\x00"), "\x00")
			for i := range pieces {
				pieces[i] = strings.TrimSuffix(pieces[i], "\x00")
			}
			want = strings.ReplaceAll(want, "|", line)
			assert.Equal(t, want, maskScript(r, pieces...), "%s: %q", name, text)
			assert.Equal(t, want, maskScript(r, strings.Join(pieces, "")), "%s: %q in one write", name, text)
		}
	}
}

func TestACommandsLineIsMaskedToo(t *testing.T) {
	r := newRules([]string{"hunter2"}, nil)
	assert.Equal(t, Command("login [MASKED]")+"\nok", maskScript(r, prompt+"login hun", "ter2"+reset+"\nok"))
	assert.Equal(t, prompt+"never ended\n[MASKED]", maskScript(r, prompt+"never ended\nhunt", "er2"))
}

func TestASectionsEndSplitsNoSecret(t *testing.T) {
	marker := clearLine + "section_end:1:name\r" + clearLine
	assert.Equal(t, marker+"[MASKED]\n", maskScript(newRules([]string{"admin\nhunter2"}, nil), marker+"admin\nhunter2\n"))
}

func TestCommandsLinesLoseNoOutput(t *testing.T) {
	line := Command("make") + "\n"
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`x[ab]{4,7}`).Draw(t, "secret")
		text := rapid.StringMatching(`[abx]{0,9}`).Draw(t, "before") + secret + rapid.StringMatching(`[abx]{0,9}`).Draw(t, "after")
		r, pieces := newRules([]string{secret}, nil), split(t, text)
		got := maskScript(r, strings.Join(pieces, line))
		require.Equal(t, len(pieces)-1, strings.Count(got, line))
		// Only a secret's first bytes may come before its mask.
		var forms []string
		for n := range harmless + 1 {
			forms = append(forms, secret[:n])
		}
		want := strings.ReplaceAll(string(r.mask(text)), masked, "("+strings.Join(forms, "|")+`)\[MASKED\]`)
		require.Regexp(t, "^"+want+"$", strings.ReplaceAll(got, line, ""))
	})
}
