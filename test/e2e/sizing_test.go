//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const (
	applySizing = "[runners.kubernetes.sizing]\napply = true\nmin_memory = \"16Mi\"\nmax_memory = \"512Mi\"\n"
	use50Mi     = "dd if=/dev/zero of=/dev/null bs=50M count=1"
)

func TestHistoryOutlastsItsRunnerAndSizesPods(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	config := harness.Config{Kubernetes: "memory_request = \"256Mi\"\nmemory_limit = \"256Mi\"\nhelper_memory_request = \"128Mi\"\nhelper_memory_limit = \"128Mi\"\n" + applySizing}
	first := s.Start(config)
	for range sizing.MinRuns {
		require.Contains(t, s.Script(use50Mi).Wait(t).Log(), "(request 256Mi, limit 256Mi)")
	}
	first.Signal(syscall.SIGQUIT)
	require.Zero(t, first.Wait())
	assert.Regexp(t, `Job usage.* memory_peak_bytes=\d{8} `, first.Log())

	_, output := s.RunToEnd(config, "usage", "--json")
	var rows []sizing.Row
	require.NoError(t, json.Unmarshal([]byte(output), &rows), output)
	require.Len(t, rows, 1)
	assert.Equal(t, []int64{sizing.MinRuns, 256 << 20}, []int64{rows[0].Runs, rows[0].MemoryRequest})
	suggested := sizing.Memory(rows[0].MemorySuggested).String()
	assert.Regexp(t, `^[56]\dMi$`, suggested)

	config.Kubernetes += "[runners.kubernetes.warm_pool]\nsize = 1\n"
	second := s.Start(config)
	harness.Await(t, "a job in a warm pod", func() bool {
		line, open := s.Gate()
		j := s.Script(gitlab.Mark("start"), line).Reached(t, "start")
		pod := s.Pod(j)
		assert.Equal(t, suggested, pod.Spec.Containers[0].Resources.Requests.Memory().String())
		open()
		j.Wait(t)
		return pod.Labels["podrunner.dev/warm"] == "false"
	})
	second.Signal(syscall.SIGQUIT)
	second.Wait()

	_, err := s.Client.CoreV1().LimitRanges(s.Namespace).Create(t.Context(), &corev1.LimitRange{
		ObjectMeta: metav1.ObjectMeta{Name: "ratio"},
		Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
			Type: corev1.LimitTypeContainer, MaxLimitRequestRatio: corev1.ResourceList{corev1.ResourceMemory: *sizing.Memory(2)},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	config.Kubernetes = strings.Replace(config.Kubernetes, "size = 1", "size = 0", 1)
	s.Start(config)
	refused := s.Script("true").Wait(t)
	assert.Equal(t, "success", refused.Outcome())
	assert.Regexp(t, `(?s)used instead, since the cluster refused .*ratio.*\(request 256Mi, limit 256Mi\)`, refused.Log())
}

func TestAJobNearItsLimitGetsMore(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	runner := s.Start(harness.Config{Kubernetes: "memory_request = \"32Mi\"\nmemory_limit = \"128Mi\"\n" + applySizing})
	j := s.Queue(gitlab.JobSpec{
		Script: []string{
			"dd if=/dev/zero bs=114M count=1 | sleep 600 &",
			`while grep -qs 134217728 /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do sleep 0.1; done`,
			use50Mi,
		},
		Edit: func(p *job.Payload) {
			p.Services = []job.Image{{Name: images.Alpine, Alias: "db", Command: []string{"sleep", "600"}}}
		},
	}).Wait(t)
	assert.Equal(t, "success", j.Outcome())
	assert.Regexp(t, "limit raised to (256|512)Mi", j.Log(), "a quick rise may double it twice")
	runner.AwaitLog("service_db_memory_bytes")
}
