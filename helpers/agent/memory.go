//go:build linux

package agent

import "math"

// MemoryLimit is that of this process's container in bytes, or 0. used leaves out what the kernel can free.
func MemoryLimit() (limit int64, used func() int64) { return findCgroup("/").memoryLimit() }

func (c cgroup) memoryLimit() (limit int64, used func() int64) {
	// Files on a volume in memory count as shmem, for the container that wrote them.
	own := "anon "
	if limit = figure(c.memory, "memory.max", ""); limit == 0 {
		limit, own = figure(c.memory, "memory.limit_in_bytes", ""), "rss "
	}
	if limit > math.MaxInt64/2 {
		return 0, nil
	}
	return limit, func() int64 { return figure(c.memory, "memory.stat", own) + figure(c.memory, "memory.stat", "shmem ") }
}
