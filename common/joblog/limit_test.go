//go:build !race

package joblog

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/plan"
)

// One goroutine handles megabytes here, which only takes longer under the race detector.
func TestALogPastItsLimitKeepsItsStartAndItsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := plan.Log{Timestamps: rapid.Bool().Draw(t, "timestamps"), Limit: rapid.Int64Range(4000, 8000).Draw(t, "limit"), Masks: []string{"hunter2"}}
		var out recorder
		log := New(&out, settings)
		fmt.Fprintln(log.Stream(Job), "first")
		for written := 0; written <= int(settings.Limit); {
			n, _ := fmt.Fprint(log.Stream(Job), strings.Repeat("é", rapid.IntRange(20, 1500).Draw(t, "length")), rapid.SampledFrom([]string{"", "\n"}).Draw(t, "end"))
			log.Stream(Job).Sync()
			written += n
		}
		assert.Contains(t, out.String(), fmt.Sprintf("limit of %d bytes", settings.Limit), "while the job runs")
		fmt.Fprintln(log.Stream(Job), "the reason is hunter2")
		require.NoError(t, log.Close())
		log.Verdict(nil)

		require.True(t, utf8.ValidString(out.String()))
		require.LessOrEqual(t, len(out.String()), int(settings.Limit))
		require.True(t, !settings.Timestamps || stampedLines(out.String()))
		var kept strings.Builder
		for line := range strings.Lines(out.shown()) {
			if !strings.HasPrefix(line, yellow) {
				kept.WriteString(line)
			}
		}
		middle, first := strings.CutPrefix(kept.String(), "first")
		middle, last := strings.CutSuffix(middle, "the reason is [MASKED]\n"+paint(green, "Job succeeded")+"\n")
		require.True(t, first && last, "%q", &kept)
		require.Equal(t, len(middle), strings.Count(middle, "é")*len("é")+strings.Count(middle, "\n"), "%q", middle)
		_, end, found := strings.Cut(out.String(), "left out here")
		require.True(t, found)
		require.Greater(t, len(end), int(settings.Limit)/4-shortRest)
	})
}
