//go:build linux

package git

import (
	"os"
	"path/filepath"
	"strconv"
)

// volumeSettings are those that git init finds out about the volume of dir. A job may
// have changed them since, and git does not find them out again for a repository that exists.
func volumeSettings(dir string) (config settings) {
	probe := filepath.Join(dir, "podrunner-probe")
	if replaceFile(probe, "") != nil {
		return nil
	}
	defer os.Remove(probe)
	isExecutable := func() bool {
		info, err := os.Lstat(probe)
		return err == nil && info.Mode()&0o100 != 0
	}
	config.set("core.filemode", strconv.FormatBool(!isExecutable() && os.Chmod(probe, 0o755) == nil && isExecutable()))
	if exists(filepath.Join(dir, "PODRUNNER-PROBE")) {
		config.set("core.ignorecase", "true")
	}
	if os.Remove(probe) == nil && os.Symlink("nowhere", probe) != nil {
		config.set("core.symlinks", "false")
	}
	return config
}
