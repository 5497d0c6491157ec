// Package cgroup interprets the files of a container's cgroup, of version 1 or 2.
package cgroup

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

// Files returns the text of a cgroup's file, or nothing. Only version 1 has a folder for each controller.
type Files func(controller, name string) string

// Memory is the container's in bytes, without what the kernel can reclaim.
func (f Files) Memory() int64 {
	stat := f("memory", "memory.stat")
	// Files on a volume in memory count as shmem, for the container that wrote them.
	v1 := sum(stat, "total_rss ", "total_shmem ")
	return cmp.Or(v1, sum(stat, "anon ", "shmem ", "kernel_stack ", "pagetables ", "slab_unreclaimable ", "sock "))
}

// MemoryLimit is in bytes, or 0.
func (f Files) MemoryLimit() int64 {
	text := f("memory", "memory.max")
	if text == "" {
		text = f("memory", "memory.limit_in_bytes")
	}
	if limit := sum(text, ""); limit < math.MaxInt64/2 {
		return limit
	}
	return 0
}

// Kills counts the processes that the kernel has killed for memory.
func (f Files) Kills() int64 {
	return sum(f("memory", "memory.events")+f("memory", "memory.oom_control"), "oom_kill ")
}

// CPU returns the time that the container has run, and that for which its limit has held it back.
func (f Files) CPU() (used, throttled time.Duration) {
	stat := f("cpu", "cpu.stat")
	if strings.Contains(stat, "usage_usec ") {
		return time.Duration(sum(stat, "usage_usec ")) * time.Microsecond, time.Duration(sum(stat, "throttled_usec ")) * time.Microsecond
	}
	return time.Duration(sum(f("cpuacct", "cpuacct.usage"), "")), time.Duration(sum(stat, "throttled_time "))
}

// sum adds the numbers that follow these labels at the start of a line.
func sum(text string, labels ...string) (total int64) {
	for line := range strings.Lines(text) {
		for _, label := range labels {
			if value, found := strings.CutPrefix(line, label); found {
				number, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
				total += number
			}
		}
	}
	return total
}
