package varfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, text string, mayReadFiles bool) (string, error) {
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "key"), []byte("content of key"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(home, "list"), []byte(text), 0o600))
	settings, err := Reader{Project: "gitlab.example.com/group/app", Home: home, MayReadFiles: mayReadFiles}.Read(filepath.Join(home, "list"))
	var lines []string
	for _, s := range settings {
		line := s.Key + "=" + s.Value
		for _, trait := range [][2]string{{fmt.Sprint(s.File), " file"}, {fmt.Sprint(s.Masked), " masked"}, {fmt.Sprint(s.Scope != ""), " in " + s.Scope}} {
			if trait[0] == "true" {
				line += trait[1]
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; "), err
}

func TestRead(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "",
		"\ufeffA: 010\r\nB: a long secret\r\n":   "A=010; B=a long secret masked",
		"# note\r\nexport A='x: y'\r\n\r\nB=c=d": "A=x: y; B=c=d",
		"A: ~/key\nB: /no/such/file":             "A=content of key file masked; B=/no/such/file masked",
		"A: {type: file, value: some text, masked: false}":    "A=some text file",
		"A: {values: {production: c, 'review/*': b, '*': a}}": "A=a; A=b in review/*; A=c in production",
		"project: {'gitlab.example.com:Group/app.git': {A: own}, gitlab.example.com/group/other: {A: no}}\n" +
			"group: {gitlab.example.com/group/: {A: group}, gitlab.example.com/gro: {A: no}, other.example/group: {A: no}}\n" +
			"global: {A: all}": "A=all; A=group; A=own",
	} {
		got, err := read(t, text, true)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
}

func TestErrorsNameTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A: b\nB: ~/key":                   "list:2: B names a file of this machine",
		"A=b\nsecret":                      "list:2: want NAME=value",
		"A: [secret]":                      "list:1: the value of A must be text",
		"A: {vaule: secret}":               "list:1: A takes `value`",
		"A: *secret":                       "is not YAML",
		"A-B: secret":                      "only letters, digits and _",
		strings.Repeat("#", maxFileSize+1): "larger than 1 MiB",
	} {
		_, err := read(t, text, false)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("global: {A: {values: {'*': b}}}\ngroup: {a: {B: c}}")
	f.Add("A='b'\n# c")
	f.Fuzz(func(t *testing.T, text string) {
		r := Reader{Project: "a/b"}
		_ = r.parse([]byte(text))
		for _, setting := range r.settings {
			require.Regexp(t, `^\w+$`, setting.Key)
		}
	})
}
