//go:build linux

package script

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoCommandIsTakenForTextInSilence(t *testing.T) {
	eachShell(t, func(t *testing.T, sh interpreter) {
		for name, commands := range map[string][]string{
			"an indented end word":          {": <<EOF\na\n  EOF", "true"},
			"a space after it, mid-command": {": <<'EOF'\na\nEOF \ntrue", "true"},
			"the same in the last command":  {": <<EOF\na\nEOF \nfalse"},
			"a misspelt one":                {": <<-\"E\"O\\F\na\nEFO", "true"},
			"another word, in the last one": {": <<EOF\na\nEOT\nfalse"},
			"another letter case there":     {": <<EOF\na\neof\nfalse"},
			"one that a later command ends": {": <<EOF\na", "false", ": <<EOF\nb\nEOF"},
			"two on a line":                 {": <<A <<B\na", "true"},
			"one at the end of a loop":      {"while read -r _; do", ":", "done <<EOF\na", "true"},
			"two stray double quotes":       {`: "a`, "false", `: b"`},
			"two stray single quotes":       {": it's", "false", ": it's", ": it's"},
			"a comment after the end word":  {": <<EOF\na\nEOF # done\nfalse"},
			"an end word in $'...'":         {": <<$'EOF'\na\n  EOF", "false"},
			"one on the next line":          {": <<\\\nEOF\na\n  EOF", "false"},
			"an open ${":                    {": ${X:-a", "false", ": b}", "true"},
			"two stray backticks":           {": `true", "false", "true`"},
			"a quote after a here-document": {": <<EOF\nEOF\n: 'a", "false", ": b'"},
		} {
			for _, checkStatus := range []bool{false, true} {
				output, code := sh.run(t, Script{Dir: "/", Commands: commands, CheckStatus: checkStatus}.Text())
				assert.NotZero(t, code, "%s: %s", name, output)
			}
		}
		output, _ := sh.run(t, Script{Dir: "/", Commands: []string{": <<EOF\n EOF", "true"}}.Text())
		assert.Contains(t, output, "The here-document above has no end")
	})
}

func TestCompleteCommandsPassTheChecks(t *testing.T) {
	eachShell(t, func(t *testing.T, sh interpreter) {
		for _, commands := range [][]string{
			{"cat <<EOF\nran\nEOF \n", "exit 7"},
			{"cat <<-EOF\n\tran\n\tEOF\n(exit 7) && :"},
			{": $((1 << 2)) '<<A' \"it's\" `true` # it's", "echo ran", "exit 7"},
			{"if false; then", ": <<EOF\na\nEOF", "else", "echo 'ran'", "fi", "exit 7"},
			{`echo "ran" \`, "exit 7"},
			{"(cat; exit 7) <<EOF\nran\n  EOF"},
			{"sh <<'EOF'\necho ran\nexit 7"},
			{": $((1 << 2)) '<<A\nEOT\n'\ncat <<EOF\nBEGIN\nran\nEOF\n(exit 7) && :"},
			{": <<EOF\nEOF", "sh <<EOF", "echo 'ran'", "exit 7", "EOF", "true"},
			{"{", "echo ran", "}", "exit ${X:-7}"},
			{"echo ran; exit 7", ": <<EOF", "true"},
		} {
			output, code := sh.run(t, Script{Dir: "/", Commands: commands}.Text())
			assert.Equal(t, 7, code, "%q: %s", commands, output)
			assert.Contains(t, output, "\nran\n", commands)
			assert.NotContains(t, output, "checked", commands)
		}
	})
}

func FuzzEndWords(f *testing.F) {
	f.Add("cat <<-'A B' <<\\C\n")
	f.Fuzz(func(t *testing.T, command string) {
		for _, word := range endWords(command) {
			assert.NotContains(t, word, "\n")
			assert.LessOrEqual(t, len(word), len(command))
		}
		assert.Equal(t, 4*len(endWords(command)), strings.Count(hereDocumentChecks(command), "\n"))
	})
}

func TestAPathCanExtendTheImages(t *testing.T) {
	assert.Equal(t, []string{"A=$PATH", "PATH=/a:/bin:/bin:/$PATHS"}, Overlay([]string{"PATH=/bin"}, []string{"A=$PATH", "PATH=/a:$PATH:${PATH}:/$PATHS"}))
}
