package joblog

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

type recorder struct {
	mu     sync.Mutex
	writes []string
}

func (r *recorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes = append(r.writes, string(p))
	return len(p), nil
}

func (r *recorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.writes, "")
}

// Regular expressions are slow under the race detector, so they see only the starts of lines.
var stamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z [0-9a-f]{2}O[ +]$`)

func hasStamp(line string) bool { return len(line) >= stampSize && stamp.MatchString(line[:stampSize]) }

// stampedLines reports whether a text is whole lines, each with a timestamp.
func stampedLines(text string) bool {
	return strings.HasSuffix(text, "\n") && !slices.ContainsFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return !hasStamp(line) })
}

// shown is the log without timestamps, and with continued lines joined.
func (r *recorder) shown() string {
	var text []byte
	for line := range strings.Lines(r.String()) {
		if hasStamp(line) {
			if line[stampSize-1] == '+' {
				text = bytes.TrimSuffix(text, []byte("\n"))
			}
			line = line[stampSize:]
		}
		text = append(text, line...)
	}
	return string(text)
}

func TestFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out recorder
		log := New(&out, plan.Log{Timestamps: true, Sections: true, Masks: []string{"hunter2", "9466"}})
		runner, script := log.Stream(Runner), log.Stream(Job)

		end := runner.Section("step_my script", "Heading hunter2")
		fmt.Fprint(script, "one\nslow hun")
		time.Sleep(time.Second)
		fmt.Fprint(script, "ter2\ncut")
		script.Sync()
		log.Stream(StreamID(0x10)).Printf("service")
		fmt.Fprint(script, "off")
		script.Flush()
		runner.Warnf("%d%%", 5)
		end()
		log.Verdict(job.Failf(job.ScriptFailure, "bad hunter2"))

		assert.Equal(t, ""+
			"2000-01-01T00:00:00.000000Z 00O section_start:946684800:step_my_script\r\x1b[0K\x1b[36;1mHeading [MASKED]\x1b[0;m\n"+
			"2000-01-01T00:00:00.000000Z 01O one\n"+
			"2000-01-01T00:00:00.500000Z 01O slow \n"+
			"2000-01-01T00:00:01.000000Z 01O+[MASKED]\n"+
			"2000-01-01T00:00:01.000000Z 01O cut\n"+
			"2000-01-01T00:00:01.000000Z 10O service\n"+
			"2000-01-01T00:00:01.000000Z 01O off\n"+
			"2000-01-01T00:00:01.000000Z 00O \x1b[0;33mWARNING: 5%\x1b[0;m\n"+
			"2000-01-01T00:00:01.000000Z 00O section_end:946684801:step_my_script\r\x1b[0K\n"+
			"2000-01-01T00:00:01.000000Z 00O+\x1b[31;1mERROR: Job failed: bad [MASKED]\x1b[0;m\n", out.String())
	})
}

func TestFormatWithoutTimestampsOrSections(t *testing.T) {
	var out recorder
	log := New(&out, plan.Log{})
	end := log.Stream(Runner).Section("name", "Heading")
	for _, piece := range []string{"a", "b"} {
		fmt.Fprint(log.Stream(Job), piece)
		log.Stream(Job).Sync()
	}
	log.Stream(Runner).Printf("runner")
	fmt.Fprint(log.Stream(Job), "c")
	log.Stream(Job).Sync()
	end()
	log.Verdict(nil)
	assert.Equal(t, "\x1b[36;1mHeading\x1b[0;m\nab\nrunner\nc\n\x1b[32;1mJob succeeded\x1b[0;m\n", out.String())
}

func TestLongLineStaysWhole(t *testing.T) {
	var out recorder
	log := New(&out, plan.Log{Timestamps: true})
	line := strings.Repeat("世", 100_000) + "\n"
	for rest := line; rest != ""; rest = rest[min(1000, len(rest)):] {
		fmt.Fprint(log.Stream(Job), rest[:min(1000, len(rest))])
		require.Less(t, len(log.Stream(Job).partial), partialSize)
	}
	require.NoError(t, log.Close())
	assert.Equal(t, line, out.shown())
}

func TestAnySplitShowsTheSameLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := plan.Log{Timestamps: rapid.Bool().Draw(t, "timestamps"), Masks: rapid.SliceOfN(words(2, 4), 0, 3).Draw(t, "masks")}
		text := words(1, 30).Draw(t, "text")
		var out recorder
		log := New(&out, settings)
		for _, piece := range split(t, text) {
			fmt.Fprint(log.Stream(Job), piece)
			if rapid.Bool().Draw(t, "pause") {
				log.Stream(Job).Sync()
			}
		}
		require.NoError(t, log.Close())

		want := string([]rune(maskSlowly(text, settings.Masks, nil)))
		require.Equal(t, strings.TrimSuffix(want, "\n")+"\n", out.shown())
		for _, write := range out.writes {
			require.True(t, utf8.ValidString(write), "%q", write)
			require.True(t, !settings.Timestamps || stampedLines(write), "%q", write)
		}
	})
}

func TestATinyLimitLeavesTheClosingLine(t *testing.T) {
	for limit := range int64(200) {
		var out recorder
		log := New(&out, plan.Log{Timestamps: true, Sections: true, Limit: limit + 1})
		end := log.Stream(Runner).Section("name", "Heading")
		fmt.Fprint(log.Stream(Job), strings.Repeat("x", 400))
		log.Stream(Job).Flush()
		end()
		log.Verdict(nil)
		require.True(t, stampedLines(out.String()))
		require.Regexp(t, "Job succeeded.*\n$", out.shown())
	}
}

func TestShellsCannotUnmaskASecret(t *testing.T) {
	const script = `echo $KEY; echo "$KEY" | sed 's/^/  /'; export -p; set; printf '%q\n' "$KEY"; set -x; : --password "$KEY"`
	for _, secret := range []string{
		"hunter2'Zq81", "'Zq81''two'", `Zq81 "$a" \ b!`, "Zq81\twith a tab", "Zq81-é-\x01'", "Zq81 first line\r\n  Zq81's second line\nend",
	} {
		for _, shell := range []string{"sh", "bash"} {
			for _, locale := range []string{"C", "C.UTF-8"} {
				var out recorder
				log := New(&out, plan.Log{Masks: []string{secret}})
				cmd := exec.Command(shell, "-c", script)
				cmd.Env, cmd.Stdout = []string{"PATH=" + os.Getenv("PATH"), "KEY=" + secret, "LC_ALL=" + locale}, log.Stream(Job)
				cmd.Stderr = cmd.Stdout
				require.NoError(t, errors.Join(cmd.Run(), log.Close()))
				assert.NotContains(t, out.String(), "Zq81", "%q in %s under %s", secret, shell, locale)
				assert.Contains(t, out.String(), masked)
			}
		}
	}
}

func TestStreamsDoNotMix(t *testing.T) {
	var out recorder
	log := New(&out, plan.Log{Timestamps: true, Masks: []string{"hunter2"}})
	var writers sync.WaitGroup
	for n := range 4 {
		writers.Go(func() {
			for range 100 {
				fmt.Fprint(log.Stream(StreamID(0x10+n)), "hun")
				fmt.Fprint(log.Stream(StreamID(0x10+n)), "ter2\n")
			}
		})
	}
	writers.Wait()
	assert.Equal(t, strings.Repeat("[MASKED]\n", 400), out.shown())
}

func TestCloseReportsWhatWriteDoesNot(t *testing.T) {
	reader, writer := io.Pipe()
	full := errors.New("disk full")
	reader.CloseWithError(full)
	log := New(writer, plan.Log{})
	_, err := fmt.Fprintln(log.Stream(Job), "text")
	require.NoError(t, err)
	assert.ErrorIs(t, log.Close(), full)
}

func benchmarkSettings() plan.Log {
	random := rand.New(rand.NewPCG(1, 2))
	settings := plan.Log{Timestamps: true, Sections: true, TokenPrefixes: strings.Fields(
		"glpat- gloas- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- glsoat- glffct- gltok- _gitlab_session=")}
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	for range 50 {
		mask := make([]byte, 8+random.IntN(56))
		for i := range mask {
			mask[i] = alphabet[random.IntN(len(alphabet))]
		}
		settings.Masks = append(settings.Masks, string(mask))
	}
	return settings
}

// BenchmarkLog writes a build's output, with a secret in every 100th line, through 50 masks.
func BenchmarkLog(b *testing.B) {
	settings := benchmarkSettings()
	random := rand.New(rand.NewPCG(3, 4))
	var text []byte
	for i := 0; len(text) < 1<<20; i++ {
		text = fmt.Appendf(text, "[%4d/9000] Compiling src/global/module_%x.go → https://example.com/?page=%d\n", i, random.Uint64(), i)
		if i%100 == 0 {
			text = fmt.Appendf(text, "Logging in with %s\n", settings.Masks[random.IntN(50)])
		}
	}
	stream := New(io.Discard, settings).Stream(Job)
	b.SetBytes(1 << 20)
	b.ReportAllocs()
	for b.Loop() {
		for offset := 0; offset < 1<<20; offset += 32 << 10 {
			_, _ = stream.Write(text[offset : offset+32<<10])
		}
	}
}

// BenchmarkIdleLog's bytes per operation are what the runner holds for each job.
func BenchmarkIdleLog(b *testing.B) {
	settings := benchmarkSettings()
	b.ReportAllocs()
	for b.Loop() {
		New(io.Discard, settings).Stream(Runner).Printf("Preparing")
	}
}

// BenchmarkMasks shows how the cost grows with the number of masks, for text that looks like them.
func BenchmarkMasks(b *testing.B) {
	random := rand.NewChaCha8([32]byte{})
	token := func(size int) string {
		raw := make([]byte, size)
		_, _ = random.Read(raw)
		return base64.StdEncoding.EncodeToString(raw)
	}
	text := []byte(token(3 << 18))
	for _, count := range []int{50, 500, 5000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			var settings plan.Log
			for range count {
				settings.Masks = append(settings.Masks, token(24))
			}
			stream := New(io.Discard, settings).Stream(Job)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				for piece := range slices.Chunk(text, 32<<10) {
					_, _ = stream.Write(piece)
				}
			}
		})
	}
}
