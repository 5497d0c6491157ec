//go:build linux

package podsocket

import (
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) (l *Listener, file string) {
	file = filepath.Join(t.TempDir(), "address")
	l, err := Listen(file)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l, file
}

// call knows only the name, as a service does that has read /proc/net/unix.
func call(t *testing.T, l *Listener, words string) *net.UnixConn {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: l.address.Name})
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	if words != "" {
		_, err = io.WriteString(conn, words)
		require.NoError(t, err)
	}
	return conn
}

func TestOnlyAReaderOfTheFileIsAccepted(t *testing.T) {
	l, file := listen(t)
	other, _ := listen(t)
	silent := call(t, l, "")
	for _, words := range []string{other.address.Caller, l.address.Name, l.address.Caller[:10], strings.Repeat("\x00", 100)} {
		answer, _ := io.ReadAll(call(t, l, words))
		assert.Empty(t, answer, "the answer to %q", words)
	}

	caller, err := Dial(file)
	require.NoError(t, err)
	_, err = io.WriteString(caller, "hello")
	require.NoError(t, err)
	caller.Close()
	conn, err := l.Accept()
	require.NoError(t, err)
	defer conn.Close()
	assert.Equal(t, []int{os.Geteuid(), os.Getegid()}, []int{conn.UID, conn.GID})

	l.Close()
	heard, err := io.ReadAll(conn)
	require.NoError(t, err, "an accepted connection outlasts the listener")
	assert.Equal(t, "hello", string(heard))
	answer, _ := io.ReadAll(silent)
	assert.Empty(t, answer)
	_, err = l.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)
}

func TestCloseHangsUpOnWhoeverWaits(t *testing.T) {
	l, file := listen(t)
	caller, err := Dial(file)
	require.NoError(t, err)
	defer caller.Close()
	l.Close()
	_, err = caller.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestDialBeforeAndAfterTheListener(t *testing.T) {
	l, file := listen(t)
	_, err := Dial(file + "-not-yet")
	require.ErrorIs(t, err, fs.ErrNotExist)
	l.Close()
	_, err = Dial(file)
	require.ErrorIs(t, err, ErrClosed)

	// Whoever takes the name now learns the caller's password, and still cannot answer.
	successor, err := net.Listen("unix", l.address.Name)
	require.NoError(t, err)
	defer successor.Close()
	go func() {
		if conn, err := successor.Accept(); assert.NoError(t, err) {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	_, err = Dial(file)
	assert.ErrorIs(t, err, ErrClosed)
}
