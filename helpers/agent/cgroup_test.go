//go:build linux

package agent

import (
	"os"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCgroup(t *testing.T) {
	const events, stat = "max 9\noom 4\noom_kill 2\noom_group_kill 1\n", "usage_usec 1500000\nuser_usec 1\n"
	for name, files := range map[string]map[string]string{
		"v2": {
			"proc/self/cgroup":          "0::/\n",
			"sys/fs/cgroup/memory.peak": "4096\n", "sys/fs/cgroup/memory.events": events, "sys/fs/cgroup/cpu.stat": stat,
		},
		"v2, privileged": {
			"proc/self/cgroup":       "0::/pod/a:b\n",
			"sys/fs/cgroup/cpu.stat": "usage_usec 99\n", "sys/fs/cgroup/pod/a:b/cpu.stat": stat,
			"sys/fs/cgroup/pod/a:b/memory.peak": "4096\n", "sys/fs/cgroup/pod/a:b/memory.events": events,
		},
		"v1": {
			"proc/self/cgroup": "5:cpu,cpuacct:/pod/build\n4:memory:/pod/build\n0::/pod/build\n",
			"sys/fs/cgroup/memory/memory.max_usage_in_bytes": "4096\n",
			"sys/fs/cgroup/memory/memory.oom_control":        "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
			"sys/fs/cgroup/cpuacct/cpuacct.usage":            "1500000000\n",
			"sys/fs/cgroup/cpuacct/cpu.stat":                 "nr_periods 3\n",
		},
	} {
		root, tree := t.TempDir(), fstest.MapFS{}
		for path, text := range files {
			tree[path] = &fstest.MapFile{Data: []byte(text)}
		}
		require.NoError(t, os.CopyFS(root, tree))
		assert.Equal(t, Usage{PeakMemory: 4096, CPU: 1500 * time.Millisecond}, findCgroup(root).usage(), name)
		assert.EqualValues(t, 2, findCgroup(root).oomKills(), name)
	}
	assert.Zero(t, findCgroup(t.TempDir()).usage(), "no cgroup")
}
