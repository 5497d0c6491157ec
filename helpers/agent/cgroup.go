//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/cgroup"
)

// MemoryLimit is that of this process's container in bytes, or 0. used leaves out what the kernel can free.
func MemoryLimit() (limit int64, used func() int64) {
	files := findCgroup("/")
	return files.MemoryLimit(), files.Memory
}

// findCgroup reads the files of this process's cgroup.
func findCgroup(root string) cgroup.Files {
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
	folders := map[string]string{"memory": folder("memory"), "cpu": folder("cpu"), "cpuacct": folder("cpuacct")}
	return func(controller, name string) string {
		text, _ := os.ReadFile(filepath.Join(folders[controller], name))
		return string(text)
	}
}

// ownFolder allows for both kinds of mount: of the node's whole hierarchy, as
// a privileged container may have, and of the container's cgroup alone.
func ownFolder(mount, path string) string {
	if _, err := os.Stat(filepath.Join(mount, path)); err == nil {
		return filepath.Join(mount, path)
	}
	return mount
}
