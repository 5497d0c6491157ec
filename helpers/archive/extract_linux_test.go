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
	nice := func() int64 {
		priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
		return int64(20 - priority) // as the system call has it
	}
	ofAChild := func() string {
		printed, err := exec.Command("nice").Output()
		require.NoError(t, err)
		return string(printed)
	}
	child, packed := ofAChild(), craftZip(t, "file")
	for range 20 {
		var ofWorker atomic.Int64
		_, err := Extract(t.Context(), t.TempDir(), io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))),
			ExtractOptions{LowPriority: true, Protect: func(string, bool) bool { ofWorker.Store(nice()); return false }})
		require.NoError(t, err)
		assert.GreaterOrEqual(t, ofWorker.Load(), int64(lowPriority))
		assert.Equal(t, child, ofAChild(), "git and hooks must not inherit it")
	}
}
