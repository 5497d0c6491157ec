package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/executors/kubernetes"
)

func TestJobTable(t *testing.T) {
	now := time.Unix(1000, 0)
	var out strings.Builder
	require.NoError(t, writeJobTable(&out, []kubernetes.Job{
		{ID: 7, Name: "a\tb\x1b[2J", Project: "g/p", Stage: "step_script", Pod: "pod", Node: "n1", Taken: now.Add(-90 * time.Second), Deadline: now.Add(time.Hour)},
		{ID: 8, Name: "late", Project: "g/p", Stage: "waiting", Taken: now.Add(-time.Minute), Deadline: now.Add(-time.Second)},
	}, now))
	assert.Equal(t, ""+
		"JOB   NAME      PROJECT   STAGE         POD   NODE   AGE     LEFT\n"+
		"7     a b [2J   g/p       step_script   pod   n1     1m30s   1h0m0s\n"+
		"8     late      g/p       waiting       -     -      1m0s    0s\n", out.String())

	out.Reset()
	require.NoError(t, writeJobJSON(&out, nil, now))
	assert.Equal(t, "[]\n", out.String())
}
