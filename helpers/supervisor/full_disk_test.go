//go:build linux && !race

package supervisor

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// One goroutine handles megabytes here, which only takes longer under the race detector.
func TestAFullDiskNeverCutsTheLogInSilence(t *testing.T) {
	const room, lineSize = 100_003, 1000
	for name, test := range map[string]struct {
		lines, freedAt      int
		timestamps, dropped bool
	}{
		"a log of the default limit": {lines: 4200, timestamps: true},
		"just past the memory":       {lines: (room + maxInMemory + keptEnd/2) / lineSize},
		"far past the memory":        {lines: 7000, dropped: true},
		"with timestamps":            {lines: 7000, timestamps: true, dropped: true},
		"room comes back in time":    {lines: 7000, freedAt: 3000},
		"room comes back late":       {lines: 7000, freedAt: 6000, timestamps: true, dropped: true},
	} {
		t.Run(name, func(t *testing.T) {
			file := &disk{room: room}
			s := &spool{file: file}
			log := joblog.New(s, plan.Log{Timestamps: test.timestamps})
			for i := range test.lines {
				if i > 0 && i == test.freedAt {
					file.room = 1 << 30
				}
				fmt.Fprintf(log.Stream(joblog.Job), "line %-*d\n", lineSize-len("line \n"), i)
			}
			log.Verdict(job.Failf(job.ScriptFailure, "exit code 3"))
			s.seal()

			text := from(t, s, 0)
			require.EqualValues(t, len(text), s.end())
			assert.True(t, text[room-9:] == from(t, s, room-9), "a successor gets the same bytes")
			assert.Less(t, len(s.memory), maxInMemory+2*keptEnd)
			lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
			assert.Contains(t, lines[len(lines)-1], "Job failed: exit code 3")
			assert.Equal(t, test.dropped, strings.Contains(text, droppingNotice))

			// Each line is there, or is counted by the notice in its place.
			next, size := 0, len(lines[0])+1
			for _, line := range lines[:len(lines)-1] {
				require.Equal(t, test.timestamps, line[0] == '2', line)
				if _, number, ok := strings.Cut(line, "line "); ok {
					require.Equal(t, strconv.Itoa(next), strings.TrimSpace(number))
					next++
				} else if found := regexp.MustCompile(`(\d+) bytes of output were dropped`).FindStringSubmatch(line); found != nil {
					dropped, _ := strconv.Atoi(found[1])
					next += dropped / size
				}
			}
			assert.Equal(t, test.lines, next)
		})
	}
}
