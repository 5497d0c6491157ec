package gitlab

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestLogStoreReadsWhatItHolds(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	log := make([]byte, 8*logInMemory)
	_, _ = rand.NewChaCha8([32]byte{}).Read(log)
	rapid.Check(t, func(rt *rapid.T) {
		var s logStore
		defer func() { s.discard(s.end()) }()
		offset := rapid.Int64Range(0, int64(len(log)))
		rt.Repeat(map[string]func(*rapid.T){
			"write": func(rt *rapid.T) {
				end := min(s.end()+rapid.Int64Range(0, 2*logInMemory).Draw(rt, "bytes"), int64(len(log)))
				s.memory = append(s.memory, log[s.end():end]...)
			},
			"move": func(rt *rapid.T) {
				require.NoError(rt, s.moveToDisk())
				require.Less(rt, len(s.memory), logInMemory)
			},
			"discard": func(rt *rapid.T) { s.discard(offset.Draw(rt, "offset")) },
			"read": func(rt *rapid.T) {
				from, to := offset.Draw(rt, "from"), offset.Draw(rt, "to")
				data, err := s.read(from, to)
				require.NoError(rt, err)
				from = max(from, s.start)
				require.True(rt, string(log[from:max(from, min(to, s.end()))]) == string(data))
			},
		})
	})
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
