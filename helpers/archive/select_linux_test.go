package archive

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAFolderThatCannotBeRead(t *testing.T) {
	dir := makeFiles(t, "out/closed/a.xml", "out/b.xml")
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	require.NoError(t, os.Chmod(dir+"/out/closed", 0))
	defer os.Chmod(dir+"/out/closed", 0o755) //nolint:errcheck // The folder's removal would say so.
	// Root reads anything, so this thread reads as another user.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Setfsuid(65534))
	defer unix.Setfsuid(os.Geteuid()) //nolint:errcheck // Likewise.

	for _, pattern := range []string{"out", "out/**", "out/closed/a.xml", "out/closed/*.xml", "out/closed/**/*.xml"} {
		_, err := Select(t.Context(), dir, Rules{Paths: []string{pattern}})
		assert.ErrorContains(t, err, "make it readable for the helper's user", pattern)
	}
	selection, err := Select(t.Context(), dir, Rules{Paths: []string{"**/*.xml"}})
	require.NoError(t, err)
	assert.Equal(t, "out/b.xml", names(selection.Files))
	assert.Equal(t, []string{"out/closed: not searched, because the helper's user may not read it"}, selection.Warnings)

	selection, err = Select(t.Context(), dir, Rules{Paths: []string{"out"}, Exclude: []string{"out/closed/"}})
	require.NoError(t, err, "what is excluded was not asked for")
	assert.Equal(t, "out out/b.xml", names(selection.Files))
}
