//go:build linux

package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/podrunner/gitlab-runner/test/programs"
)

// modules are what the network card, the pods' network and containerd need, each after those that it uses.
var modules = strings.Fields("virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover net_failover virtio_net " +
	"llc stp bridge veth overlay")

// makeDisk gives the emulated node the first node's programs and settings.
func (c *Cluster) makeDisk(kernel programs.Kernel) error {
	root, err := os.MkdirTemp(Dir(), "root")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	kubeconfig, err := os.ReadFile(c.Kubeconfig)
	err = errors.Join(err, os.Chmod(root, 0o755), configureNode(root, emulatedIP), copyPrograms(root), copyModules(root, kernel),
		render(filepath.Join(root, "init.sh"), map[string]string{
			"Dir": Dir(), "Bridge": bridge, "Address": emulatedIP, "ClockPort": clockPort, "Name": EmulatedName, "Taint": EmulatedTaint + ":NoSchedule",
		}))
	for path, content := range map[string][]byte{
		inDir("kubeconfig"): bytes.ReplaceAll(kubeconfig, []byte("127.0.0.1"), []byte(NodeIP)),
		"/etc/passwd":       []byte("root:x:0:0:root:/:/bin/sh\n"),
		"/etc/hosts":        []byte("127.0.0.1 localhost\n"),
		"/etc/machine-id":   []byte(strings.Repeat("2", 32) + "\n"),
		"/etc/resolv.conf":  nil,
	} {
		err = errors.Join(err, write(filepath.Join(root, path), content))
	}
	for _, folder := range []string{"dev", "proc", "run", "sys", "tmp"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	if err != nil {
		return err
	}
	return run(programs.Mkfs, "-q", "-O", "^has_journal", "-d", root, inDir(diskFile), "8G")
}

func copyPrograms(root string) error {
	busybox, err1 := programs.BusyBox.Find()
	containerd, err2 := programs.Containerd.Find()
	kubelet, err3 := programs.Kubelet.Find()
	runc, err4 := programs.Runc.Find()
	plugin, err5 := programs.CNI.Find()
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	sources := map[string]string{
		"/bin/busybox": busybox, "/programs/kubelet": kubelet,
		"/programs/containerd": containerd, "/programs/containerd-shim-runc-v2": containerd + "-shim-runc-v2",
	}
	// The settings name these by their paths on this host.
	for _, path := range []string{runc, plugin, filepath.Join(plugin, "../bridge"), filepath.Join(plugin, "../loopback")} {
		sources[path] = path
	}
	var err error
	for path, source := range sources {
		err = errors.Join(err, copyFile(filepath.Join(root, path), source))
		libraries, _ := exec.Command("ldd", source).Output() // It fails for a static program.
		for word := range strings.FieldsSeq(string(libraries)) {
			if filepath.IsAbs(word) {
				err = errors.Join(err, copyFile(filepath.Join(root, word), word))
			}
		}
	}
	return err
}

// copyModules numbers them, so that they load in order.
func copyModules(root string, kernel programs.Kernel) error {
	for i, name := range modules {
		source, found := kernel.Modules[name]
		if !found {
			return fmt.Errorf("%s has no module %s: the emulated node is made for Debian 12's kernel", kernel.Image, name)
		}
		if err := copyFile(filepath.Join(root, fmt.Sprintf("modules/%02d-%s.ko", i, name)), source); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(path, source string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return write(path, content)
}
