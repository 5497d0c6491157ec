//go:build linux

package controlplane

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/podrunner/gitlab-runner/test/programs"
)

// IsolatedVariable is set in the environment of processes whose network has no way out.
const IsolatedVariable = "PODRUNNER_TEST_ISOLATED"

// Isolate installs a control plane's programs and the given ones, then runs this process
// anew in a network namespace with only loopback in it, unless it is in a test network
// already. Call it first in TestMain.
func Isolate(more ...programs.Program) {
	if os.Getenv(IsolatedVariable) == "" {
		fmt.Fprintln(os.Stderr, "cannot enter a network namespace for the test:", reexecute(more))
		os.Exit(1)
	}
}

// reexecute returns only if it fails.
func reexecute(more []programs.Program) error {
	if err := programs.Install(os.Stderr, slices.Concat(programs.ForControlPlane, more)...); err != nil {
		return err
	}
	unshare, err1 := programs.Unshare.Find()
	ip, err2 := programs.IP.Find()
	self, err3 := os.Executable()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	command := []string{unshare, "--net"}
	if os.Geteuid() != 0 {
		command = append(command, "--map-root-user")
	}
	command = slices.Concat(command, []string{"sh", "-c", `"$0" link set lo up && exec "$@"`, ip, self}, os.Args[1:])
	return syscall.Exec(unshare, command, append(os.Environ(), IsolatedVariable+"=1", "PODRUNNER_TEST_HOME="+programs.Home()))
}

// New starts a control plane that lasts as long as the test. That takes seconds,
// so let subtests share one, each in its own namespace.
func New(t testing.TB, options Options) *Plane {
	t.Helper()
	p, err := Create(t.Context(), t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}
