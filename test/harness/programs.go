//go:build linux

package harness

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/images"
)

// RunProgram runs a program in the repository's root, and returns its output. It must succeed.
func RunProgram(t testing.TB, input, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdin = Root(t), strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// BuildImage builds one of our images as `make images` does, on a base that the test cluster has.
func BuildImage(t testing.TB, name, program string) string {
	t.Helper()
	image := images.Unused(name)
	RunProgram(t, "", "go", "run", "./deploy/mkimage", "-base", images.Local(images.Git), "-push", images.Local(image),
		name, runtime.GOARCH+"="+Binary(t, program))
	return image
}
