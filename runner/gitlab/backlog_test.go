package gitlab

import (
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Whatever is lost on the way or in GitLab, and whatever another runner sends of the same
// log, GitLab ends with each byte once.
func TestBacklogKeepsTheLogWhole(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		log := rapid.SliceOfN(rapid.Byte(), 1, 200).Draw(rt, "log")
		stored := rapid.IntRange(0, len(log)).Draw(rt, "stored before")
		written := stored
		b := &backlog{added: make(chan struct{}, 1)}
		b.beginAt(int64(stored))
		write := func(n int) {
			require.NoError(rt, b.write(t.Context(), log[written:written+n], false))
			written += n
		}
		send := func(limit int, answered bool) {
			next := b.next(limit)
			first, chunk := next.first, next.data
			if len(chunk) > 0 && int(first) == stored {
				require.Equal(rt, log[stored:stored+len(chunk)], chunk)
				stored += len(chunk)
			}
			if answered {
				b.acknowledge(int64(stored))
			}
		}
		start := stored
		rt.Repeat(map[string]func(*rapid.T){
			"write": func(rt *rapid.T) { write(rapid.IntRange(0, len(log)-written).Draw(rt, "bytes")) },
			"send":  func(rt *rapid.T) { send(rapid.IntRange(1, 50).Draw(rt, "limit"), rapid.Bool().Draw(rt, "answered")) },
			"rival": func(rt *rapid.T) { stored = rapid.IntRange(stored, len(log)).Draw(rt, "stored") },
			"loss": func(rt *rapid.T) {
				stored = rapid.IntRange(start, stored).Draw(rt, "stored")
				b.acknowledge(int64(stored))
			},
			"": func(rt *rapid.T) {
				offset, data := b.unsent()
				require.LessOrEqual(rt, int(offset), stored)
				require.Equal(rt, string(log[offset:written]), string(data))
			},
		})
		for write(len(log) - written); b.size() > 0; {
			send(50, true)
		}
		require.Equal(rt, len(log), stored)
		if crc, size, ok := b.digest(); ok {
			require.Zero(rt, start)
			require.Equal(rt, crc32.ChecksumIEEE(log), crc)
			require.EqualValues(rt, len(log), size)
		}
	})
}
