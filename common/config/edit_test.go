package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func draftWithToken(token string) *Draft {
	draft := NewDraft()
	draft.SetText("token", token)
	return draft
}

func TestEditsChangeOnlyTheirOwnLines(t *testing.T) {
	const before = `# Ours.
future_key = 1

[[runners]] # first
  token = 'old' # from the wiki
  token_expires_at = 2020-01-01T00:00:00Z
  [runners.docker]
    image = "a"

# The spare.
[[runners]]
  token = "spare"
  [runners.kubernetes]
    image = "b"
`
	const after = `# Ours.
future_key = 1

[[runners]] # first
  token = "new" # from the wiki
  token_obtained_at = 2030-01-01T00:00:00Z
  token_expires_at = 0001-01-01T00:00:00Z
  [runners.docker]
    image = "a"

# The spare.

[[runners]]
  token = "third"
`
	for _, newline := range []string{"\n", "\r\n"} {
		target := writeConfig(t, strings.ReplaceAll(before, "\n", newline))
		link := filepath.Join(t.TempDir(), "link.toml")
		require.NoError(t, os.Symlink(target, link))

		require.NoError(t, ReplaceToken(link, "old", Token{Value: "new", ObtainedAt: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}))
		require.NoError(t, Remove(link, "spare"))
		require.NoError(t, Append(link, draftWithToken("third")))

		assert.Equal(t, strings.ReplaceAll(after, "\n", newline), content(t, target))
		info, err := os.Stat(target)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
		files, _ := os.ReadDir(filepath.Dir(target))
		assert.Len(t, files, 1)
	}
}

func TestARefusedEditLeavesTheFile(t *testing.T) {
	const broken, good = "concurrent = 'x'\n", "[[runners]]\ntoken = 'a'\n"
	path := writeConfig(t, broken)
	assert.ErrorContains(t, Append(path, NewDraft()), "config.toml:1:1: concurrent must be an integer")
	assert.Equal(t, broken, content(t, path))

	path = writeConfig(t, good)
	assert.ErrorContains(t, Remove(path, "b"), "has no runner with that token")
	assert.ErrorContains(t, Append(path, draftWithToken(strings.Repeat("x", maxFileSize))), "is left as it was")
	assert.Equal(t, good, content(t, path))
}

func TestCheckWritableMakesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "config.toml")
	require.NoError(t, CheckWritable(path))
	assert.NoFileExists(t, path)
	assert.ErrorContains(t, CheckWritable(filepath.Join(writeConfig(t, ""), "config.toml")), "cannot be replaced")
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() { assert.NoError(t, Append(path, draftWithToken(fmt.Sprint(i)))) })
	}
	writers.Wait()
	assert.Len(t, loadClean(t, path).Runners, 8)
}
