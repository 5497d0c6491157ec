package script

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// Find returns the path of this container's bash, or else of its sh.
func Find() (string, error) {
	// A job's variables may have replaced the image's PATH.
	dirs := append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/bin", "/usr/bin", "/bin", "/busybox")
	for _, name := range []string{"bash", "sh"} {
		for _, dir := range dirs {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && !info.IsDir() && info.Mode()&0o111 != 0 {
				return path, nil
			}
		}
	}
	return "", errors.New("the container has neither bash nor sh")
}

// ExitCode gives what a shell would put in $? for a process that ended so.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
