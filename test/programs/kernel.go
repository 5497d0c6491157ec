package programs

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// kernelPackage depends on the package of Debian's current kernel for virtual machines.
const kernelPackage = "linux-image-cloud-amd64"

// Kernel is what an emulated machine boots.
type Kernel struct {
	Image string
	// Modules are their files, by name.
	Modules map[string]string
}

func kernelDir() string { return filepath.Join(Home(), "programs", kernelPackage) }

// FindKernel returns the kernel that UnpackKernel fetched.
func FindKernel() (Kernel, error) {
	images, _ := filepath.Glob(filepath.Join(kernelDir(), "boot", "vmlinuz-*"))
	if len(images) == 0 {
		return Kernel{}, fmt.Errorf("%s holds no kernel: `go run ./test/cmd/tools nodes` fetches Debian's", kernelDir())
	}
	kernel := Kernel{Image: images[0], Modules: map[string]string{}}
	return kernel, filepath.WalkDir(kernelDir(), func(path string, _ fs.DirEntry, err error) error {
		if name, isModule := strings.CutSuffix(filepath.Base(path), ".ko"); isModule {
			kernel.Modules[name] = path
		}
		return err
	})
}

// UnpackKernel fetches Debian's kernel unless it is there. To install it would change how this host boots.
func UnpackKernel(out io.Writer) error {
	unlock, err := lock()
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := FindKernel(); err == nil {
		return nil
	}
	fmt.Fprintf(out, "Unpacking Debian's %s in %s\n", kernelPackage, kernelDir())
	scratch, err := os.MkdirTemp(Home(), "kernel")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	cmd := exec.Command("sh", "-ec", `apt-get update -qq
		apt-get download -qq $(apt-cache depends "$1" | sed -n 's/^ *Depends: //p')
		dpkg-deb --extract ./*.deb unpacked
		mkdir -p "$(dirname "$2")"
		mv -T unpacked "$2"`, "sh", kernelPackage, kernelDir())
	cmd.Dir = scratch
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("fetching %s, which needs root on Debian for amd64: %w\n%s", kernelPackage, err, output)
	}
	return nil
}
