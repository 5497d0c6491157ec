//go:build controlplane && linux

package acceptance

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A process is a running controller.
type process struct {
	t       *testing.T
	command *exec.Cmd
	logFile string
	wait    func() error
}

// launch runs the chart's command line. Later flags win, so args can override any of it.
func launch(t *testing.T, id *identity, api *apiProxy, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{t: t, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logFile)
	require.NoError(t, err)
	defer log.Close()

	p.command = exec.Command(self, slices.Concat(id.args, []string{
		"--kubeconfig=" + api.kubeconfig, "--log-format=json",
		"--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, args)...)
	p.command.Env, p.command.Stderr = append(os.Environ(), asController+"=1"), log
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, p.command.Start())
	p.wait = sync.OnceValue(p.command.Wait)
	t.Cleanup(func() {
		p.kill()
		assert.NotContains(t, string(p.output()), "panic")
		if output := p.output(); t.Failed() {
			t.Logf("the controller's log ends:\n%s", output[max(0, len(output)-6000):])
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // It may have ended.
	_ = p.wait()
}

func (p *process) stop() {
	require.NoError(p.t, p.command.Process.Signal(syscall.SIGTERM))
	require.NoError(p.t, p.wait())
}

func (p *process) output() []byte {
	output, err := os.ReadFile(p.logFile)
	assert.NoError(p.t, err)
	return output
}

// A line of the log has the attributes that tests look at.
type line struct {
	Level, Msg, Reason, State, Next, Workload, Cause string
}

func (p *process) lines(keep func(line) bool) (lines []line) {
	for text := range bytes.Lines(p.output()) {
		if l := (line{}); json.Unmarshal(text, &l) == nil && keep(l) {
			lines = append(lines, l)
		}
	}
	return lines
}
