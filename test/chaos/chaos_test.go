//go:build e2e && linux

// Package chaos runs many jobs on the test cluster while its parts fail at random.
package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

const (
	shortForm      = 20
	jobsPerReplica = 10
	calm           = 2 * time.Second
)

func setting(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	require.NoError(t, err, name)
	return value
}

type trial struct {
	*gitlab.Job
	exitCode int
}

type storm struct {
	*harness.Env
	t        *testing.T
	parts    *cluster.Cluster
	random   *rand.Rand
	replicas [2]*harness.Runner
	all      []*harness.Runner
	killed   []*harness.Runner
}

func TestChaos(t *testing.T) {
	seed, jobs := setting(t, "CHAOS_SEED", 1), setting(t, "CHAOS_JOBS", shortForm)
	t.Logf("CHAOS_SEED=%d CHAOS_JOBS=%d", seed, jobs)
	s := &storm{Env: harness.New(t, harness.Options{Helper: harness.OwnHelper}), t: t, random: rand.New(rand.NewPCG(uint64(seed), 0))}
	s.parts = s.Disrupt()
	trials := make([]trial, jobs)
	for i := range trials {
		trials[i] = s.queue()
	}
	s.start(0)
	s.start(1)

	faults := []struct {
		name  string
		cause func()
	}{
		{"kill", s.kill}, {"freeze", s.freeze}, {"upgrade", s.upgrade},
		{"API server", s.restartAPIServer}, {"kubelet", s.restartKubelet}, {"GitLab", s.cutOffGitLab},
	}
	caused := map[string]int{}
	// Each round has every fault once, so the short form misses none.
	for more := true; more; more = slices.ContainsFunc(trials, func(j trial) bool { return j.Status() == "pending" }) {
		for _, i := range s.random.Perm(len(faults)) {
			time.Sleep(s.upTo(2 * calm))
			t.Log(time.Now().Format("15:04:05.000"), faults[i].name)
			faults[i].cause()
			caused[faults[i].name]++
		}
	}
	t.Logf("faults: %v", caused)
	s.judge(trials)
}

func (s *storm) queue() trial {
	spec, exitCode := harness.Counter(fmt.Sprint("sleep ", 1+s.random.IntN(8))), 0
	spec.Checkout, spec.Timeout = s.random.IntN(2) == 0, time.Hour
	if s.random.IntN(4) == 0 {
		exitCode = 1 + s.random.IntN(100)
		spec.Script = append(spec.Script, fmt.Sprint("exit ", exitCode))
	}
	return trial{s.Queue(spec), exitCode}
}

// start gives one replica our helper image, and the other the stock one.
func (s *storm) start(replica int) {
	config := s.TOML(harness.Config{Concurrent: jobsPerReplica, Global: "log_level = \"debug\""})
	if replica == 1 {
		config = strings.Replace(config, "helper_image", "# helper_image", 1)
	}
	s.replicas[replica] = s.Launch(s.Command(config, "run"))
	s.all = append(s.all, s.replicas[replica])
}

func (s *storm) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

func (s *storm) kill() {
	replica := s.random.IntN(2)
	s.replicas[replica].Kill()
	s.killed = append(s.killed, s.replicas[replica])
	time.Sleep(s.upTo(calm))
	s.start(replica)
}

// freeze mostly lasts long enough for the other replica to take over.
func (s *storm) freeze() {
	runner := s.replicas[s.random.IntN(2)]
	runner.Signal(syscall.SIGSTOP)
	time.Sleep(6*time.Second + s.upTo(10*time.Second))
	runner.Signal(syscall.SIGCONT)
}

func (s *storm) upgrade() {
	replica := s.random.IntN(2)
	old := s.replicas[replica]
	old.AwaitLog("Podrunner starts") // Before that, a signal is no hand-over.
	old.Signal(syscall.SIGTERM)
	s.start(replica)
	assert.Zero(s.t, old.Wait())
}

func (s *storm) restartAPIServer() {
	require.NoError(s.t, s.parts.StopAPIServer())
	time.Sleep(s.upTo(2 * calm))
	require.NoError(s.t, s.parts.StartAPIServer(s.t.Context()))
}

func (s *storm) restartKubelet() {
	require.NoError(s.t, s.parts.StopKubelet())
	time.Sleep(s.upTo(2 * calm))
	require.NoError(s.t, s.parts.StartKubelet(s.t.Context()))
}

func (s *storm) cutOffGitLab() {
	s.GitLab.Outage(true)
	time.Sleep(calm + s.upTo(4*calm))
	s.GitLab.Outage(false)
}

// neverStored reports that no runner that lives took the job, and that the API
// server's audit log shows no Secret made for it.
func (s *storm) neverStored(j trial, calls []controlplane.Call) bool {
	assigned := regexp.MustCompile(fmt.Sprintf(`Storing the job +job=%d record=\S+/(\S+)`, j.ID))
	for _, runner := range s.all {
		for _, match := range assigned.FindAllStringSubmatch(runner.Log(), -1) {
			stored := slices.ContainsFunc(calls, func(c controlplane.Call) bool {
				return c.Verb == "create" && c.Resource == "secrets" && c.Name == match[1] && c.Status == 201
			})
			if stored || !slices.Contains(s.killed, runner) {
				return false
			}
		}
	}
	return j.Status() == "running" && len(j.Marks()) == 0
}

func (s *storm) judge(trials []trial) {
	var apart []trial
	harness.Await(s.t, "every job to end", func() bool {
		apart = slices.DeleteFunc(slices.Clone(trials), func(j trial) bool { return !j.Time(gitlab.Ended).IsZero() })
		if len(s.Leftovers()) > 0 {
			return false
		}
		calls := s.Calls()
		return !slices.ContainsFunc(apart, func(j trial) bool { return !s.neverStored(j, calls) })
	})
	assert.LessOrEqual(s.t, len(apart), len(s.killed)*jobsPerReplica, "jobs lost before they were stored")

	var wrong, twice, garbled int
	for _, j := range trials {
		if slices.Contains(apart, j) {
			continue
		}
		outcome := "success"
		if j.exitCode != 0 {
			outcome = "script_failure"
		}
		for _, fault := range []struct {
			count *int
			found bool
		}{
			{&wrong, j.Outcome() != outcome || j.ExitCode() != j.exitCode || len(j.Artifact("archive").Data) == 0},
			{&twice, len(j.Marks()) > 3},
			{&garbled, !harness.CountedLines(j.Job)},
		} {
			if fault.found {
				*fault.count++
				s.t.Errorf("job %d ended as %s with marks %v:\n%s\n%s", j.ID, j.Outcome(), j.Marks(), j.Log(), s.story(j))
			}
		}
	}
	s.t.Logf("%d jobs: %d wrong results, %d run twice, %d with lost or repeated lines, %d objects left; %d lost before they were stored",
		len(trials), wrong, twice, garbled, len(s.Leftovers()), len(apart))
}

// story gathers what all runners logged about a job.
func (s *storm) story(j trial) string {
	var story strings.Builder
	for i, runner := range s.all {
		for line := range strings.Lines(runner.Log()) {
			if strings.Contains(line, fmt.Sprintf("job=%d ", j.ID)) {
				fmt.Fprintf(&story, "runner %d: %s", i+1, line)
			}
		}
	}
	return story.String()
}
