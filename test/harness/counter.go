//go:build linux

package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

const (
	counterLines  = 40
	counterSecret = "hunter2hunter2"
)

// Counter is a job that shows whether anything was lost or done twice. It prints half of its
// numbered lines, marks "half", runs the given lines, prints the rest, and leaves an artifact.
func Counter(halfway ...string) gitlab.JobSpec {
	count := func(from, to int) string {
		return fmt.Sprintf(`for i in $(seq %d %d); do echo "tick $i $SECRET"; done`, from, to)
	}
	return gitlab.JobSpec{
		Script: slices.Concat(
			[]string{gitlab.Mark("start"), count(1, counterLines/2), gitlab.Mark("half")},
			halfway,
			[]string{count(counterLines/2+1, counterLines), "echo made >out", gitlab.Mark("end")}),
		Variables: job.Variables{{Key: "SECRET", Value: counterSecret, Masked: true}},
		Edit: func(p *job.Payload) {
			p.Artifacts = []job.Artifact{{Paths: []string{"out"}, When: job.Always, Type: "archive", Format: "zip"}}
		},
	}
}

// CountedLines reports whether a Counter's log has each line once, masked and in order, and one closing line.
func CountedLines(j *gitlab.Job) bool {
	var wanted []string
	for i := range counterLines {
		wanted = append(wanted, fmt.Sprintf("tick %d [MASKED]", i+1))
	}
	log := j.Log()
	ticks := slices.DeleteFunc(j.Lines(), func(line string) bool { return !strings.HasPrefix(line, "tick ") })
	return slices.Equal(wanted, ticks) && strings.Count(log, "Job succeeded")+strings.Count(log, "Job failed") == 1 &&
		strings.Count(log, "Running with Podrunner") <= 1
}

// CountedOnce waits for a Counter, and checks that it succeeded, ran once and lost nothing.
func CountedOnce(t testing.TB, j *gitlab.Job) {
	t.Helper()
	assert.Equal(t, "success", j.Wait(t).Outcome())
	assert.Equal(t, []string{"start", "half", "end"}, j.Marks())
	assert.True(t, CountedLines(j), "the log of job %d has each line once", j.ID)
	assert.NotEmpty(t, j.Artifact("archive").Data, "the artifact")
}
