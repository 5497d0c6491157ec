//go:build nodes && linux

// Package nodes tests jobs on the cluster's emulated second node. They take turns, as they share its clock and its power.
package nodes

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"log"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestMain(m *testing.M) {
	c, err := cluster.Open()
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := c.RemoveEmulated(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// onNode starts a runner whose jobs go to the node. Only the first test boots that, or one after a loss of power.
func onNode(t *testing.T, helper harness.Helper, settings string) *harness.Env {
	s := harness.New(t, harness.Options{Helper: helper})
	require.NoError(t, s.Cluster.StartEmulated(t.Context()))
	s.Start(harness.Config{Kubernetes: fmt.Sprintf(`%s
node_selector = { "kubernetes.io/hostname" = %q }
node_tolerations = { %q = "NoSchedule" }`, settings, cluster.EmulatedName, cluster.EmulatedTaint)})
	return s
}

// number is what the pattern's group matches in the job's log.
func number(t *testing.T, j *gitlab.Job, pattern string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(j.Log())
	require.NotNil(t, match, "the log has no %q", pattern)
	value, err := strconv.ParseFloat(match[1], 64)
	require.NoError(t, err)
	return value
}

func lastLine(j *gitlab.Job) string { return j.Lines()[len(j.Lines())-1] }

const (
	// hold40MiB has dd keep its buffer for a while, since nothing reads the pipe.
	hold40MiB  = "(dd if=/dev/zero bs=40M count=1 2>/dev/null || :) | sleep 8"
	peakMemory = `Peak memory of build +([\d.]+) MiB`
	cpuTime    = `CPU time of build +([\d.]+)m?s`
)

func TestAJobUnderCgroupV2ReportsItsPeakMemory(t *testing.T) {
	s := onNode(t, harness.StockHelper, "")
	j := s.Queue(gitlab.JobSpec{Checkout: true, Script: []string{"cat README", "cat /proc/self/cgroup", hold40MiB}}).Wait(t)
	harness.Printed(t, j, "first", "0::/", "Job succeeded")
	assert.InDelta(t, 60, number(t, j, peakMemory), 20)
	assert.Positive(t, number(t, j, cpuTime))
	s.AwaitClean()
}

func TestAJobNearItsLimitGetsMoreUnderCgroupV2(t *testing.T) {
	s := onNode(t, harness.OwnHelper, "memory_request = \"32Mi\"\nmemory_limit = \"128Mi\"\nsizing = { apply = true, max_memory = \"256Mi\" }")
	j := s.Queue(gitlab.JobSpec{Script: []string{
		"dd if=/dev/zero bs=110M count=1 | sleep 600 &",
		"until grep -q 268435456 /sys/fs/cgroup/memory.max; do sleep 1; done",
		hold40MiB,
	}}).Wait(t)
	assert.Equal(t, "success", j.Outcome())
	assert.Contains(t, j.Log(), "limit raised to 256Mi")
	assert.Greater(t, number(t, j, peakMemory), 128.0)
	s.AwaitClean()
}

// Under cgroup v2 the kernel kills the whole container, and the agent with it.
func TestAKillForMemoryIsTheScriptsFailure(t *testing.T) {
	s := onNode(t, harness.OwnHelper, `memory_limit = "96Mi"`)
	j := s.Queue(gitlab.JobSpec{
		Script: []string{"echo kept >report", hold40MiB, "dd if=/dev/zero of=/dev/null bs=300M count=1 || :", gitlab.Mark("survived")},
		Edit: func(p *job.Payload) {
			p.Artifacts = []job.Artifact{{Paths: []string{"report"}, When: job.Always, Type: "archive", Format: "zip"}}
		},
	}).Wait(t)
	assert.Equal(t, "script_failure", j.Outcome())
	assert.Empty(t, j.Marks())
	assert.Regexp(t, `^ERROR: Job failed: .*96Mi`, lastLine(j))
	assert.InDelta(t, 68, number(t, j, peakMemory), 28, "between what it held and its limit")
	assert.Positive(t, number(t, j, cpuTime))

	data := j.Artifact("archive").Data
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	report, err := fs.ReadFile(archive, "report")
	require.NoError(t, err)
	assert.Equal(t, "kept\n", string(report))
	s.AwaitClean()
}

func TestAScriptTimeoutHoldsOnANodeWhoseClockIsAhead(t *testing.T) {
	const ahead = 30 * time.Minute
	s := onNode(t, harness.OwnHelper, "")
	require.NoError(t, s.Cluster.SetEmulatedClock(t.Context(), ahead))
	defer func() { assert.NoError(t, s.Cluster.SetEmulatedClock(t.Context(), 0)) }()

	// By the node's clock, the job's deadline has passed before it starts.
	j := s.Queue(gitlab.JobSpec{
		Timeout: 20 * time.Minute, Script: []string{`echo "clock $(date +%s)"`, "sleep 600"},
		Variables: job.Variables{{Key: "RUNNER_SCRIPT_TIMEOUT", Value: "10s"}},
	}).Wait(t)
	assert.InDelta(t, time.Now().Add(ahead).Unix(), number(t, j, `(?m)^clock (\d+)`), harness.Patience.Seconds())
	assert.Contains(t, lastLine(j), "longer than 10s, which RUNNER_SCRIPT_TIMEOUT sets")
	s.AwaitClean()
}

func TestANodeThatLosesPowerIsNamedAndGivenUp(t *testing.T) {
	const promised, nodeTimeout = 90 * time.Second, 20 * time.Second
	s := onNode(t, harness.OwnHelper, fmt.Sprintf("node_timeout = %q", nodeTimeout))
	j := s.Script("echo before", gitlab.Mark("start"), "sleep 600").Reached(t, "start")
	s.AwaitLog(j, "\nbefore\n")

	require.NoError(t, s.Cluster.CutEmulatedPower())
	lost := time.Now()
	s.AwaitLog(j, cluster.EmulatedName+" does not answer")
	t.Logf("The log named the node after %s", time.Since(lost).Round(time.Second))
	assert.Less(t, time.Since(lost), promised)

	assert.Equal(t, "runner_system_failure", j.Wait(t).Outcome())
	assert.Regexp(t, `^ERROR: Job failed.* node `+cluster.EmulatedName+` .*node_timeout \(20s\)`, lastLine(j))
	assert.GreaterOrEqual(t, j.Time(gitlab.Ended).Sub(markedLost(t, s)), nodeTimeout)
	assert.NotContains(t, j.Log(), "has until")
}

// markedLost is when Kubernetes gave up hearing from the node.
func markedLost(t *testing.T, s *harness.Env) time.Time {
	node, err := s.Client.CoreV1().Nodes().Get(t.Context(), cluster.EmulatedName, metav1.GetOptions{})
	require.NoError(t, err)
	ready := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	require.Equal(t, corev1.ConditionUnknown, node.Status.Conditions[ready].Status)
	return node.Status.Conditions[ready].LastTransitionTime.Time
}
