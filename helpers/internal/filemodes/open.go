package filemodes

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// OpenAt gives a descriptor, which is negative after an error. On a network volume a signal can interrupt the call, so it is repeated.
func OpenAt(dir int, name string, flags int, mode fs.FileMode) (int, error) {
	for {
		opened, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, uint32(mode))
		if !errors.Is(err, unix.EINTR) {
			return opened, err
		}
	}
}
