//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cgroup holds the folders of this process's cgroup. The two versions name
// their files differently, so each figure is looked for under both names.
type cgroup struct{ memory, cpu string }

func findCgroup(root string) cgroup {
	membership, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	folder := func(controller string) string {
		var unified string
		for line := range strings.Lines(string(membership)) {
			_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
			controllers, path, _ := strings.Cut(rest, ":")
			if controllers == "" {
				unified = path
			} else if slices.Contains(strings.Split(controllers, ","), controller) {
				return ownFolder(filepath.Join(root, "sys/fs/cgroup", controller), path)
			}
		}
		return ownFolder(filepath.Join(root, "sys/fs/cgroup"), unified)
	}
	return cgroup{memory: folder("memory"), cpu: folder("cpuacct")}
}

// ownFolder allows for both kinds of mount: of the node's whole hierarchy, as
// a privileged container may have, and of the container's cgroup alone.
func ownFolder(mount, path string) string {
	if _, err := os.Stat(filepath.Join(mount, path)); err == nil {
		return filepath.Join(mount, path)
	}
	return mount
}

func (c cgroup) oomKills() int64 {
	return figure(c.memory, "memory.events", "oom_kill ") + figure(c.memory, "memory.oom_control", "oom_kill ")
}

func (c cgroup) usage() Usage {
	return Usage{
		PeakMemory: figure(c.memory, "memory.peak", "") + figure(c.memory, "memory.max_usage_in_bytes", ""),
		CPU: time.Duration(figure(c.cpu, "cpu.stat", "usage_usec "))*time.Microsecond +
			time.Duration(figure(c.cpu, "cpuacct.usage", "")),
	}
}

// figure is the number after a label at the start of a line, or 0.
func figure(folder, file, label string) int64 {
	text, _ := os.ReadFile(filepath.Join(folder, file))
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, label); found {
			number, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return number
		}
	}
	return 0
}
