package archive

import (
	"bytes"
	"io"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOnlyTheWorkersGetALowPriority(t *testing.T) {
	// The system call gives 20 less the nice value.
	priority := func() int64 {
		value, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
		return int64(value)
	}
	ofAChild := func() string {
		nice, err := exec.Command("nice").Output()
		require.NoError(t, err)
		return string(nice)
	}
	own, child, packed := priority(), ofAChild(), craftZip(t, "file")
	for range 20 {
		var ofWorker atomic.Int64
		_, err := Extract(t.Context(), t.TempDir(), io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))),
			ExtractOptions{LowPriority: true, Protect: func(string, bool) bool { ofWorker.Store(priority()); return false }})
		require.NoError(t, err)
		assert.Equal(t, min(own, 20-lowPriority), ofWorker.Load())
		assert.Equal(t, child, ofAChild(), "git and hooks must not inherit it")
	}
}
