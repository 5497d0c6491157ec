package runnerlog

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// A successor may find the log cut at any byte, and must complete it to the same.
func TestNoticesKeepTheHelpersLogWhole(t *testing.T) {
	const helpers = "one\ntwo\nthree\nfour\n"
	random := rand.New(rand.NewPCG(1, 2))
	copyUpTo := func(log *Log, end int) {
		var hello wire.Hello
		to := log.Attach(&hello)
		for piece := range slices.Chunk([]byte(helpers[int(hello.Offset)+len(hello.Unsent):end]), 1+random.IntN(8)) {
			n, err := to.Write(piece)
			require.NoError(t, err)
			require.Len(t, piece, n)
		}
	}
	for range 20 {
		var whole unsentLog
		var notices []Notice
		log := New(&whole, plan.Log{}, nil, true)
		for _, end := range slices.Sorted(slices.Values([]int{random.IntN(len(helpers)), random.IntN(len(helpers))})) {
			copyUpTo(log, end)
			notices = log.Interject("silent")
			require.EqualValues(t, whole.Len(), log.Size())
		}
		copyUpTo(log, len(helpers))
		require.Len(t, notices, 2)
		without := whole.String()
		for _, notice := range notices {
			require.Contains(t, string(notice.Text), "WARNING: silent")
			require.True(t, strings.HasPrefix(without[notice.At:], string(notice.Text)))
			without = without[:notice.At] + without[int(notice.At)+len(notice.Text):]
		}
		require.Equal(t, helpers, without)

		for cut := range whole.Len() {
			var again unsentLog
			again.WriteString(whole.String()[:cut])
			copyUpTo(New(&again, plan.Log{}, nil, true, notices...), len(helpers))
			require.Equal(t, whole.String(), again.String(), cut)
		}
	}
}
