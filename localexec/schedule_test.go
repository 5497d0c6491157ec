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
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// childFile is a working tree in which every file has one text.
type childFile string

func (f childFile) Open(string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("stages: [a, b, c]\n" + string(f))), nil
}
func (childFile) Files() ([]string, error)               { return nil, nil }
func (childFile) Changed(string) ([]string, bool, error) { return nil, false, nil }

// span is when a job ran, in seconds from the start.
type span struct{ from, to, slot int }

// rehearsal schedules jobs that each take a second, and fail if their name starts with "bad".
type rehearsal struct {
	yaml, child                 string
	names, played, skip, stages []string
	limit                       int
	cancelAfter                 time.Duration
}

func (r rehearsal) play(t require.TestingT) ([]*task, map[*pipeline.Job]span) {
	source := pipeline.Source{Name: "file", File: strings.NewReader("stages: [a, b, c]\n" + r.yaml), Repository: childFile(r.child)}
	p, err := pipeline.Load(context.Background(), source, pipeline.Event{Source: "push", Branch: "main"})
	require.NoError(t, err)
	selection, err := p.Select(pipeline.Choice{Jobs: r.names, Play: r.played, Skip: r.skip, Stages: r.stages})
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
	s.tasks = newTasks(p, selection, nil, screen)
	s.trigger = func(parent *task) ([]*task, error) {
		child, err := parent.LoadChild(ctx, pipeline.Child{})
		if err != nil {
			return nil, err
		}
		selection, err := child.Select(*parent.choice)
		return newTasks(child, selection, parent, screen), err
	}
	s.schedule(ctx)
	return s.tasks, spans
}

