//go:build linux

package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMemoryLimit(t *testing.T) {
	for _, c := range []struct {
		file, text, stat string
		limit            int64
	}{
		{"memory.max", "1000\n", "anon 30\nfile 900\nshmem 12\nanon_thp 1\n", 1000},
		{"memory.max", "max\n", "", 0},
		{"memory.limit_in_bytes", "1000\n", "cache 900\nrss 30\nrss_huge 1\nshmem 12\ntotal_rss 30\n", 1000},
		{"memory.limit_in_bytes", "9223372036854771712\n", "", 0},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "memory.stat"), []byte(c.stat), 0o600))
		limit, used := cgroup{memory: dir}.memoryLimit()
		if assert.Equal(t, c.limit, limit, c.text) && limit > 0 {
			assert.EqualValues(t, 42, used(), c.file)
		}
	}
}
