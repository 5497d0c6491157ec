package filemodes

import (
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stat(t *testing.T, path string) (fs.FileMode, uint32) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm(), info.Sys().(*syscall.Stat_t).Uid
}

func TestMakeSharedOpensOnlyWhatItMakes(t *testing.T) {
	top := t.TempDir()
	require.NoError(t, os.Chmod(top, 0o700))
	require.NoError(t, MakeShared(top+"/a/b"))
	for name, want := range map[string]fs.FileMode{"": 0o700, "/a": 0o777, "/a/b": 0o777} {
		mode, _ := stat(t, top+name)
		assert.Equal(t, want, mode, name)
	}
	assert.Error(t, MakeShared(os.DevNull+"/a"))
}

func TestGiveToKeepsModesAndFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/key", nil, 0o600))
	require.NoError(t, os.Symlink(outside, dir+"/link"))
	other := os.Geteuid() + 1234

	allowed := GiveTo(dir, other, other)

	assert.Equal(t, os.Geteuid() == 0, allowed)
	mode, uid := stat(t, dir+"/key")
	assert.Equal(t, fs.FileMode(0o600), mode)
	assert.Equal(t, allowed, int(uid) == other)
	_, uid = stat(t, outside)
	assert.Equal(t, os.Geteuid(), int(uid))
}
