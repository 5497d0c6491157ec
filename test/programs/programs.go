// Package programs finds the programs that tests run, and installs the missing
// ones from Debian's and conda-forge's packages.
package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Program is an executable, and the one package that provides it.
type Program struct {
	name   string
	debian string
	conda  string
	// dirs are the usual places of a program that is not on every user's PATH.
	dirs []string
}

const kubernetes = "1.34.3"

var sbin = []string{"/usr/sbin", "/sbin"}

// The programs that tests may ask for.
var (
	APIServer         = Program{name: "kube-apiserver", conda: "kubernetes-server=" + kubernetes}
	ControllerManager = Program{name: "kube-controller-manager", conda: "kubernetes-server=" + kubernetes}
	Scheduler         = Program{name: "kube-scheduler", conda: "kubernetes-server=" + kubernetes}
	Kubelet           = Program{name: "kubelet", conda: "kubernetes-node=" + kubernetes}
	Kubectl           = Program{name: "kubectl", conda: "kubernetes-client=" + kubernetes}
	Helm              = Program{name: "helm", conda: "kubernetes-helm=4.2.0"}
	SeaweedFS         = Program{name: "weed", conda: "seaweedfs=4.18"}
	Vault             = Program{name: "vault", conda: "vault=1.21.4"}
	Moto              = Program{name: "moto_server", conda: "moto=5.1.22"}
	Linter            = Program{name: "golangci-lint", conda: "golangci-lint=2.12.2"}

	Etcd       = Program{name: "etcd", debian: "etcd-server"}
	Containerd = Program{name: "containerd", debian: "containerd"}
	Runc       = Program{name: "runc", debian: "runc", dirs: sbin}
	Runsc      = Program{name: "runsc", debian: "runsc"}
	CNI        = Program{name: "host-local", debian: "containernetworking-plugins", dirs: []string{"/usr/lib/cni", "/opt/cni/bin"}}
	IP         = Program{name: "ip", debian: "iproute2", dirs: sbin}
	Nsenter    = Program{name: "nsenter", debian: "util-linux"}
	Unshare    = Program{name: "unshare", debian: "util-linux"}
	BusyBox    = Program{name: "busybox", debian: "busybox-static"}
	Bash       = Program{name: "bash", debian: "bash"}
	Git        = Program{name: "git", debian: "git"}
	GitLFS     = Program{name: "git-lfs", debian: "git-lfs"}
	Zip        = Program{name: "zip", debian: "zip"}
	Unzip      = Program{name: "unzip", debian: "unzip"}
	Zstd       = Program{name: "zstd", debian: "zstd"}
	Pgrep      = Program{name: "pgrep", debian: "procps"}
	Promtool   = Program{name: "promtool", debian: "prometheus"}
	QEMU       = Program{name: "qemu-system-x86_64", debian: "qemu-system-x86"}
	Mkfs       = Program{name: "mkfs.ext4", debian: "e2fsprogs", dirs: sbin}
	GCC        = Program{name: "gcc", debian: "build-essential"}
)

// ForTests are the programs that tests need, apart from the cluster's own. They are
// installed beforehand, as Path installs nothing.
var ForTests = []Program{BusyBox, Helm, SeaweedFS, Vault, Moto, Kubectl, Git, GitLFS, Zip, Unzip, Zstd, Pgrep, Promtool}

// ForControlPlane are the programs of package controlplane.
var ForControlPlane = []Program{Etcd, APIServer, ControllerManager, Scheduler, Unshare, IP}

// Home is the folder for installed programs and the cluster's state.
func Home() string {
	if home := os.Getenv("PODRUNNER_TEST_HOME"); home != "" {
		return home
	}
	if cache, err := os.UserCacheDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(cache, "podrunner-test")
	}
	// Containers of any user must be able to reach their root folders, which rules out /root.
	return "/var/tmp/podrunner-test"
}

func (p Program) String() string { return p.name }

// Find returns the program's path, looking on PATH first. It installs nothing.
func (p Program) Find() (string, error) {
	candidates := []string{p.name}
	for _, dir := range p.dirs {
		candidates = append(candidates, filepath.Join(dir, p.name))
	}
	if p.conda != "" {
		candidates = append(candidates, filepath.Join(condaPrefix(p.conda), "bin", p.name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing: put it on PATH, or install %s", p.name, p.source())
}

// Path returns the program's path. Without the program the test is skipped, or fails if it runs in CI.
func (p Program) Path(t testing.TB) string {
	t.Helper()
	path, err := p.Find()
	if err != nil {
		const cure = "`go run ./test/cmd/tools tests` installs what the tests need"
		if os.Getenv("CI") == "" {
			t.Skipf("%v. %s", err, cure)
		}
		t.Fatalf("%v. %s", err, cure)
	}
	return path
}

func (p Program) source() string {
	if p.conda != "" {
		return "conda-forge's " + p.conda
	}
	return "Debian's " + p.debian
}

func condaPrefix(pkg string) string {
	return filepath.Join(Home(), "programs", strings.ReplaceAll(pkg, "=", "-"))
}
