package view

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, file strings.Builder
		v := New(&out, Screen{})
		build, test := v.Add("build", "make"), v.Add("unit test", "check")
		build.Set(Running, "")
		log := build.NewLog(&file)
		fmt.Fprint(log, "\x1b[32mone\x1b[0m\r\n10%\r")
		fmt.Fprint(log, "100%\nno end")
		log.Flush()
		time.Sleep(61 * time.Second)
		build.Set(Failed, "exit code 2")
		test.Set(Skipped, "build failed")
		v.Summarize()

		assert.Equal(t, `build     | one
build     | 100%
build     | no end
build     | failed after 1m1s: exit code 2
unit test | skipped: build failed

failed    make   build         1m1s  exit code 2
skipped   check  unit test           build failed
`, out.String())
		assert.Equal(t, "one\n100%\nno end\n", file.String())
		assert.Equal(t, "1 failed, 1 skipped", v.Tally())
	})
}

func TestRoutineLinesGoOnlyToTheFileAndTheSummaryEndsAFailedScript(t *testing.T) {
	const raw = "Running with Podrunner 1\nsection_start:1:get_sources\r\x1b[0KGetting source\nReceived 3 files\nWARNING: odd\n" +
		"section_end:1:get_sources\r\x1b[0Ksection_start:1:step_script\r\x1b[0KExecuting\nRunning on empty\nsection_start:1:mine\r\x1b[0KMine\n" +
		"section_end:1:step_script\r\x1b[0Ksection_start:1:job_cost\r\x1b[0KTime\nstep_script 1s\nsection_end:1:job_cost\r\x1b[0KERROR: http://runner.podrunner.invalid said no\n"
	for verbose, want := range map[bool]int{false: 4, true: 10} {
		var out, file strings.Builder
		v := New(&out, Screen{Verbose: verbose})
		row := v.Add("a", "s")
		fmt.Fprint(row.NewLog(&file), raw)
		assert.Equal(t, want, strings.Count(out.String(), "\n"))
		assert.Equal(t, 10, strings.Count(file.String(), "\n"))
		assert.Contains(t, out.String(), "a | ERROR: gitlab-runner exec said no\n")
		row.Set(Failed, "")
		v.Summarize()
		assert.Contains(t, out.String(), "The last lines of a:\n    Running on empty\n    Mine\n\n")
	}
}

var erase = regexp.MustCompile(`^\r\x1b\[(\d+)A\x1b\[J`)

// terminal keeps the lines that the frames written to it leave standing.
type terminal struct{ lines []string }

func (s *terminal) Write(frame []byte) (int, error) {
	text := strings.NewReplacer(wrapOff, "", wrapOn, "").Replace(string(frame))
	if move := erase.FindStringSubmatch(text); move != nil {
		up, _ := strconv.Atoi(move[1])
		s.lines, text = s.lines[:len(s.lines)-up], text[len(move[0]):]
	}
	for line := range strings.Lines(text) {
		s.lines = append(s.lines, strings.TrimSuffix(line, "\n"))
	}
	return len(frame), nil
}

func TestTheLiveTableStaysBelowTheLinesAndFitsTheScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen terminal
		v := New(&screen, Screen{Height: func() int { return 8 }})
		after := func(d time.Duration) []string {
			time.Sleep(d + refreshInterval/2)
			v.mu.Lock()
			defer v.mu.Unlock()
			return screen.lines
		}
		a, _, c := v.Add("a", "s"), v.Add("b", "s"), v.Add("c", "s")
		a.Set(Passed, "")
		c.Set(Running, "step script")
		after(time.Second)
		log := c.NewLog(io.Discard)
		fmt.Fprintln(log, "hello")
		assert.Equal(t, []string{
			"a | passed", "c | hello", "",
			"waiting   s  b",
			"running   s  c       2s  step script",
			"1 waiting, 1 running, 1 passed",
		}, after(time.Second+refreshInterval))

		resume := v.Pause()
		fmt.Fprintln(log, "held")
		assert.Equal(t, []string{"a | passed", "c | hello"}, after(time.Second))
		resume()
		v.Close()
		assert.Equal(t, []string{"a | passed", "c | hello", "c | held"}, after(time.Second))
	})
}

func TestOnlyColoursReachTheTerminal(t *testing.T) {
	const line = "section_start:1:a\r\x1b[0K\x1b[1;31mred\x1b[2J\x1b]0;title\a\ttab\b\xff"
	assert.Equal(t, "\x1b[1;31mred\ttab\uFFFD\x1b[0m", clean(line, true))
	assert.Equal(t, "red\ttab\uFFFD", clean(line, false))
}

func FuzzClean(f *testing.F) {
	f.Add("a\x1b[31mb\x1b\x1b[2J[2J\r\x9b")
	f.Fuzz(func(t *testing.T, line string) {
		require.NotRegexp(t, `[\x00-\x08\x0a-\x1f\x7f-\x9f]`, clean(line, false))
	})
}
