package gitlab

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

const forGood = 24 * time.Hour

// stamped gives lines as the helper writes them.
func stamped(lines ...string) string {
	var log strings.Builder
	for _, line := range lines {
		log.WriteString("2026-03-04T09:15:02.000417Z 01O " + line + "\n")
	}
	return log.String()
}

func numbered(count int, format string) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	return lines
}

func TestGitLabsOwn403ClosesTheJob(t *testing.T) {
	for name, cause := range map[string]func(*reported) (log string){
		"dropped":            func(r *reported) string { r.job.Drop(); return "text\n" },
		"dropped and silent": func(r *reported) string { r.job.Drop(); return "" },
		"a wrong token":      func(r *reported) string { r.ticket.Token = "glcbt-other"; return "" },
		"an expired token":   func(*reported) string { time.Sleep(24 * time.Hour); return "text\n" },
		"a log too large":    func(*reported) string { return strings.Repeat("x", traceLimit+1) },
		"an erased job": func(r *reported) string {
			r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: 403, Body: `{"message":"403 Forbidden - Job has been erased!"}`})
			return "text\n"
		},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				r.ticket.Timeout = 2 * forGood // Only GitLab knows better.
				log := cause(r)
				trace := r.open()
				r.write(trace, log)
				sleep(shortInterval)
				require.ErrorIs(r, context.Cause(r.ctx), ErrJobClosed)
				assert.Empty(r, r.logged.AllEntries(), "it is not tried again")
				assert.ErrorIs(r, trace.Finish(r.Context(), nil), ErrJobClosed)
			})
		})
	}
}

func TestAProxys403Passes(t *testing.T) {
	blocked := func(route standin.Route) standin.Fault {
		return standin.Fault{Route: route, Status: http.StatusForbidden, For: 30 * time.Second}
	}
	for name, during := range map[string]func(*reported) *Trace{
		"a chunk": func(r *reported) *Trace { r.server.Inject(blocked(standin.AppendTrace)); return r.open() },
		"a keep-alive": func(r *reported) *Trace {
			r.server.Inject(blocked(standin.UpdateJob))
			defer sleep(time.Minute)
			return r.open()
		},
		"the result": func(r *reported) *Trace { r.server.Inject(blocked(standin.UpdateJob)); return r.open() },
		"a takeover": func(r *reported) *Trace {
			r.server.Inject(blocked(standin.AppendTrace))
			r.server.Inject(blocked(standin.UpdateJob))
			return r.resume()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				trace := during(r)
				r.write(trace, "one\ntwo\n")
				r.finish(trace, nil)
				assert.Equal(r, "success one\ntwo\n", r.job.Outcome()+" "+r.job.Log())
				assert.NoError(r, r.ctx.Err())
				assert.Contains(r, r.logged.AllEntries()[0].Message, "403 Forbidden, which seems to come from a proxy")
			})
		})
	}
}

func TestOnlyRefusedLinesAreLost(t *testing.T) {
	long := "DROP TABLE users" + strings.Repeat(";", 100)
	for name, test := range map[string]struct {
		status int
		line   string
		times  int
		within time.Duration
	}{
		"403":               {403, long, 1, 10 * time.Second},
		"406":               {406, long, 1, 10 * time.Second},
		"413":               {413, long, 1, 10 * time.Second},
		"500":               {500, long, 1, logPatience},
		"several lines":     {406, long, 5, 45 * time.Second},
		"too short to tell": {406, "DROP TABLE", 1, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: test.status, Containing: "DROP TABLE", For: forGood})
				lines := numbered(2000, "line %d")
				for i := range test.times {
					lines[300*i+77] = test.line
				}
				trace := r.open()
				r.write(trace, stamped(lines...))
				assert.Less(r, r.finish(trace, nil), test.within)

				got := r.job.Lines()
				if test.line == long {
					assert.Len(r, r.job.Trace(), len(stamped(lines...)), "a successor's offsets hold")
				} else {
					assert.Equal(r, "WARNING: "+refusedNotice, got[len(lines)])
				}
				for i, line := range lines {
					switch line {
					case long:
						line = "WARNING: " + refusedNotice
					case test.line:
						line = "[missing]"
					}
					require.Equal(r, line, strings.TrimSpace(got[i]))
				}
				assert.Equal(r, "success", r.job.Outcome())
			})
		})
	}
}

