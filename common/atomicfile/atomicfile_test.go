package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func oldFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	require.NoError(t, os.Chmod(path, 0o644))
	return path
}

// assertAlone checks the file, and that no temporary one is left beside it.
func assertAlone(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, content, string(data))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, mode, info.Mode())
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func replace(t *testing.T, path, content string) {
	file, err := Lock(path)
	require.NoError(t, err)
	defer file.Unlock()
	require.NoError(t, file.Probe(1))
	require.NoError(t, file.Replace([]byte(content)))
}

func TestReadersSeeTheOldContentUntilTheWriteEnds(t *testing.T) {
	path := oldFile(t)
	require.NoError(t, Write(path, 0o666, func(file *os.File) error {
		_, err := file.WriteString("new")
		meanwhile, _ := os.ReadFile(path)
		assert.Equal(t, "old", string(meanwhile))
		return err
	}))
	assertAlone(t, path, "new", 0o666)
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	path, broken := oldFile(t), errors.New("broken")
	err := Copy(path, 0o600, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)))
	require.ErrorIs(t, err, broken)
	assertAlone(t, path, "old", 0o644)
}

func TestReplaceMakesAPrivateFileAndItsFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	replace(t, path, "token")
	assertAlone(t, path, "token", 0o600)
	info, err := os.Stat(filepath.Dir(path))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode().Perm())
}

func TestReplaceKeepsASymlink(t *testing.T) {
	path, link := oldFile(t), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(path, link))
	replace(t, link, "new")
	assertAlone(t, path, "new", 0o600)
	target, err := os.Readlink(link)
	require.NoError(t, err)
	assert.Equal(t, path, target)
}

func TestReplaceKeepsTheOwner(t *testing.T) {
	path := oldFile(t)
	if err := os.Chown(path, 1234, 5678); err != nil {
		t.Skip("only root can give a file away:", err)
	}
	replace(t, path, "new")
	info, err := os.Stat(path)
	require.NoError(t, err)
	owner := info.Sys().(*syscall.Stat_t)
	assert.Equal(t, []uint32{1234, 5678}, []uint32{owner.Uid, owner.Gid})
}

func TestAProbeChangesNothing(t *testing.T) {
	path := oldFile(t)
	file, err := Lock(path)
	require.NoError(t, err)
	defer file.Unlock()
	require.NoError(t, file.Probe(100))
	assertAlone(t, path, "old", 0o644)
}

func TestTheNextWriterRemovesWhatAKilledOneLeft(t *testing.T) {
	path := oldFile(t)
	left, err := createBeside(path)
	require.NoError(t, err)
	backup := filepath.Join(filepath.Dir(path), ".file.20300101")
	require.NoError(t, errors.Join(left.Close(), os.WriteFile(backup, nil, 0o600)))
	replace(t, path, "new")
	require.NoError(t, os.Remove(backup), "the user's own copy stays")
	assertAlone(t, path, "new", 0o600)
}

func TestProbeFailsWhereReplaceWould(t *testing.T) {
	path := oldFile(t)
	file, err := Lock(path)
	require.NoError(t, err)
	defer file.Unlock()
	require.NoError(t, os.RemoveAll(filepath.Dir(path)))
	assert.ErrorIs(t, file.Probe(1), fs.ErrNotExist)
	assert.ErrorIs(t, file.Replace(nil), fs.ErrNotExist)
}

func TestLockedWritersLoseNoUpdate(t *testing.T) {
	const writers = 16
	path := oldFile(t)
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			file, err := Lock(path)
			if !assert.NoError(t, err) {
				return
			}
			defer file.Unlock()
			data, err := os.ReadFile(path)
			assert.NoError(t, errors.Join(err, file.Replace(append(data, '+'))))
		})
	}
	group.Wait()
	assertAlone(t, path, "old"+strings.Repeat("+", writers), 0o600)
}
