//go:build linux

package shell

import (
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/helpers/agent"
)

// Run takes over its process, so tests start this binary again.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "shell" {
		panic(Run(os.Args[2], os.Args[3:]))
	}
	m.Run()
}

func TestAShellHasTheJobsFolderAndVariables(t *testing.T) {
	scripts := t.TempDir()
	server, err := Listen(scripts)
	require.NoError(t, err)
	defer server.Close()
	var opened atomic.Int32
	go server.Serve(func() { opened.Add(1) })
	run := func(typed string, command ...string) (string, int) {
		cmd := exec.Command(os.Args[0], append([]string{"shell", scripts}, command...)...)
		cmd.Stdin, cmd.Env = strings.NewReader(typed), append(os.Environ(), "OWN=own", "TERM=vt100")
		output, _ := cmd.CombinedOutput()
		return string(output), cmd.ProcessState.ExitCode()
	}

	dir := t.TempDir()
	server.Set(Place{Dir: dir, Env: []string{"A=it's \xff"}})
	output, code := run(`echo "$A in $PWD"; exit 7`)
	assert.Equal(t, "it's \xff in "+dir+"\n", output)
	assert.Equal(t, 7, code)

	output, _ = run("", "echo", "$A", "a  b")
	assert.Equal(t, "$A a  b\n", output, "arguments stay text")
	_, code = run("", "no-such-program")
	assert.Equal(t, 127, code)

	server.Set(Place{Dir: dir + "/removed"})
	output, code = run(`echo "[$A]"`)
	assert.Regexp(t, `^Not in the project folder: .*\n\[\]\n$`, output)
	assert.Zero(t, code)
	assert.EqualValues(t, 4, opened.Load())

	server.Set(Place{Dir: dir, Unset: []string{"OWN"}})
	output, _ = run(`echo "[$OWN] $TERM"`)
	assert.Equal(t, "[] vt100\n", output)

	server.Set(Place{Dir: "/", Env: []string{"B=job", "PATH=$PATH:/job"}, Unset: []string{"C"}, Account: &agent.Account{
		UID: 4711, GID: 4712, Groups: []int{4713}, Env: [][]byte{[]byte("A=entered"), []byte("B=entered"), []byte("C=entered"), []byte("PATH=/usr/bin:/bin")},
	}})
	output, _ = run(`echo "$A $B [$C$OWN] $PATH $TERM"; id -u; id -G`)
	assert.Contains(t, output, "entered job [] /usr/bin:/bin:/job vt100\n")
	if os.Geteuid() == 0 {
		assert.Contains(t, output, "\n4711\n4712 4713\n")
	} else {
		assert.Contains(t, output, "Not the user of the job's scripts, 4711:4712")
	}
}
