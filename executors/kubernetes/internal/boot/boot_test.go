package boot

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/wire"
)

const echoingHelper = "#!/bin/sh\nprintf '[%s]' \"$@\"\n"

// awkwardDirs shows that a configured path stays text.
func awkwardDirs(t *testing.T) wire.Dirs {
	scripts := filepath.Join(t.TempDir(), `it's $(a) "dir"`)
	require.NoError(t, os.Mkdir(scripts, 0o700))
	return wire.Dirs{Scripts: scripts, Logs: "/l o'gs", Plan: "/plan"}
}

func start(t *testing.T, command []string) (*exec.Cmd, io.WriteCloser, *bufio.Reader) {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return cmd, in, bufio.NewReader(out)
}

func expectLine(t *testing.T, from *bufio.Reader, prefix string) {
	line, err := from.ReadString('\n')
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(line, prefix), line)
}

func rest(t *testing.T, cmd *exec.Cmd, from io.Reader) string {
	text, err := io.ReadAll(from)
	require.NoError(t, err)
	require.NoError(t, cmd.Wait())
	return string(text)
}

func TestASentBinaryStartsAllThree(t *testing.T) {
	dirs := awkwardDirs(t)
	build, _, fromBuild := start(t, BuildCommand(dirs))
	helper, _, fromHelper := start(t, HelperCommand(dirs))
	relay, toRelay, fromRelay := start(t, RelayCommand(dirs))

	expectLine(t, fromRelay, NeedBinary)
	fmt.Fprintf(toRelay, "%d\n%s", len(zippedHelper(t)), zippedHelper(t))
	expectLine(t, fromRelay, GotBinary)
	fmt.Fprintln(toRelay)

	assert.Equal(t, "[relay][/l o'gs]", rest(t, relay, fromRelay))
	assert.Equal(t, "[agent]["+dirs.Scripts+"]", rest(t, build, fromBuild))
	assert.Equal(t, "[serve]["+dirs.Scripts+"][/l o'gs][/plan]", rest(t, helper, fromHelper))
}

func TestABinaryCutShortIsNotInstalled(t *testing.T) {
	dirs := awkwardDirs(t)
	relay, toRelay, fromRelay := start(t, RelayCommand(dirs))
	expectLine(t, fromRelay, NeedBinary)
	fmt.Fprintf(toRelay, "%d\n%s", len(zippedHelper(t)), zippedHelper(t)[:30])
	require.NoError(t, toRelay.Close())
	require.Error(t, relay.Wait())
	assert.NoFileExists(t, dirs.Binary())
}

func zippedHelper(t *testing.T) string {
	var zipped strings.Builder
	zip := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zip, echoingHelper) // Close reports it
	require.NoError(t, zip.Close())
	return zipped.String()
}

func TestAnImageWithoutGzipGetsTheBinaryAsItIs(t *testing.T) {
	bin := t.TempDir()
	for _, name := range []string{"uname", "head", "chmod", "mv"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	for missing, installed := range []bool{true, false} {
		dirs := awkwardDirs(t)
		cmd := exec.Command("sh", RelayCommand(dirs)[1:]...)
		cmd.Env = []string{"PATH=" + bin}
		toRelay, _ := cmd.StdinPipe()
		out, _ := cmd.StdoutPipe()
		require.NoError(t, cmd.Start())
		fromRelay := bufio.NewReader(out)
		line, _ := fromRelay.ReadString('\n')
		assert.NotContains(t, line, Gzip)
		fmt.Fprintf(toRelay, "%d\n%s", len(echoingHelper)+missing, echoingHelper)
		if installed {
			expectLine(t, fromRelay, GotBinary)
			fmt.Fprintln(toRelay)
		}
		require.NoError(t, toRelay.Close())
		_, _ = io.Copy(io.Discard, fromRelay)
		assert.Equal(t, installed, cmd.Wait() == nil)
		_, err := os.Stat(dirs.Binary())
		assert.Equal(t, installed, err == nil)
	}
}
