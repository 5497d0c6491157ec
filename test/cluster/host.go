//go:build linux

package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const (
	network     = "podrunner-test"
	networkFile = "/run/netns/" + network
	bridge      = "cni0"
	subnet      = "10.88.0.0/16"
)

// Prepare removes what is left of an earlier cluster, and makes the folder and the network for a new one.
func Prepare() error {
	if err := Down(); err != nil {
		return err
	}
	if pids := processes("kubelet", sharesMounts); len(pids) > 0 {
		return fmt.Errorf("a kubelet already runs on this host (process %d), and two would remove each other's pods: "+
			"stop it, or use another machine", pids[0])
	}
	if err := os.MkdirAll(Dir(), 0o755); err != nil {
		return err
	}
	if err := run(programs.IP, "netns", "add", network); err != nil {
		return err
	}
	return ip(
		"link set lo up",
		// Else the bridge takes its address from its pods, and changes it as they go.
		"link add "+bridge+" address 02:00:0a:58:00:01 type bridge",
		"address add "+NodeIP+"/16 dev "+bridge,
		// Pods' in-cluster credentials lead here, and there is no kube-proxy.
		"address add "+controlplane.ServiceIP+"/32 dev lo",
		"link set "+bridge+" up",
	)
}

// ip changes the cluster's network, step by step.
func ip(steps ...string) error {
	for _, step := range steps {
		if err := run(programs.IP, append([]string{"-netns", network}, strings.Fields(step)...)...); err != nil {
			return err
		}
	}
	return nil
}

// Command returns a command that runs in the cluster's network, with the cluster as its
// only Kubernetes context and with kubectl on its PATH.
func Command(program string, args ...string) (*exec.Cmd, error) {
	nsenter, err1 := programs.Nsenter.Find()
	kubectl, err2 := programs.Kubectl.Find()
	cmd := exec.Command(nsenter, append([]string{"--net=" + networkFile, "--", program}, args...)...)
	cmd.Env = append(os.Environ(), controlplane.IsolatedVariable+"=1", "KUBECONFIG="+inDir("kubeconfig"),
		"PATH="+os.Getenv("PATH")+":"+filepath.Dir(kubectl),
		// The host may itself be a pod, or have a proxy that cannot be reached from here.
		"KUBERNETES_SERVICE_HOST=", "KUBERNETES_SERVICE_PORT=", "NO_PROXY=*", "no_proxy=*")
	return cmd, errors.Join(err1, err2)
}

// Down stops the cluster's containers and parts, and removes its state and its network.
func Down() error {
	err := errors.Join(emulator().Stop(), kubelet().Stop(), containerd().Stop(), registry().Stop())
	if plane, notCreated := controlplane.Open(Dir()); notCreated == nil {
		err = errors.Join(err, plane.Close())
	}
	if err := errors.Join(err, removeContainers(), unmount()); err != nil {
		return err
	}
	if _, err := os.Stat(networkFile); err == nil {
		if err := run(programs.IP, "netns", "delete", network); err != nil {
			return err
		}
	}
	return os.RemoveAll(Dir())
}

// removeContainers goes around containerd, which may be the part that failed.
func removeContainers() (err error) {
	root := inDir("runc/k8s.io")
	containers, _ := os.ReadDir(root)
	for _, container := range containers {
		err = errors.Join(err, run(programs.Runc, "--root", root, "delete", "--force", container.Name()))
	}
	// A sandbox takes its containers with it, so a later one may be gone already.
	states, _ := filepath.Glob(inDir("runsc/k8s.io/*.state"))
	for _, state := range states {
		id, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(state), ".state"), "_")
		err = errors.Join(err, run(programs.Runsc, "--root", filepath.Dir(state), "delete", "--force", id))
	}
	for _, pid := range processes("containerd-shim", worksInDir) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended by itself.
	}
	return err
}

func unmount() error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, line := range slices.Backward(slices.Collect(strings.Lines(string(table)))) {
		mount := strings.ReplaceAll(strings.Fields(line)[1], `\040`, " ")
		if !underDir(mount) {
			continue
		}
		// EINVAL and ENOENT: it went with another mount.
		if err := syscall.Unmount(mount, syscall.MNT_DETACH); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("unmounting %s: %w", mount, err)
		}
	}
	return nil
}

// processes lists those of this name whose folder in /proc passes the check.
func processes(name string, check func(proc string) bool) (pids []int) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range folders {
		if comm, _ := os.ReadFile(proc + "/comm"); string(comm) == name+"\n" && check(proc) {
			pid, _ := strconv.Atoi(filepath.Base(proc))
			pids = append(pids, pid)
		}
	}
	return pids
}

// sharesMounts is false for the kubelets of kind and minikube, which keep to their containers.
func sharesMounts(proc string) bool { return sameFile(proc+"/ns/mnt", "/proc/self/ns/mnt") }

func worksInDir(proc string) bool {
	cwd, _ := os.Readlink(proc + "/cwd")
	return underDir(cwd)
}

// underDir takes a path as the kernel reports it, with no symbolic links.
func underDir(path string) bool {
	dir, err := filepath.EvalSymlinks(Dir())
	return err == nil && strings.HasPrefix(path, dir+"/")
}

func inside() bool { return sameFile(networkFile, "/proc/self/ns/net") }

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

func run(program programs.Program, args ...string) error {
	path, err := program.Find()
	if err != nil {
		return err
	}
	if output, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, output)
	}
	return nil
}
