package localexec

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

type noFiles struct{ fstest.MapFS }

func (noFiles) Files() ([]string, error)               { return nil, nil }
func (noFiles) Changed(string) ([]string, bool, error) { return nil, false, nil }

// span is when a job ran, in seconds from the start.
type span struct{ from, to, slot int }

// rehearsal schedules jobs that each take a second, and fail if their name starts with "bad".
type rehearsal struct {
	yaml        string
	names       []string
	limit       int
	cancelAfter time.Duration
}

func (r rehearsal) play(t require.TestingT) ([]*task, map[*pipeline.Job]span) {
	source := pipeline.Source{Name: "file", File: strings.NewReader("stages: [a, b, c]\n" + r.yaml), Repository: noFiles{}}
	p, err := pipeline.Load(context.Background(), source, pipeline.Event{Source: "push", Branch: "main"})
	require.NoError(t, err)
	selection, err := p.Select(r.names)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if r.cancelAfter > 0 {
		defer time.AfterFunc(r.cancelAfter, cancel).Stop()
	}

	var mu sync.Mutex
	start, spans := time.Now(), map[*pipeline.Job]span{}
	s := scheduler{limit: max(r.limit, 1), run: func(t *task, slot int) outcome {
		from := int(time.Since(start).Seconds())
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		spans[t.Job] = span{from, from + 1, slot}
		switch {
		case !strings.HasPrefix(t.Name, "bad"):
			return outcome{state: view.Passed}
		case t.AllowFailure:
			return outcome{state: view.Tolerated}
		}
		return outcome{state: view.Failed}
	}}
	screen := view.New(io.Discard, view.Screen{})
	for _, j := range selection.Jobs {
		s.tasks = append(s.tasks, &task{Job: j, named: selection.Named[j], row: screen.Add(j.Name, j.Stage)})
	}
	s.schedule(ctx)
	return s.tasks, spans
}

// jobs writes each "name stage keywords" as a job.
func jobs(lines ...string) string {
	var yaml strings.Builder
	for _, line := range lines {
		fields := append(strings.SplitN(line, " ", 3), "")
		fmt.Fprintf(&yaml, "%s: {script: x, stage: %s, %s}\n", fields[0], fields[1], fields[2])
	}
	return yaml.String()
}

func TestSchedule(t *testing.T) {
	for name, test := range map[string]struct {
		rehearsal
		want string
	}{
		"a stage waits for all before it, needs only for theirs": {
			rehearsal{limit: 9, yaml: jobs("one a", "two a needs: [one]", "staged b", "needy c needs: [one]", "eager c needs: []")},
			"one passed at 0, two passed at 1, staged passed at 2, needy passed at 1, eager passed at 0"},
		"the limit": {
			rehearsal{limit: 2, yaml: jobs("x a", "y a", "z a")}, "x passed at 0, y passed at 0, z passed at 1"},
		"after a failure": {
			rehearsal{limit: 9, yaml: jobs("bad a", "ok a", "next b", "last c", "rescue b when: on_failure", "tidy c when: always", "apart b needs: [ok]", "chained c needs: [next]")},
			"bad failed at 0, ok passed at 0, next skipped, last skipped, rescue passed at 1, tidy passed at 2, apart passed at 1, chained skipped"},
		"after an allowed failure": {
			rehearsal{yaml: jobs("bad a allow_failure: true", "rescue b when: on_failure", "next c")}, "bad warning at 0, rescue skipped, next passed at 1"},
		"an optional manual job holds up only those that need it": {
			rehearsal{yaml: jobs("ask a when: manual", "needy b needs: [ask]", "next c")}, "ask manual, needy skipped, next passed at 0"},
		"a blocking manual job holds up all": {
			rehearsal{yaml: jobs("ask a rules: [when: manual]", "next b when: always", "needy c needs: [next]")}, "ask manual, next blocked, needy blocked"},
		"a job that needs a server": {
			rehearsal{yaml: jobs("away a trigger: other", "needy b needs: [away]", "next b")}, "away skipped, needy skipped, next passed at 0"},
		"a delay starts when the job's turn comes": {
			rehearsal{yaml: jobs("one a", "late b when: delayed, start_in: 1 min")}, "one passed at 0, late passed at 61"},
		"named jobs run, with what they need": {
			rehearsal{names: []string{"ask", "late", "rescue"}, yaml: jobs("one a", "other a", "ask b when: manual, needs: [one]", "late c when: delayed, start_in: 1h", "rescue c when: on_failure")},
			"one passed at 0, ask passed at 1, late passed at 2, rescue passed at 3"},
		"a manual job that is only needed does not": {
			rehearsal{names: []string{"needy"}, yaml: jobs("ask a when: manual", "needy b needs: [ask]")}, "ask manual, needy skipped"},
		"a cancel": {
			rehearsal{cancelAfter: time.Millisecond, yaml: jobs("x a", "y a", "late a when: delayed, start_in: 1h", "tidy b when: always")},
			"x passed at 0, y canceled, late canceled, tidy canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tasks, spans := test.play(t)
				var got []string
				for _, task := range tasks {
					text := task.Name + " " + task.state.String()
					if span, ran := spans[task.Job]; ran {
						text += fmt.Sprint(" at ", span.from)
					}
					got = append(got, text)
				}
				assert.Equal(t, test.want, strings.Join(got, ", "))
			})
		})
	}
}

func drawPipeline(t *rapid.T) string {
	var names, lines []string
	for i, stage := range slices.Sorted(slices.Values(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 12).Draw(t, "stages"))) {
		name := fmt.Sprint(rapid.SampledFrom([]string{"ok", "ok", "ok", "bad"}).Draw(t, "name"), i)
		line := name + " " + stage + " when: " + rapid.SampledFrom([]string{"on_success", "on_success", "on_success", "always", "on_failure", "manual"}).Draw(t, "when")
		if i > 0 && rapid.Bool().Draw(t, "has needs") {
			line += ", needs: [" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(names), 0, 3).Draw(t, "needs"), ", ") + "]"
		}
		names, lines = append(names, name), append(lines, line)
	}
	return jobs(rapid.Permutation(lines).Draw(t, "order")...)
}

func TestAnyPipelineRunsInOrderAndEndsAlikeUnderAnyLimit(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		yaml, limit := drawPipeline(t), rapid.IntRange(1, 4).Draw(t, "limit")
		rapid.SyncTest(t, func(t *rapid.T) {
			tasks, spans := rehearsal{yaml: yaml, limit: limit}.play(t)
			unlimited, _ := rehearsal{yaml: yaml, limit: 100}.play(t)
			taken := map[span]bool{}
			for i, task := range tasks {
				require.True(t, task.state.Final())
				require.Equal(t, unlimited[i].state, task.state, task.Name)
				own, ran := spans[task.Job]
				if !ran {
					continue
				}
				require.Less(t, own.slot, limit)
				require.False(t, taken[own], "two jobs share a slot")
				taken[own] = true
				for _, earlier := range task.After {
					require.LessOrEqual(t, spans[earlier].to, own.from)
				}
			}
		})
	})
}