func TestALogThatNeverGetsThroughHoldsNothingUp(t *testing.T) {
	for name, test := range map[string]struct {
		fault standin.Fault
		// shown means that GitLab takes the notice and the closing line.
		shown bool
	}{
		"every line is refused": {standin.Fault{Status: 406, Containing: "SELECT"}, true},
		"every line fails":      {standin.Fault{Status: 500, Containing: "SELECT"}, true},
		"every line hangs":      {standin.Fault{Status: 504, Containing: "SELECT", Delay: time.Hour}, false},
		"every call is refused": {standin.Fault{Status: 403}, false},
		"every call fails":      {standin.Fault{Status: 500}, false},
		"every call must wait":  {standin.Fault{Status: 429, Header: map[string]string{"Retry-After": "60"}}, false},
	} {
		test.fault.Route, test.fault.For = standin.AppendTrace, forGood
		log := stamped(append(numbered(5000, "SELECT %d"), "Job failed")...)
		t.Run(name+", the result", func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				r.server.Inject(test.fault)
				trace := r.open()
				r.write(trace, log)
				assert.LessOrEqual(r, r.finish(trace, job.Failf(job.ScriptFailure, "failed")), callTimeout+logPatience+logEndTimeout)
				assert.Equal(r, "script_failure", r.job.Outcome())
				if test.shown {
					assert.Regexp(r, `(?s)WARNING: Output is missing.*\nJob failed\n|\nJob failed\n.*WARNING: Output is missing`, r.job.Log())
				}
			})
		})
		t.Run(name+", a cancel", func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				r.server.Inject(test.fault)
				trace := r.open()
				r.write(trace, log)
				sleep(30 * time.Second)
				r.job.Cancel()
				began := time.Now()
				<-trace.Canceled()
				assert.LessOrEqual(r, time.Since(began), longestInterval+logInterval)
			})
		})
	}
}

func TestTheResultGoesAheadOfTheLog(t *testing.T) {
	failing := standin.Fault{Route: standin.AppendTrace, Status: 500, For: forGood}
	for name, test := range map[string]struct {
		arrange func(*reported)
		within  time.Duration
	}{
		"before the token expires": {func(r *reported) {
			r.ticket.Taken = r.ticket.Taken.Add(time.Minute - r.ticket.Timeout - job.TokenGrace)
		}, time.Minute},
		"at the retry limit": {func(r *reported) { r.options.FinalAttempts = 3 }, 10 * time.Second},
		"at a relaxed pace":  {func(r *reported) { r.options.Relaxed = true }, logPatience + logEndTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				test.arrange(r)
				trace := r.open()
				r.write(trace, "one\n")
				r.server.Inject(failing)
				r.write(trace, "two\n")
				assert.Less(r, r.finish(trace, nil), test.within)
				assert.Equal(r, "success one\n", r.job.Outcome()+" "+r.job.Log())
			})
		})
	}
}

func TestATakeoverDoesNotWaitForAFailingLog(t *testing.T) {
	for canceled, patience := range map[bool]time.Duration{false: logPatience, true: cancelPatience} {
		withJob(t, standin.JobSpec{}, func(r *reported) {
			first := r.open()
			r.write(first, "one\n")
			first.Close()
			if canceled {
				r.job.Cancel()
			}
			r.server.Inject(standin.Fault{Route: standin.AppendTrace, Status: 500, For: patience + 20*time.Second})
			began := time.Now()
			second := r.resume()
			assert.Equal(r, patience, time.Since(began))
			offset, _ := second.Unsent()
			r.write(second, "one\ntwo\n"[offset:])
			r.finish(second, nil)
			assert.Equal(r, []string{"one", "two", "WARNING: " + takeoverNotice}, r.job.Lines())
		})
	}
}

func TestWhatGitLabLosesIsSentAgain(t *testing.T) {
	for name, count := range map[string]int{"from memory": 10, "from the disk": 50_000} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				log := stamped(numbered(count, "line %d")...)
				trace := r.open()
				r.write(trace, log)
				sleep(time.Minute)
				r.job.TruncateTrace(50)
				r.write(trace, stamped("last"))
				r.finish(trace, nil)
				assert.True(r, log+stamped("last") == string(r.job.Trace()))
				assert.NotEmpty(r, r.job.Checksum())
			})
		})
	}
}

