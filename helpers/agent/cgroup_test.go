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
	const events, stat = "max 9\noom 4\noom_kill 2\noom_group_kill 1\n", "usage_usec 1500000\nuser_usec 1\nthrottled_usec 2000\n"
	const memory = "anon 30\nfile 900\nkernel 500\npagetables 2\nshmem 10\nanon_thp 1\nslab_reclaimable 400\n"
	for name, c := range map[string]struct {
		files map[string]string
		limit int64
	}{
		"v2": {limit: 1000, files: map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1000\n",
			"sys/fs/cgroup/memory.stat": memory, "sys/fs/cgroup/memory.events": events, "sys/fs/cgroup/cpu.stat": stat,
		}},
		"v2, privileged": {files: map[string]string{
			"proc/self/cgroup": "0::/pod/a:b\n", "sys/fs/cgroup/pod/a:b/memory.max": "max\n",
			"sys/fs/cgroup/cpu.stat": "usage_usec 99\n", "sys/fs/cgroup/pod/a:b/cpu.stat": stat,
			"sys/fs/cgroup/pod/a:b/memory.stat": memory, "sys/fs/cgroup/pod/a:b/memory.events": events,
		}},
		"v1": {files: map[string]string{
			"proc/self/cgroup":                           "6:cpu:/pod/build\n5:cpuacct:/pod/build\n4:memory:/pod/build\n0::/pod/build\n",
			"sys/fs/cgroup/memory/memory.stat":           "cache 900\nrss 1\nshmem 1\ntotal_rss 30\ntotal_rss_huge 1\ntotal_shmem 12\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.oom_control":    "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
			"sys/fs/cgroup/cpuacct/cpuacct.usage":        "1500000000\n",
			"sys/fs/cgroup/cpu/cpu.stat":                 "nr_periods 3\nthrottled_time 2000000\n",
		}},
	} {
		root, tree := t.TempDir(), fstest.MapFS{}
		for path, text := range c.files {
			tree[path] = &fstest.MapFile{Data: []byte(text)}
		}
		require.NoError(t, os.CopyFS(root, tree))
		files := findCgroup(root)
		used, throttled := files.CPU()
		assert.Equal(t, []time.Duration{1500 * time.Millisecond, 2 * time.Millisecond}, []time.Duration{used, throttled}, name)
		assert.Equal(t, []int64{42, c.limit, 2}, []int64{files.Memory(), files.MemoryLimit(), files.Kills()}, name)
	}
	assert.Zero(t, findCgroup(t.TempDir()).Memory(), "no cgroup")
}
