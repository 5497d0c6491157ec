// Command tools installs the programs that the checks need.
//
//	tools tests   installs those that tests run, apart from the cluster's
//	tools race    installs the C compiler that the race detector links with
//	tools linter  installs golangci-lint, and prints its path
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
	return errors.New("usage: go run ./test/cmd/tools tests|race|linter")
}
