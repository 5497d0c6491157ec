//go:build linux

package script

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/shellquote"
	"github.com/podrunner/gitlab-runner/test/programs"
)

type interpreter []string

func eachShell(t *testing.T, test func(*testing.T, interpreter)) {
	for name, sh := range map[string]interpreter{"bash": {"bash"}, "busybox": {programs.BusyBox.Path(t), "sh"}, "sh": {"sh"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, sh)
		})
	}
}

var colours = regexp.MustCompile(`\x1b\[[0-9;]*m`)

func (sh interpreter) command(t *testing.T, script []byte, env ...string) *exec.Cmd {
	path := filepath.Join(t.TempDir(), "script")
	require.NoError(t, os.WriteFile(path, script, 0o600))
	cmd := exec.Command(sh[0], append(sh[1:len(sh):len(sh)], path)...)
	cmd.Env = Overlay([]string{"PATH=" + os.Getenv("PATH")}, env)
	return cmd
}

func (sh interpreter) run(t *testing.T, script []byte, env ...string) (output string, code int) {
	cmd := sh.command(t, script, env...)
	out, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func (sh interpreter) checkQuoting(t *testing.T, texts []string) {
	var script []byte
	for _, text := range texts {
		script = fmt.Appendf(script, "v=%s; printf '%%s\\0' \"$v\" %[1]s\n", shellquote.Word(text))
	}
	for _, locale := range []string{"C", "C.UTF-8"} {
		output, code := sh.run(t, script, "LC_ALL="+locale)
		require.Zero(t, code, output)
		got := strings.Split(output, "\x00")
		require.Len(t, got, 2*len(texts)+1)
		for i, text := range texts {
			require.Equal(t, []string{text, text}, got[2*i:2*i+2])
		}
	}
}

func TestQuoteKeepsAnyBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Shells use some of these bytes as their own markers.
	const special = "'\"\\$`!*?[]{}()~#;&|<> \t\n\r%-\x01\x7f\x81\x82\x88\xc3\xe4\xff"
	texts := []string{""}
	for b := 1; b < 256; b++ {
		texts = append(texts, string([]byte{byte(b)}))
	}
	for range 2000 {
		text := make([]byte, random.IntN(24))
		for i := range text {
			if text[i] = byte(1 + random.IntN(255)); random.IntN(2) == 0 {
				text[i] = special[random.IntN(len(special))]
			}
		}
		texts = append(texts, string(text))
	}
	eachShell(t, func(t *testing.T, sh interpreter) { sh.checkQuoting(t, texts) })
}

func FuzzQuote(f *testing.F) {
	f.Add("it's $HOME `id` \\\n\xff")
	f.Fuzz(func(t *testing.T, text string) {
		interpreter{"bash"}.checkQuoting(t, []string{strings.ReplaceAll(text, "\x00", "")})
	})
}

func TestScript(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's a $dir")
	require.NoError(t, os.Mkdir(dir, 0o700))
	tests := map[string]struct {
		script Script
		output string
		code   int
	}{
		"one shell": {
			Script{Commands: []string{"A='100%'", `echo "$A ${PWD##*/}"`}},
			"$ A='100%'\n" + `$ echo "$A ${PWD##*/}"` + "\n100% it's a $dir\n", 0,
		},
		"stops at a failure": {Script{Commands: []string{"(exit 7)", "echo no"}}, "$ (exit 7)\n", 7},
		"a construct spans commands": {
			Script{Commands: []string{"for i in 1; do", "echo $i # why", "done"}}, "$ echo $i # why\n1\n$ done\n", 0,
		},
		"several lines": {
			Script{Commands: []string{"cat <<X\na\nX", "echo b\n"}}, "$ cat <<X # collapsed multi-line command\na\n$ echo b\nb\n", 0,
		},
		"a failed && goes on":    {Script{Commands: []string{"false && :", ":"}}, "$ false && :\n$ :\n", 0},
		"unless it is last":      {Script{Commands: []string{"false && :"}}, "$ false && :\n", 1},
		"or statuses are tested": {Script{Commands: []string{"false && :", ":"}, CheckStatus: true}, "$ false && :\n", 1},
		"finally":                {Script{Commands: []string{":"}, Finally: "echo end; false"}, "$ :\nend\n", 0},
		"sections": {
			Script{Name: "step", Commands: []string{":", "echo a\nfalse && :"}, Sections: true},
			"$ :\n\x1b[0Ksection_start:T:step_1[hide_duration=true,collapsed=true]\r\x1b[0K$ echo a\nfalse && :\n" +
				"\x1b[0Ksection_end:T:step_1\r\x1b[0K\na\n", 1,
		},
	}
	eachShell(t, func(t *testing.T, sh interpreter) {
		for name, test := range tests {
			test.script.Dir = dir
			output, code := sh.run(t, test.script.Text())
			output = regexp.MustCompile(`:\d+:`).ReplaceAllString(colours.ReplaceAllString(output, ""), ":T:")
			assert.Equal(t, test.output, strings.TrimPrefix(output, "$ for i in 1; do\n"), name)
			assert.Equal(t, test.code, code, name)
		}
		output, _ := sh.run(t, Script{Dir: dir, Commands: []string{"A=b", "test $A"}, Trace: true}.Text())
		assert.Contains(t, output, "+ test b\n")
	})
}