func TestALossFromBeforeATakeoverIsTold(t *testing.T) {
	const notice = "WARNING: " + lostNotice
	for name, test := range map[string]struct {
		lines int
		want  []string
	}{
		"in its place":      {10, []string{"kept", notice, "ours"}},
		"in several chunks": {30_000, []string{"kept", notice, notice, "ours"}},
		"at the end":        {1, []string{"kept", "[missin", "ours", notice}},
	} {
		t.Run(name, func(t *testing.T) {
			withJob(t, standin.JobSpec{}, func(r *reported) {
				first, before := r.open(), stamped("kept")+stamped(numbered(test.lines, "their %d")...)
				r.write(first, before)
				require.NoError(r, first.Flush(r.Context()))
				second := r.resume()
				r.job.TruncateTrace(len(stamped("kept")))
				r.write(second, stamped("ours"))
				r.finish(second, nil)

				got := r.job.Lines()
				for i := range got {
					got[i] = strings.TrimSpace(got[i])
				}
				assert.Equal(r, test.want, got)
				assert.Equal(r, len(before), bytes.Index(r.job.Trace(), []byte(stamped("ours"))), "a successor's offsets hold")
			})
		})
	}
}

func TestAnOutageLosesNoLog(t *testing.T) {
	block := bytes.Repeat([]byte("0123456789abcde\n"), 4<<10)
	const blocks = 24
	for name, test := range map[string]struct {
		folder            string
		written, warnings int
	}{
		"the disk takes it":                {".", blocks, 2},
		"with no disk, the writer is held": {"absent", maxInMemory / len(block), 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TMPDIR", filepath.Join(t.TempDir(), test.folder))
			withJob(t, standin.JobSpec{}, func(r *reported) {
				trace := r.open()
				r.server.Outage(true)
				written := make(chan error, blocks)
				go func() {
					defer close(written)
					for range blocks {
						_, err := trace.Write(block)
						written <- err
					}
				}()
				sleep(12 * time.Minute)
				assert.Len(r, written, test.written)
				assert.LessOrEqual(r, len(trace.log.backlog.store.memory), maxInMemory)
				assert.Less(r, r.server.Calls(standin.AppendTrace), 100)
				offset, unsent := trace.Unsent()
				assert.Equal(r, []int{0, test.written * len(block)}, []int{int(offset), len(unsent)})

				r.server.Outage(false)
				for err := range written {
					require.NoError(r, err)
				}
				r.finish(trace, nil)
				assert.True(r, bytes.Equal(bytes.Repeat(block, blocks), r.job.Trace()))
				assert.Len(r, r.logged.AllEntries(), test.warnings, "one line for each fault, and one for the outage's end")
				assert.NotEmpty(r, r.job.Checksum())
			})
		})
	}
}

func TestBlockedWriteEndsWithItsContext(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	withJob(t, standin.JobSpec{}, func(r *reported) {
		r.server.Outage(true)
		trace := r.open()
		r.write(trace, string(make([]byte, maxInMemory)))
		time.AfterFunc(time.Second, func() { r.cancel(nil) })
		_, err := trace.Write([]byte("more"))
		assert.ErrorIs(r, err, context.Canceled)
		assert.True(r, slices.ContainsFunc(r.logged.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, "Point TMPDIR") }))
	})
}

func TestCloseFreesTheLogsFile(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		r.write(trace, strings.Repeat("x", logInMemory))
		r.write(trace, "\n")
		file := trace.log.backlog.store.file
		trace.Close()
		assert.ErrorIs(r, file.Close(), os.ErrClosed)
		_, err := trace.Write([]byte("more"))
		assert.ErrorIs(r, err, os.ErrClosed)
	})
}

func TestAFileThatCannotBeReadIsToldAsMissing(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		trace := r.open()
		trace.Guard(func() bool { return false })
		r.write(trace, stamped(numbered(2000, "line %d")...))
		r.write(trace, stamped("last"))
		require.NoError(r, trace.log.backlog.store.file.Close())
		r.finish(trace, nil)
		assert.Regexp(r, "^WARNING: Lines are missing.*\nlast\n$", r.job.Log())
	})
}

func TestA412DropsTheChecksum(t *testing.T) {
	withJob(t, standin.JobSpec{}, func(r *reported) {
		r.server.Inject(standin.Fault{Route: standin.UpdateJob, Status: http.StatusPreconditionFailed, Containing: "crc32", For: forGood})
		trace := r.open()
		r.write(trace, "text\n")
		r.finish(trace, nil)
		assert.Equal(r, "success text\n", r.job.Outcome()+" "+r.job.Log())
	})
}
