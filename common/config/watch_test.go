package config

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "config.toml")
		write := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
		// publish does what the kubelet does with a ConfigMap.
		publish := func(version, text string) {
			require.NoError(t, os.Mkdir(filepath.Join(dir, version), 0o700))
			file := filepath.Join(dir, version, "config.toml")
			require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
			require.NoError(t, os.Chtimes(file, time.Unix(1, 0), time.Unix(1, 0)))
			require.NoError(t, os.Symlink(version, filepath.Join(dir, "..new")))
			require.NoError(t, os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
		}
		changes := make(chan string, 10)
		go Watch(t.Context(), path, func() {
			text, _ := os.ReadFile(path)
			changes <- string(text)
		})
		synctest.Wait()
		seen := func() (texts []string) {
			time.Sleep(2 * watchInterval)
			synctest.Wait()
			for len(changes) > 0 {
				texts = append(texts, <-changes)
			}
			return texts
		}

		write("half")
		time.Sleep(watchInterval + settleTime/2)
		write("whole")
		assert.Equal(t, []string{"whole"}, seen(), "a new file, caught while it is written")
		write("whole")
		assert.Empty(t, seen(), "the same content")
		require.NoError(t, os.Remove(path))
		assert.Empty(t, seen(), "no file")
		publish("..1", "one")
		require.NoError(t, os.Symlink("..data/config.toml", path))
		assert.Equal(t, []string{"one"}, seen())
		publish("..2", "two")
		assert.Equal(t, []string{"two"}, seen(), "a swap that keeps size and time")
	})
}