func TestScriptHasPipefail(t *testing.T) {
	for _, sh := range []interpreter{{"bash"}, {programs.BusyBox.Path(t), "sh"}} {
		_, code := sh.run(t, Script{Dir: "/", Commands: []string{"(exit 3) | true"}}.Text())
		assert.Equal(t, 3, code, sh)
	}
}

func TestLargeVariablesLeaveProgramsAbleToStart(t *testing.T) {
	variables := job.Variables{
		{Key: "EDGE", Value: strings.Repeat("e", maxEntry-len("EDGE="))},
		{Key: "HUGE", Value: strings.Repeat("'", 200_000)},
	}
	require.Len(t, NewEnvironment(variables).Exported, 1)
	for i := range 25 {
		variables = append(variables, job.Variable{Key: fmt.Sprint("V", i), Value: strings.Repeat("v", 100_000)})
	}
	eachShell(t, func(t *testing.T, sh interpreter) {
		for exported, variables := range map[int]job.Variables{0: variables[:2], 10: variables} {
			env := NewEnvironment(variables)
			assert.Len(t, env.Warnings, len(env.Locals))
			script := Script{Dir: "/", Locals: env.Locals, Commands: []string{`echo ${#EDGE} ${#HUGE} $(env | grep -c ^V) $(env | grep -c ^HUGE)`}}
			output, code := sh.run(t, script.Text(), append(env.Exported, "HUGE=from the image")...)
			assert.Zero(t, code)
			assert.Contains(t, output, fmt.Sprintf("\n131066 200000 %d 0\n", exported))
		}
	})
}

func TestNewEnvironment(t *testing.T) {
	env := NewEnvironment(job.Variables{
		{Key: "A", Value: "first"}, {Key: "A", Value: "1"}, {Key: "with-dash", Value: "22"},
		{Key: "NUL", Value: "a\x00bc"}, {Key: "B=", Value: "x"}, {Key: "$(id)", Value: strings.Repeat("x", 1<<17)},
	})
	assert.Equal(t, Environment{
		Exported: []string{"A=1", "with-dash=22", "NUL=abc"},
		Warnings: []string{
			`Variable "B=" is not set: use only letters, digits and _ in its name.`,
			"Variable NUL loses its NUL bytes, which no shell can hold. Make it a file variable.",
			`Variable "$(id)" (131072 bytes) does not fit in the environment, and is not set. Make it a file variable.`,
		},
	}, env)
}

func TestFindPrefersBash(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(first, "sh"), nil, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(first, "bash"), nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(second, "bash"), nil, 0o700))
	t.Setenv("PATH", first+":"+second)
	found, err := Find()
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(second, "bash"), found)
}

func TestWarningsAreBounded(t *testing.T) {
	for _, format := range []string{"TOO_MANY_%d", "NO_NAME=%d"} {
		var variables job.Variables
		for i := range 2000 {
			variables = append(variables, job.Variable{Key: fmt.Sprintf(format, i), Value: strings.Repeat("x", 1000)})
		}
		env := NewEnvironment(variables)
		require.Len(t, env.Warnings, maxWarnings+1)
		assert.Contains(t, env.Warnings[maxWarnings], fmt.Sprintf("%d more variables", len(variables)-len(env.Exported)-maxWarnings))
	}
}
