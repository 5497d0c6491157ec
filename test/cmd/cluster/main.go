//go:build linux

// Command cluster brings the test cluster up and down, and runs commands in its network.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/images"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const usage = `usage: go run ./test/cmd/cluster COMMAND

  up              start the cluster, installing what it lacks
  down            stop it and remove its state
  run -- COMMAND  run COMMAND in its network; a cluster that was not up lasts only that long`

func main() {
	err := dispatch(os.Args[1:])
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.ExitCode() > 0 {
		os.Exit(failed.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func dispatch(args []string) error {
	if os.Geteuid() != 0 {
		return errors.New("the test cluster needs root, for its kubelet and its network: run this as root, " +
			"or see the demo on a cluster of yours with `make demo CONTEXT=NAME`")
	}
	switch {
	case slices.Equal(args, []string{"up"}):
		return up()
	case slices.Equal(args, []string{"down"}):
		return cluster.Down()
	case len(args) > 2 && args[0] == "run" && args[1] == "--":
		return run(args[2], args[3:])

	// The two steps for which `up` runs this program again, inside the network.
	case slices.Equal(args, []string{"boot"}):
		return cluster.Boot(context.Background(), []string{os.Args[0], "registry"})
	case slices.Equal(args, []string{"registry"}):
		return http.ListenAndServe(":"+images.Port, images.NewRegistry())
	}
	return errors.New(usage)
}

func up() error {
	if cluster.IsUp() {
		return nil
	}
	if err := programs.Install(os.Stderr, cluster.Programs()...); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting the test cluster in", cluster.Dir())
	if err := cluster.Prepare(); err != nil {
		return err
	}
	if err := inside(self, "boot"); err != nil {
		return errors.Join(err, down())
	}
	return nil
}

func down() error {
	fmt.Fprintln(os.Stderr, "Taking the test cluster down")
	err := cluster.Down()
	if err != nil {
		// Said here, as the failure of a command would hide it.
		fmt.Fprintln(os.Stderr, "The cluster is not wholly down:", err)
	}
	return err
}

func run(program string, args []string) error {
	if cluster.IsUp() {
		return inside(program, args...)
	}
	if err := up(); err != nil {
		return err
	}
	return errors.Join(inside(program, args...), down())
}

// inside hands signals on to the command and outlives it, so that the cluster is always taken down.
func inside(program string, args ...string) error {
	cmd, err := cluster.Command(program, args...)
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			// A terminal sends SIGINT to the command too, and a second one would rush it.
			if received != syscall.SIGINT {
				_ = cmd.Process.Signal(received)
			}
		case err := <-ended:
			return err
		}
	}
}
