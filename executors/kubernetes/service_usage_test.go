package kubernetes

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

type printing string

func (p printing) Exec(_ context.Context, _ cluster.Container, _ []string, streams remotecommand.StreamOptions) error {
	_, err := io.WriteString(streams.Stdout, string(p))
	return err
}

func TestMeasuringAService(t *testing.T) {
	const v2 = "/sys/fs/cgroup/memory.stat:anon 7\n/sys/fs/cgroup/memory.stat:file 90\n/sys/fs/cgroup/cpu.stat:usage_usec 2000000\n"
	for output, known := range map[printing]bool{
		"/sys/fs/cgroup/memory/memory.stat:total_rss 7\n/sys/fs/cgroup/cpuacct/cpuacct.usage:2000000000\n": true,
		v2 + "/sys/fs/cgroup/memory.max:max\n": true,
		v2:                                     false, // the node's
		"":                                     false,
	} {
		use, ok := measure(t.Context(), output, cluster.Container{})
		if assert.Equal(t, known, ok, output) && ok {
			assert.Equal(t, job.Use{Memory: 7, CPU: 2 * time.Second}, use)
		}
	}
}
