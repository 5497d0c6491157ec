// Command tools installs the programs that the checks need.
//
//	tools tests         those that tests run, apart from the cluster's
//	tools controlplane  etcd and Kubernetes' servers
//	tools nodes         the emulator and the kernel of the cluster's second node
//	tools race          the C compiler that the race detector links with
//	tools linter        golangci-lint, whose path it prints
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/podrunner/gitlab-runner/test/programs"
)

func main() {
	if err := install(strings.Join(os.Args[1:], " ")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func install(group string) error {
	switch group {
	case "tests":
		return programs.Install(os.Stderr, programs.ForTests...)
	case "controlplane":
		return programs.Install(os.Stderr, programs.ForControlPlane...)
	case "nodes":
		if err := programs.Install(os.Stderr, programs.QEMU, programs.Mkfs); err != nil {
			return err
		}
		return programs.UnpackKernel(os.Stderr)
	case "race":
		return programs.Install(os.Stderr, programs.GCC)
	case "linter":
		if err := programs.Install(os.Stderr, programs.Linter); err != nil {
			return err
		}
		path, err := programs.Linter.Find()
		fmt.Println(path)
		return err
	}
	return errors.New("usage: go run ./test/cmd/tools tests|controlplane|nodes|race|linter")
}