// jobs writes each "name stage keywords" as a job.
func jobs(lines ...string) string {
	var yaml strings.Builder
	for _, line := range lines {
		fields := append(strings.SplitN(line, " ", 3), "")
		if !strings.Contains(line, "trigger:") {
			fields[2] = "script: x, " + fields[2]
		}
		fmt.Fprintf(&yaml, "%s: {stage: %s, %s}\n", fields[0], fields[1], fields[2])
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
			"bad failed at 0, ok passed at 0, next skipped, rescue passed at 1, apart passed at 1, last skipped, tidy passed at 2, chained skipped"},
		"after an allowed failure": {
			rehearsal{yaml: jobs("bad a allow_failure: true", "rescue b when: on_failure", "next c")}, "bad warning at 0, rescue skipped, next passed at 1"},
		"an optional manual job holds up only those that need it": {
			rehearsal{yaml: jobs("ask a when: manual", "needy b needs: [ask]", "next c")}, "ask manual, needy skipped, next passed at 0"},
		"a blocking manual job holds up all": {
			rehearsal{yaml: jobs("ask a rules: [when: manual]", "next b when: always", "needy c needs: [next]")}, "ask manual, next blocked, needy blocked"},
		"a skipped need outranks a blocking one": {
			rehearsal{yaml: jobs("ask a rules: [when: manual]", "rescue a when: on_failure", "needy b needs: [ask, rescue]")}, "ask manual, rescue skipped, needy skipped"},
		"a job that cannot run holds up what follows": {
			rehearsal{yaml: jobs("away a trigger: other", "needy b needs: [away]", "next b", "eager b needs: []")}, "away not run, needy blocked, next blocked, eager passed at 0"},
		"unless it is skipped": {
			rehearsal{skip: []string{"away"}, yaml: jobs("away a trigger: other", "needy b needs: [away]")}, "away skipped, needy passed at 0"},
		"a failure passes through a job that is skipped": {
			rehearsal{skip: []string{"mid"}, yaml: jobs("bad a", "mid b needs: [bad]", "last c needs: [mid]")}, "bad failed at 0, mid skipped, last skipped"},
		"a job with an environment runs only when named": {
			rehearsal{played: []string{"try"}, yaml: jobs("try a environment: review", "ship b environment: live", "smoke c")}, "try passed at 0, ship not run, smoke blocked"},
		"a resource group has one job at a time": {
			rehearsal{limit: 9, yaml: jobs("x a resource_group: db", "y a resource_group: $G, variables: {G: db}", "z a resource_group: other")}, "x passed at 0, y passed at 1, z passed at 0"},
		"a trigger that waits ends as its child does": {
			rehearsal{yaml: jobs("up a trigger: {include: c.yml, strategy: depend}", "next b"), child: jobs("ok a", "bad b")},
			"up failed, next skipped, up/ok passed at 0, up/bad failed at 1"},
		"one that does not wait lets the next stage start": {
			rehearsal{limit: 9, yaml: jobs("up a trigger: {include: c.yml}", "next b"), child: jobs("bad a")}, "up passed, next passed at 0, up/bad failed at 0"},
		"naming a trigger does not name its child's deployment": {
			rehearsal{names: []string{"up"}, yaml: jobs("up a trigger: {include: c.yml, strategy: mirror}"), child: jobs("ship a environment: live")}, "up blocked, up/ship not run"},
		"a child cannot have the resource group that its trigger holds": {
			rehearsal{yaml: jobs("up a resource_group: db, trigger: {include: c.yml, strategy: depend}"), child: jobs("x a resource_group: db")}, "up failed, up/x failed"},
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
					text := task.name + " " + task.state.String()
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

func TestARunPassesOnlyIfWhatWasAskedForRanAndPassed(t *testing.T) {
	const child = "up a trigger: {include: c.yml}"
	for _, test := range []struct {
		rehearsal
		want   string
		passes bool
	}{
		{rehearsal{yaml: jobs("ok a", "ask b when: manual")}, "passed", true},
		{rehearsal{yaml: jobs("ok a", "ship b environment: live", "smoke c")}, "passed as far as it ran", true},
		{rehearsal{yaml: jobs("ok a", "ask b rules: [when: manual]", "next c")}, "stopped at a manual job", true},
		{rehearsal{yaml: jobs("ask a when: manual")}, "is incomplete: No job ran", false},
		{rehearsal{yaml: jobs("ok a", "away b trigger: other", "next c")}, "is incomplete: away cannot run here, and holds up next", false},
		{rehearsal{names: []string{"ok", "away"}, yaml: jobs("ok a", "away b trigger: other")}, "is incomplete: away was named, and did not run", false},
		{rehearsal{stages: []string{"b"}, yaml: jobs("ok a", "ship b environment: live, needs: [ok]")}, "is incomplete: No job of the chosen stages ran", false},
		{rehearsal{yaml: jobs(child), child: jobs("ask a when: manual")}, "is incomplete: No job ran", false},
		{rehearsal{yaml: jobs(child), child: jobs("bad a")}, "failed", false},
		{rehearsal{yaml: jobs(child + ", allow_failure: true"), child: jobs("bad a")}, "passed", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			tasks, _ := test.play(t)
			got := judge(tasks, false)
			sentence, _, _ := strings.Cut(got.words+": "+got.reason, ".")
			assert.Equal(t, test.want, strings.TrimSuffix(sentence, ": "), test.yaml)
			assert.Equal(t, test.passes, got.err == nil, test.yaml)
		})
	}
}

func TestTheSummaryOfAnAttempt(t *testing.T) {
	source := pipeline.Source{File: strings.NewReader(`a: {script: x, coverage: '/^total (\d+)/'}`), Repository: childFile("")}
	p, err := pipeline.Load(t.Context(), source, pipeline.Event{Branch: "main"})
	require.NoError(t, err)
	seen := findings{job: p.Jobs[0], attempt: 2}
	for _, line := range []string{"total 10", "total 92", "ERROR: Job failed: cannot use [MASKED]"} {
		seen.read(line)
	}
	assert.Equal(t, outcome{view.Passed, "on a retry, at attempt 2, coverage 92%"}, seen.outcome(nil, false))
	assert.Equal(t, "cannot use [MASKED]", seen.cause(job.Failf(job.ScriptFailure, "cannot use a secret")))
	assert.Equal(t, "job_execution_timeout: cannot use [MASKED]", seen.cause(job.Failf(job.Timeout, "cannot use a secret")))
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
