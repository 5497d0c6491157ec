package joblog

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func maskInPieces(r *rules, pieces ...string) string {
	m := masker{rules: r}
	var out []byte
	for _, piece := range pieces {
		out = m.append(out, []byte(piece), false)
	}
	return string(m.append(out, nil, true))
}

func TestMask(t *testing.T) {
	r := newRules([]string{"hunter2", "hunter2go", "2gone", " padded \n", "", "two\nlines", "§"}, []string{"glpat-", "glrt-", "_gitlab_session="})
	for text, want := range map[string]string{
		"nothing here":                        "nothing here",
		"a hunter2 b":                         "a [MASKED] b",
		"hunter2hunter2":                      "[MASKED][MASKED]",
		"hunter2go!":                          "[MASKED]!",
		"hunter2gone!":                        "[MASKED]!",
		"hunthunter2":                         "hunt[MASKED]",
		"hunter":                              "hunter",
		"Hunter2":                             "Hunter2",
		"(padded)":                            "([MASKED])",
		"two\nlines\n":                        "[MASKED]\n",
		"§1":                                  "[MASKED]1",
		"glpat-a.B_c-9= x":                    "glpat-[MASKED] x",
		"glpat- x":                            "glpat- x",
		"glpat-glrt-x":                        "glpat-[MASKED]",
		"glpat-atwo\nlines":                   "glpat-[MASKED]",
		"_gitlab_session=abc; x":              "_gitlab_session=[MASKED]; x",
		"/?private_token=a/b&page=2":          "/?private_token=[MASKED]&page=2",
		"?a=1&X-Amz-Signature=é\x1b[0m":       "?a=1&X-Amz-Signature=[MASKED]\x1b[0m",
		"?rss_token=&x private_token=visible": "?rss_token=&x private_token=visible",
	} {
		assert.Equal(t, want, maskInPieces(r, text), "%q", text)
		assert.Equal(t, want, maskInPieces(r, strings.Split(text, "")...), "%q, a character at a time", text)
	}
}

var parameterPattern = regexp.MustCompile(
	`[?&](?:private_token|authenticity_token|rss_token|x-amz-signature|x-amz-credential|x-amz-security-token)=([^?&\x00- \x7f]+)`)

// maskSlowly states the rules with no thought of streams or speed.
func maskSlowly(text string, values, prefixes []string) string {
	for _, value := range values {
		values = slices.Concat(values, otherForms(value))
	}
	var secrets [][2]int
	folded := []byte(text)
	for i := range folded {
		folded[i] = lower(folded[i])
	}
	for _, match := range parameterPattern.FindAllSubmatchIndex(folded, -1) {
		secrets = append(secrets, [2]int{match[2], match[3]})
	}
	for i := range len(text) {
		for _, value := range values {
			if value = strings.TrimSpace(value); value != "" && strings.HasPrefix(text[i:], value) {
				secrets = append(secrets, [2]int{i, i + len(value)})
			}
		}
		for _, prefix := range prefixes {
			prefix = strings.TrimSpace(prefix)
			token, found := strings.CutPrefix(text[i:], prefix)
			rest := strings.TrimLeft(token, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._=")
			if prefix != "" && found && rest != token {
				secrets = append(secrets, [2]int{len(text) - len(token), len(text) - len(rest)})
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		switch {
		case slices.ContainsFunc(secrets, func(s [2]int) bool { return s[0] < i && i < s[1] }):
		case slices.ContainsFunc(secrets, func(s [2]int) bool { return s[0] == i }):
			out.WriteString("[MASKED]")
		default:
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// words are few, so that secrets often overlap and nearly match.
func words(least, most int) *rapid.Generator[string] {
	word := rapid.SampledFrom([]string{"a", "b", "ab", "-", " ", "\n", "\r", "é", "\xff", "\xe4\xb8", "&", "?rss_token=", "&RSS_token="})
	return rapid.Map(rapid.SliceOfN(word, least, most), func(words []string) string { return strings.Join(words, "") })
}

func split(t *rapid.T, text string) (pieces []string) {
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "piece")
		pieces, text = append(pieces, text[:n]), text[n:]
	}
	return pieces
}

func TestMaskHoldsForAnySplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values, prefixes := rapid.SliceOfN(words(1, 4), 0, 4*fewEnoughToTry).Draw(t, "values"), rapid.SliceOfN(words(1, 3), 0, 3).Draw(t, "prefixes")
		text := words(0, 40).Draw(t, "text")
		require.Equal(t, maskSlowly(text, values, prefixes), maskInPieces(newRules(values, prefixes), split(t, text)...))
	})
}

func FuzzMask(f *testing.F) {
	f.Add("x glpat-abc?rss_token=1 aab", "ab", "aa", "glpat-", uint8(3))
	f.Fuzz(func(t *testing.T, text, first, second, prefix string, size uint8) {
		values, prefixes := []string{first, second}, []string{prefix}
		var pieces []string
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			pieces = append(pieces, string(piece))
		}
		require.Equal(t, maskSlowly(text, values, prefixes), maskInPieces(newRules(values, prefixes), pieces...))
	})
}

func TestMaskerDoesNotGrowWithAnEndlessToken(t *testing.T) {
	m := masker{rules: newRules([]string{"pat"}, []string{"glpat-"})}
	var out []byte
	for range 1000 {
		out = m.append(out, []byte("glpat-glpat-glp"), false)
	}
	assert.Equal(t, "gl[MASKED]-[MASKED]", string(out))
	assert.Equal(t, "glp", string(m.held))
	assert.Len(t, m.spans, 1)
}
