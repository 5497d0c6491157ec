//go:build linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/internal/daemon"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const (
	// EmulatedName is the name of a second node, which has cgroup v2, a clock of its own and power that can fail.
	EmulatedName = "test-2"
	// EmulatedTaint keeps other pods off it, with the effect NoSchedule.
	EmulatedTaint = "emulated=true"

	emulatedIP = "10.88.255.1"
	clockPort  = "3737"
	tap        = "emulated0"
	diskFile   = "emulated.disk"
)

// StartEmulated boots that node on a new disk unless it runs, and waits until it takes pods. It ends with this process.
func (c *Cluster) StartEmulated(ctx context.Context) error {
	if emulator().Running() {
		return nil
	}
	kernel, err := programs.FindKernel()
	if err != nil {
		return err
	}
	if err := c.RemoveEmulated(ctx); err != nil {
		return err
	}
	if err := c.makeDisk(kernel); err != nil {
		return err
	}
	if err := ip("tuntap add "+tap+" mode tap", "link set "+tap+" master "+bridge+" up"); err != nil {
		return err
	}
	// It does without KVM, which most virtual machines lack. The kernel has NVMe and ext4 built in, and needs no initramfs.
	machine := strings.Fields("-accel tcg -cpu qemu64,+rdrand -m 2G -nodefaults -no-reboot -display none -serial stdio " +
		"-drive id=root,if=none,format=raw,cache=unsafe,file=" + diskFile + " -device nvme,drive=root,serial=root " +
		"-netdev tap,id=pods,script=no,downscript=no,ifname=" + tap + " -device virtio-net-pci,netdev=pods,romfile=")
	// On a busy host, the kernel's tests of its timers would fail.
	const boot = "init=/init.sh root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable"
	if err := start(emulator(), programs.QEMU, append(machine, "-kernel", kernel.Image, "-append", boot)...); err != nil {
		return err
	}
	if err := emulator().Await(ctx, func(ctx context.Context) error { return c.SetEmulatedClock(ctx, 0) }); err != nil {
		return err
	}
	return emulator().Await(ctx, func(ctx context.Context) error {
		time.Sleep(time.Second) // The emulator needs the processor.
		return c.takesPods(ctx, EmulatedName, 1)
	})
}

// SetEmulatedClock puts that node's clock ahead of this host's, to within a few seconds.
func (c *Cluster) SetEmulatedClock(ctx context.Context, ahead time.Duration) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", net.JoinHostPort(emulatedIP, clockPort))
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // It fails only on a closed connection.
	if _, err := fmt.Fprintln(conn, time.Now().Add(ahead).Unix()); err != nil {
		return err
	}
	if _, err := fmt.Fscan(conn, new(int64)); err != nil {
		return fmt.Errorf("the emulated node did not answer with its new time: %w", err)
	}
	return nil
}

// CutEmulatedPower stops that node with no warning. Its Node and its pods stay in the API.
func (c *Cluster) CutEmulatedPower() error { return emulator().Stop() }

// RemoveEmulated leaves the cluster with one node again.
func (c *Cluster) RemoveEmulated(ctx context.Context) error {
	err := errors.Join(emulator().Stop(), os.RemoveAll(inDir(diskFile)))
	if _, missing := net.InterfaceByName(tap); missing == nil {
		err = errors.Join(err, ip("link delete "+tap))
	}
	if failed := c.Client.CoreV1().Nodes().Delete(ctx, EmulatedName, metav1.DeleteOptions{}); !apierrors.IsNotFound(failed) {
		err = errors.Join(err, failed)
	}
	return err
}

// The emulator's log is the node's console, with the output of its containerd and its kubelet.
func emulator() daemon.Daemon { return daemon.Daemon{Name: "emulated", Dir: Dir()} }
